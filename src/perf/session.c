#include "perf/session.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/parallel.h"
#include "perf/origin.h"

enum {
	/* With fewer for each, starting the threads takes longer than they save. */
	WORKER_MIN_STACKS = 512,
};

void session_init(struct session *session, struct source *source,
		  const struct recording_options *options, struct recording_report *report)
{
	*session = (struct session){ .options = options, .report = report, .source = source };
	tasks_init(&session->tasks);
}

static void empty_batch(struct session *session)
{
	vec_foreach (waiting, &session->batch)
		tasks_release(&session->tasks, waiting->space);
	session->batch.count = 0;
}

void session_free(struct session *session)
{
	empty_batch(session);
	vec_free(&session->batch);
	for (size_t i = 0; i < SESSION_MAX_WORKERS; i++) {
		tally_free(&session->workers[i].counts.tally);
		free(session->workers[i].parsed);
	}
	tally_free(&session->samples);
	tally_free(&session->accesses);
	vec_free(&session->events);
	tasks_free(&session->tasks);
	objects_free(&session->objects);
}

int session_add_event(struct session *session, const struct event *event, struct diag *diag)
{
	if (session->events.count == SESSION_MAX_EVENTS)
		return diag_fail(diag, -E2BIG, "the recording has over %d events",
				 SESSION_MAX_EVENTS);
	return vec_push(&session->events, *event) < 0 ? diag_nomem(diag) : 0;
}

struct event event_named(const char *name, size_t length)
{
	struct event event = { 0 };

	length = MIN(length, TRACE_EVENT_SIZE - 2);
	/* The name becomes one word of an E record and of an fdata header. */
	for (size_t i = 0; i < length; i++)
		event.name[i] =
			(char)(name[i] > ' ' && name[i] <= '~' && name[i] != '#' ? name[i] : '_');
	event.name[length] = ':';
	return event;
}

bool event_is_memory(const struct event *event)
{
	return strstr(event->name, "mem-loads");
}

void session_set_cpu(struct session *session, const char *cpuid)
{
	/* Skylake, and its steppings that are sold as Kaby, Coffee, Comet and Cascade Lake. */
	static const char *const skylakes[] = {
		"GenuineIntel,6,78,",  "GenuineIntel,6,85,",  "GenuineIntel,6,94,",
		"GenuineIntel,6,142,", "GenuineIntel,6,158,", "GenuineIntel,6,165,",
		"GenuineIntel,6,166,",
	};

	session->cpu = CPU_OTHER;
	for (size_t i = 0; i < ARRAY_SIZE(skylakes); i++)
		if (starts_with(cpuid, skylakes[i]))
			session->cpu = CPU_SKYLAKE;
}

static bool names_a_file(const char *path)
{
	static const char *const anonymous[] = { "[", "//anon", "/anon_hugepage", "/dev/zero",
						 "/SYSV" };

	for (size_t i = 0; i < ARRAY_SIZE(anonymous); i++)
		if (starts_with(path, anonymous[i]))
			return false;
	return path[0];
}

int session_mmap(struct session *session, const struct mmap_event *event, struct diag *diag)
{
	uint64_t end = event->start + event->size;
	struct object *object = NULL;
	int ret;

	if (event->pid == UINT32_MAX || end <= event->start || is_kernel_address(end))
		return 0;
	if (names_a_file(event->path) && event->offset < PLACE_OFFSET_LIMIT &&
	    event->size <= PLACE_OFFSET_LIMIT - event->offset) {
		ret = objects_intern(&session->objects, event->path, &event->identity, &object,
				     diag);
		if (ret < 0)
			return ret;
		object->pid = event->pid;
		object->start = event->start;
		object->end = end;
	}
	ret = tasks_map(&session->tasks, event->pid, event->start, event->size, event->offset,
			object, diag);
	return ret < 0 ? ret : tasks_join(&session->tasks, event->pid, event->tid, diag);
}

int session_fork(struct session *session, uint32_t pid, uint32_t tid, uint32_t parent, bool is_real,
		 struct diag *diag)
{
	if (pid != tid)
		return tasks_join(&session->tasks, pid, tid, diag);
	/* A made-up fork may follow the mappings that it should precede. */
	return is_real ? tasks_start(&session->tasks, pid, &parent, diag) : 0;
}

int session_comm(struct session *session, uint32_t pid, uint32_t tid, bool is_exec,
		 struct diag *diag)
{
	return is_exec ? tasks_start(&session->tasks, pid, NULL, diag)
		       : tasks_join(&session->tasks, pid, tid, diag);
}

static int tally_failure(int error, struct diag *diag)
{
	if (error == -ENOMEM)
		return diag_nomem(diag);
	return diag_fail(diag, error, "the recording holds over %d distinct traces",
			 TALLY_MAX_KEYS);
}

static int count_stack(const struct session *session, struct worker *worker,
		       const struct waiting_stack *waiting)
{
	struct stack stack = { .branches = waiting->data,
			       .depth = waiting->bytes / sizeof(struct branch),
			       .space = waiting->space,
			       .is_filtered = waiting->is_filtered,
			       .may_be_skylake = session->cpu != CPU_OTHER };

	if (session->parse_stack) {
		int depth = session->parse_stack(waiting->data, waiting->bytes, worker->parsed);

		if (depth < 0) {
			worker->malformed = waiting->position;
			return depth;
		}
		stack.branches = worker->parsed;
		stack.depth = (size_t)depth;
	}
	if (waiting->fate == FATE_KEPT)
		return stack_count(&worker->counts, &stack);
	worker->counts.lost[waiting->fate] += stack.depth;
	return 0;
}

static size_t share_count(const struct session *session)
{
	return MIN(session->batch.count / WORKER_MIN_STACKS + 1, SESSION_MAX_WORKERS);
}

static int count_share(void *context, size_t share, unsigned worker_number)
{
	struct session *session = context;
	struct worker *worker = &session->workers[worker_number];
	size_t total = session->batch.count, shares = share_count(session);
	int ret = 0;

	if (session->parse_stack && !worker->parsed) {
		worker->parsed = malloc(STACK_MAX_DEPTH * sizeof(*worker->parsed));
		if (!worker->parsed)
			return -ENOMEM;
	}
	for (size_t i = total * share / shares; i < total * (share + 1) / shares && ret == 0; i++)
		ret = count_stack(session, worker, &session->batch.items[i]);
	return ret;
}

static int first_malformed(const struct session *session, struct diag *diag)
{
	uint64_t line = UINT64_MAX;

	for (size_t i = 0; i < SESSION_MAX_WORKERS; i++)
		if (session->workers[i].malformed)
			line = MIN(line, session->workers[i].malformed);
	return diag_fail(diag, -EINVAL, "line %" PRIu64 ": the branch stack is malformed", line);
}

int session_count(struct session *session, struct diag *diag)
{
	const struct recording_options *options = session->options;
	int ret = parallel_for(share_count(session), count_share, session);

	empty_batch(session);
	if (ret < 0)
		return ret == -EINVAL ? first_malformed(session, diag) : tally_failure(ret, diag);
	if (options->progress)
		options->progress(options->context, session->source->offset, session->source->size);
	return 0;
}

static bool is_wanted(const struct recording_options *options, uint32_t pid)
{
	for (size_t i = 0; i < options->pid_count; i++)
		if (options->pids[i] == pid)
			return true;
	return !options->pid_count;
}

static int add_one(struct tally *tally, uint64_t event, uint64_t place, uint64_t distance,
		   struct diag *diag)
{
	int ret = tally_reserve(tally, 1);

	if (ret < 0)
		return tally_failure(ret, diag);
	tally_add(tally, event, place, distance, 1);
	return 0;
}

/* Addresses on the heap and the stack are without number, so they are dropped at once. */
static int count_access(struct session *session, const struct sample *sample, uint64_t place,
			struct diag *diag)
{
	struct object *object = session->objects.all.items[place_object(place) - 1];
	uint64_t distance = sample->data_address - sample->ip;

	if (!object->memory_span)
		object->memory_span = origin_memory_span(object, session->options->target);
	if (MIN(distance, -distance) >= object->memory_span)
		return 0;
	return add_one(&session->accesses, sample->event, place, distance, diag);
}

static int count_address(struct session *session, const struct sample *sample,
			 const struct space *space, enum recording_fate fate, struct diag *diag)
{
	const struct mapping *mapping = fate == FATE_KEPT ? space_find(space, sample->ip) : NULL;
	uint64_t place = mapping ? sample->ip + mapping->to_place : 0;

	if (mapping && sample->data_address) {
		int ret = count_access(session, sample, place, diag);

		if (ret < 0)
			return ret;
	}
	if (sample->has_stack)
		return 0;
	if (mapping)
		return add_one(&session->samples, sample->event, place, 0, diag);
	if (fate == FATE_KEPT)
		fate = sample->ip ? FATE_UNMAPPED : FATE_NO_ADDRESS;
	if (fate != FATE_OTHER_PROCESS && is_kernel_address(sample->ip))
		fate = FATE_KERNEL;
	session->report->elsewhere.samples[fate]++;
	return 0;
}

static int add_stack(struct session *session, const struct sample *sample, struct space *space,
		     enum recording_fate fate, struct diag *diag)
{
	if (!sample->stack_bytes) {
		session->report->elsewhere.samples[FATE_NO_STACK]++;
		return 0;
	}
	if (vec_reserve(&session->batch, 1) < 0)
		return diag_nomem(diag);
	session->events.items[sample->event].has_stacks = true;
	session->batch.items[session->batch.count++] =
		(struct waiting_stack){ .data = sample->stack,
					.space = space_hold(space),
					.position = sample->position,
					.bytes = sample->stack_bytes,
					.is_filtered = sample->is_filtered,
					.fate = (uint8_t)fate };
	return session->batch.count == SESSION_MAX_BATCH ? session_count(session, diag) : 0;
}

int session_sample(struct session *session, const struct sample *sample, struct diag *diag)
{
	enum recording_fate fate = FATE_KEPT;
	uint32_t pid;
	struct space *space = tasks_space(&session->tasks, sample->task, &pid);

	session->report->sample_count++;
	if (!is_wanted(session->options, pid))
		fate = FATE_OTHER_PROCESS;
	else if (sample->is_guest || (!space && pid == 0))
		fate = FATE_KERNEL;
	else if (!space)
		fate = FATE_UNKNOWN_PROCESS;
	if (!sample->has_stack || sample->data_address) {
		int ret = count_address(session, sample, space, fate, diag);

		if (ret < 0 || !sample->has_stack)
			return ret;
	}
	return add_stack(session, sample, space, fate, diag);
}

int session_cut(struct session *session, struct diag *diag)
{
	size_t length = strlen(diag->text);

	if (session->options->keeps_partial) {
		session->report->cut = *diag;
		return 0;
	}
	snprintf(diag->text + length, sizeof(diag->text) - length,
		 "; --keep-partial keeps what comes before");
	return -EBADMSG;
}
