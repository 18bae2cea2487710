#include "perf/aggregator.h"

#include "perf/identify.h"

void aggregator_init(struct aggregator *aggregator, struct byte_stream *stream,
		     const struct recording_options *options, struct recording_report *report)
{
	*aggregator = (struct aggregator){ .options = options, .report = report, .stream = stream };
	aggregator->counter.tasks = &aggregator->tasks;
	tasks_init(&aggregator->tasks);
}

void aggregator_free(struct aggregator *aggregator)
{
	stack_counter_free(&aggregator->counter);
	count_table_free(&aggregator->samples);
	count_table_free(&aggregator->accesses);
	outcome_counter_free(&aggregator->outcomes);
	hash_free(aggregator->periods, free);
	vec_free(&aggregator->events);
	cgroups_free(&aggregator->cgroups);
	tasks_free(&aggregator->tasks);
	objects_free(&aggregator->objects);
}

int aggregator_add_event(struct aggregator *aggregator, const struct sampled_event *event,
			 struct diag *diag)
{
	if (aggregator->events.count == AGGREGATOR_MAX_EVENTS)
		return diag_fail(diag, -E2BIG, "the recording has over %d events",
				 AGGREGATOR_MAX_EVENTS);
	return vec_push(&aggregator->events, *event) < 0 ? diag_nomem(diag) : 0;
}

struct sampled_event sampled_event_named(const char *name, size_t length)
{
	struct sampled_event event = { 0 };

	length = MIN(length, TRACE_EVENT_SIZE - 2);
	/* The name becomes one word of an E record and of an fdata header. */
	for (size_t i = 0; i < length; i++)
		event.name[i] =
			(char)(name[i] > ' ' && name[i] <= '~' && name[i] != '#' ? name[i] : '_');
	event.name[length] = ':';
	return event;
}

bool sampled_event_is_memory(const struct sampled_event *event)
{
	return strstr(event->name, "mem-loads");
}

void aggregator_set_cpu(struct aggregator *aggregator, const char *cpuid)
{
	/* Skylake, and its steppings that are sold as Kaby, Coffee, Comet and Cascade Lake. */
	static const char *const skylakes[] = {
		"GenuineIntel,6,78,",  "GenuineIntel,6,85,",  "GenuineIntel,6,94,",
		"GenuineIntel,6,142,", "GenuineIntel,6,158,", "GenuineIntel,6,165,",
		"GenuineIntel,6,166,",
	};

	aggregator->cpu = CPU_OTHER;
	for (size_t i = 0; i < ARRAY_SIZE(skylakes); i++)
		if (starts_with(cpuid, skylakes[i]))
			aggregator->cpu = CPU_SKYLAKE;
}

void aggregator_set_host(struct aggregator *aggregator, const char *name)
{
	char own[HOST_NAME_MAX + 1] = "";

	gethostname(own, sizeof(own) - 1);
	if (!name[0] || (strcmp(name, own) == 0 && starts_with(name, "localhost")))
		aggregator->host = HOST_UNKNOWN;
	else
		aggregator->host = strcmp(name, own) == 0 ? HOST_THIS : HOST_OTHER;
}

/* A memfd may hold a whole ELF file. */
static bool names_a_file(const char *path)
{
	return path[0] && path[0] != '[' &&
	       (!moved_text_may_be(path) || starts_with(path, "/memfd:"));
}

static int map_code(struct aggregator *aggregator, const struct mmap_event *event,
		    struct diag *diag)
{
	struct mapped_range range = { event->start, event->size, event->offset };
	struct object *object = NULL;

	if (names_a_file(event->path) && event->offset < LOCATION_OFFSET_LIMIT &&
	    event->size <= LOCATION_OFFSET_LIMIT - event->offset) {
		int ret = objects_intern(&aggregator->objects, event->path, &event->identity,
					 &object, diag);

		if (ret < 0)
			return ret;
		if (object_add_range(object, range) < 0)
			return diag_nomem(diag);
		object->pid = event->pid;
		object->start = event->start;
		object->end = event->start + event->size;
		object->has_doubtful_id |= event->is_made_up && event->identity.build_id.text[0];
	}
	return tasks_map(&aggregator->tasks, event->pid, event->start, event->size, event->offset,
			 object, diag);
}

static int map_user_code(struct aggregator *aggregator, struct mmap_event event, struct diag *diag)
{
	uint32_t pid;
	const struct address_space *space = tasks_space(&aggregator->tasks, event.pid, &pid);
	bool may_be_copy = moved_text_may_be(event.path);

	if (may_be_copy && moved_text_replaces(space, &aggregator->objects, &event))
		return 0;
	if (may_be_copy && !(space && space->has_run))
		moved_text_claim(&aggregator->moved, space, &aggregator->objects,
				 aggregator->options->target, &event);
	else if (!may_be_copy)
		moved_text_extend(&aggregator->moved, &event);
	return map_code(aggregator, &event, diag);
}

int aggregator_mmap(struct aggregator *aggregator, const struct mmap_event *event,
		    struct diag *diag)
{
	const struct recording_target *target = aggregator->options->target;
	uint64_t end = event->start + event->size;
	int ret;

	if (event->pid == UINT32_MAX && (!target || target->image->is_kernel))
		return kernel_map(&aggregator->objects, event->path, event->offset,
				  &event->identity, &aggregator->kernel, diag);
	if (event->pid == UINT32_MAX || end <= event->start || is_kernel_address(end))
		return 0;
	ret = map_user_code(aggregator, *event, diag);
	return ret < 0 ? ret : tasks_join(&aggregator->tasks, event->pid, event->tid, diag);
}

int aggregator_fork(struct aggregator *aggregator, uint32_t pid, uint32_t tid, uint32_t parent,
		    bool is_real, struct diag *diag)
{
	if (pid != tid)
		return tasks_join(&aggregator->tasks, pid, tid, diag);
	/* A made-up fork may follow the mappings that it should precede. */
	return is_real ? tasks_start(&aggregator->tasks, pid, &parent, diag) : 0;
}

int aggregator_comm(struct aggregator *aggregator, uint32_t pid, uint32_t tid, bool is_exec,
		    const char *command, size_t length, struct diag *diag)
{
	if (pid == tid)
		moved_text_name(&aggregator->moved, pid, command, length);
	return is_exec ? tasks_start(&aggregator->tasks, pid, NULL, diag)
		       : tasks_join(&aggregator->tasks, pid, tid, diag);
}

int aggregator_count(struct aggregator *aggregator, struct diag *diag)
{
	const struct recording_options *options = aggregator->options;

	if (options->progress)
		options->progress(options->context, aggregator->stream->offset,
				  aggregator->stream->size);
	aggregator->outcomes.round++;
	return stack_counter_start(&aggregator->counter, diag);
}

static bool is_wanted(const struct recording_options *options, uint32_t pid)
{
	for (size_t i = 0; i < options->pid_count; i++)
		if (options->pids[i] == pid)
			return true;
	return !options->pid_count;
}

static int add_one(struct count_table *table, uint64_t event, uint64_t location, uint64_t distance,
		   struct diag *diag)
{
	int ret = count_table_reserve(table, 1);

	if (ret < 0)
		return count_table_describe(ret, diag);
	count_table_add(table, event, location, distance, 1);
	return 0;
}

/* Heap and stack addresses would fill the table without bound, so they are dropped at once. */
static int count_access(struct aggregator *aggregator, const struct sample *sample,
			uint64_t location, struct diag *diag)
{
	struct object *object = aggregator->objects.all.items[location_object(location) - 1];
	uint64_t distance = sample->data_address - sample->ip;

	if (!object->memory_span)
		object->memory_span = identify_memory_span(
			object->original ? object->original : object, aggregator->options->target);
	if (MIN(distance, -distance) >= object->memory_span)
		return 0;
	return add_one(&aggregator->accesses, sample->event, location, distance, diag);
}

static bool uses_stack(const struct aggregator *aggregator, const struct sample *sample)
{
	return sample->has_stack && !aggregator->options->ignores_stacks;
}

/* The kernel is the same in every process, known or not. */
static bool keeps_kernel(const struct aggregator *aggregator, const struct sample *sample,
			 enum recording_fate fate)
{
	return aggregator->kernel.address && fate != FATE_OTHER_PROCESS && !sample->is_guest;
}

/* Where the sample struck, or 0. */
static uint64_t sampled_location(const struct aggregator *aggregator, const struct sample *sample,
				 const struct address_space *space, enum recording_fate fate)
{
	const struct mapping *mapping;

	if (is_kernel_address(sample->ip) && keeps_kernel(aggregator, sample, fate))
		return kernel_location(aggregator->kernel, sample->ip);
	mapping = fate == FATE_KEPT ? space_find(space, sample->ip) : NULL;
	return mapping ? sample->ip + mapping->to_location : 0;
}

static int count_address(struct aggregator *aggregator, const struct sample *sample,
			 const struct address_space *space, enum recording_fate fate,
			 struct diag *diag)
{
	uint64_t location = sampled_location(aggregator, sample, space, fate);

	if (location && sample->data_address && !is_kernel_address(sample->ip)) {
		int ret = count_access(aggregator, sample, location, diag);

		if (ret < 0)
			return ret;
	}
	if (uses_stack(aggregator, sample))
		return 0;
	if (sample->stack_bytes && !sample->has_stack && location) {
		int ret = outcomes_count(aggregator, sample, location, diag);

		if (ret < 0)
			return ret;
	}
	if (location)
		return add_one(&aggregator->samples, sample->event, location, 0, diag);
	if (fate == FATE_KEPT)
		fate = sample->ip ? FATE_UNMAPPED : FATE_NO_ADDRESS;
	if (fate != FATE_OTHER_PROCESS && is_kernel_address(sample->ip))
		fate = FATE_KERNEL;
	if (fate == FATE_UNMAPPED && space && space->program)
		aggregator->objects.all.items[space->program - 1]->unmapped_samples++;
	aggregator->report->elsewhere.samples[fate]++;
	return 0;
}

static int add_stack(struct aggregator *aggregator, const struct sample *sample,
		     struct address_space *space, enum recording_fate fate, struct diag *diag)
{
	struct waiting_stack stack = { .data = sample->stack,
				       .space = space,
				       .line = sample->position,
				       .bytes = sample->stack_bytes,
				       .is_filtered = sample->is_filtered,
				       .may_be_skylake = aggregator->cpu != CPU_OTHER,
				       .fate = (uint8_t)fate };

	if (keeps_kernel(aggregator, sample, fate))
		stack.kernel = aggregator->kernel;
	if (!stack.bytes) {
		aggregator->report->elsewhere.samples[FATE_NO_STACK]++;
		return 0;
	}
	aggregator->events.items[sample->event].has_stacks = true;
	return stack_counter_add(&aggregator->counter, &stack) < 0 ? diag_nomem(diag) : 0;
}

/* The time since the sample before goes to the file in which this one struck. */
static int count_period(struct aggregator *aggregator, const struct sample *sample,
			uint64_t location, struct diag *diag)
{
	struct period_total *total;
	uint64_t key;

	if (!location)
		return 0;
	key = (uint64_t)location_object(location) * AGGREGATOR_MAX_EVENTS + sample->event;
	HASH_FIND(hh, aggregator->periods, &key, sizeof(key), total);
	if (!total)
		total = hash_add_new(aggregator->periods, key, key);
	if (!total)
		return diag_nomem(diag);
	total->samples++;
	total->periods = count_add(total->periods, MIN(sample->period, COUNT_MAX));
	return 0;
}

static int follow_cgroup(struct aggregator *aggregator, const struct sample *sample, uint32_t pid,
			 struct address_space **space, struct diag *diag)
{
	struct labelled_traces *set = cgroups_find(&aggregator->cgroups, sample->cgroup);

	if ((*space)->labelled == set && !(*space)->is_mixed)
		return 0;
	return cgroups_relabel(&aggregator->tasks, &aggregator->objects, pid, set, space, diag);
}

int aggregator_sample(struct aggregator *aggregator, const struct sample *sample, struct diag *diag)
{
	enum recording_fate fate = FATE_KEPT;
	uint32_t pid;
	struct address_space *space = tasks_space(&aggregator->tasks, sample->task, &pid);
	int ret;

	aggregator->report->sample_count++;
	if (!is_wanted(aggregator->options, pid))
		fate = FATE_OTHER_PROCESS;
	else if (sample->is_guest || (!space && pid == 0))
		fate = FATE_KERNEL;
	else if (!space)
		fate = FATE_UNKNOWN_PROCESS;
	ret = fate == FATE_KEPT ? follow_cgroup(aggregator, sample, pid, &space, diag) : 0;
	if (ret < 0)
		return ret;
	if (space)
		space->has_run = true;
	ret = count_period(aggregator, sample, sampled_location(aggregator, sample, space, fate),
			   diag);
	if (ret < 0)
		return ret;
	if (!uses_stack(aggregator, sample) || sample->data_address) {
		ret = count_address(aggregator, sample, space, fate, diag);
		if (ret < 0 || !uses_stack(aggregator, sample))
			return ret;
	}
	return add_stack(aggregator, sample, space, fate, diag);
}

int aggregator_cut(struct aggregator *aggregator, struct diag *diag)
{
	size_t length = strlen(diag->text);

	if (aggregator->options->keeps_partial) {
		aggregator->report->cut = *diag;
		return 0;
	}
	snprintf(diag->text + length, sizeof(diag->text) - length,
		 "; --keep-partial keeps what comes before");
	return -EBADMSG;
}
