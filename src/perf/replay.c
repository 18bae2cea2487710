#include "perf/replay.h"

#include <stdio.h>

#include "perf/origin.h"

void replay_init(struct replay *replay, struct source *source,
		 const struct recording_options *options, struct recording_report *report)
{
	*replay = (struct replay){ .options = options, .report = report, .source = source };
	replay->counter.tasks = &replay->tasks;
	tasks_init(&replay->tasks);
}

void replay_free(struct replay *replay)
{
	counter_free(&replay->counter);
	hits_free(&replay->samples);
	hits_free(&replay->accesses);
	vec_free(&replay->events);
	tasks_free(&replay->tasks);
	objects_free(&replay->objects);
}

int replay_add_event(struct replay *replay, const struct event *event, struct diag *diag)
{
	if (replay->events.count == REPLAY_MAX_EVENTS)
		return diag_fail(diag, -E2BIG, "the recording has over %d events",
				 REPLAY_MAX_EVENTS);
	return vec_push(&replay->events, *event) < 0 ? diag_nomem(diag) : 0;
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

void replay_set_cpu(struct replay *replay, const char *cpuid)
{
	/* Skylake, and its steppings that are sold as Kaby, Coffee, Comet and Cascade Lake. */
	static const char *const skylakes[] = {
		"GenuineIntel,6,78,",  "GenuineIntel,6,85,",  "GenuineIntel,6,94,",
		"GenuineIntel,6,142,", "GenuineIntel,6,158,", "GenuineIntel,6,165,",
		"GenuineIntel,6,166,",
	};

	replay->cpu = CPU_OTHER;
	for (size_t i = 0; i < ARRAY_SIZE(skylakes); i++)
		if (starts_with(cpuid, skylakes[i]))
			replay->cpu = CPU_SKYLAKE;
}

static bool names_a_file(const char *path)
{
	static const char *const anonymous[] = { "[", "//anon", "/anon_hugepage", "/dev/zero",
						 "/SYSV" };

	for (size_t i = 0; i < ARRAY_SIZE(anonymous); i++)
		if (starts_with(path, anonymous[i]))
			return false;
	/* libhugetlbfs copies text into a file of this name, wherever hugetlbfs is mounted. */
	return path[0] && !strstr(path, "/libhugetlbfs.tmp.");
}

int replay_mmap(struct replay *replay, const struct mmap_event *event, struct diag *diag)
{
	uint64_t end = event->start + event->size;
	struct object *object = NULL;
	int ret;

	if (event->pid == UINT32_MAX || end <= event->start || is_kernel_address(end))
		return 0;
	if (names_a_file(event->path) && event->offset < PLACE_OFFSET_LIMIT &&
	    event->size <= PLACE_OFFSET_LIMIT - event->offset) {
		ret = objects_intern(&replay->objects, event->path, &event->identity, &object,
				     diag);
		if (ret < 0)
			return ret;
		object->pid = event->pid;
		object->start = event->start;
		object->end = end;
	}
	ret = tasks_map(&replay->tasks, event->pid, event->start, event->size, event->offset,
			object, diag);
	return ret < 0 ? ret : tasks_join(&replay->tasks, event->pid, event->tid, diag);
}

int replay_fork(struct replay *replay, uint32_t pid, uint32_t tid, uint32_t parent, bool is_real,
		struct diag *diag)
{
	if (pid != tid)
		return tasks_join(&replay->tasks, pid, tid, diag);
	/* A made-up fork may follow the mappings that it should precede. */
	return is_real ? tasks_start(&replay->tasks, pid, &parent, diag) : 0;
}

int replay_comm(struct replay *replay, uint32_t pid, uint32_t tid, bool is_exec, struct diag *diag)
{
	return is_exec ? tasks_start(&replay->tasks, pid, NULL, diag)
		       : tasks_join(&replay->tasks, pid, tid, diag);
}

int replay_count(struct replay *replay, struct diag *diag)
{
	const struct recording_options *options = replay->options;

	if (options->progress)
		options->progress(options->context, replay->source->offset, replay->source->size);
	return counter_start(&replay->counter, diag);
}

static bool is_wanted(const struct recording_options *options, uint32_t pid)
{
	for (size_t i = 0; i < options->pid_count; i++)
		if (options->pids[i] == pid)
			return true;
	return !options->pid_count;
}

static int add_one(struct hits *hits, uint64_t event, uint64_t place, uint64_t distance,
		   struct diag *diag)
{
	int ret = hits_reserve(hits, 1);

	if (ret < 0)
		return hits_describe(ret, diag);
	hits_add(hits, event, place, distance, 1);
	return 0;
}

/* Heap and stack addresses would fill the table without bound, so they are dropped at once. */
static int count_access(struct replay *replay, const struct sample *sample, uint64_t place,
			struct diag *diag)
{
	struct object *object = replay->objects.all.items[place_object(place) - 1];
	uint64_t distance = sample->data_address - sample->ip;

	if (!object->memory_span)
		object->memory_span = origin_memory_span(object, replay->options->target);
	if (MIN(distance, -distance) >= object->memory_span)
		return 0;
	return add_one(&replay->accesses, sample->event, place, distance, diag);
}

static int count_address(struct replay *replay, const struct sample *sample,
			 const struct space *space, enum recording_fate fate, struct diag *diag)
{
	const struct mapping *mapping = fate == FATE_KEPT ? space_find(space, sample->ip) : NULL;
	uint64_t place = mapping ? sample->ip + mapping->to_place : 0;

	if (mapping && sample->data_address) {
		int ret = count_access(replay, sample, place, diag);

		if (ret < 0)
			return ret;
	}
	if (sample->has_stack)
		return 0;
	if (mapping)
		return add_one(&replay->samples, sample->event, place, 0, diag);
	if (fate == FATE_KEPT)
		fate = sample->ip ? FATE_UNMAPPED : FATE_NO_ADDRESS;
	if (fate != FATE_OTHER_PROCESS && is_kernel_address(sample->ip))
		fate = FATE_KERNEL;
	replay->report->elsewhere.samples[fate]++;
	return 0;
}

static int add_stack(struct replay *replay, const struct sample *sample, struct space *space,
		     enum recording_fate fate, struct diag *diag)
{
	struct waiting_stack stack = { .data = sample->stack,
				       .space = space,
				       .line = sample->position,
				       .bytes = sample->stack_bytes,
				       .is_filtered = sample->is_filtered,
				       .may_be_skylake = replay->cpu != CPU_OTHER,
				       .fate = (uint8_t)fate };

	if (!stack.bytes) {
		replay->report->elsewhere.samples[FATE_NO_STACK]++;
		return 0;
	}
	replay->events.items[sample->event].has_stacks = true;
	return counter_add(&replay->counter, &stack) < 0 ? diag_nomem(diag) : 0;
}

int replay_sample(struct replay *replay, const struct sample *sample, struct diag *diag)
{
	enum recording_fate fate = FATE_KEPT;
	uint32_t pid;
	struct space *space = tasks_space(&replay->tasks, sample->task, &pid);

	replay->report->sample_count++;
	if (!is_wanted(replay->options, pid))
		fate = FATE_OTHER_PROCESS;
	else if (sample->is_guest || (!space && pid == 0))
		fate = FATE_KERNEL;
	else if (!space)
		fate = FATE_UNKNOWN_PROCESS;
	if (!sample->has_stack || sample->data_address) {
		int ret = count_address(replay, sample, space, fate, diag);

		if (ret < 0 || !sample->has_stack)
			return ret;
	}
	return add_stack(replay, sample, space, fate, diag);
}

int replay_cut(struct replay *replay, struct diag *diag)
{
	size_t length = strlen(diag->text);

	if (replay->options->keeps_partial) {
		replay->report->cut = *diag;
		return 0;
	}
	snprintf(diag->text + length, sizeof(diag->text) - length,
		 "; --keep-partial keeps what comes before");
	return -EBADMSG;
}
