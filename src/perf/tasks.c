#include "perf/tasks.h"

#include "base/hash.h"

enum {
	/* Samples trail an exit, so this many finished tasks are remembered. */
	EXITED_KEPT = 4096,
};

/* A thread, or with id == pid a process. */
struct task {
	uint32_t id, pid;
	struct address_space *space;
	size_t thread_count; /* of a process: its other threads that are remembered */
	bool has_exited, is_queued;
	TAILQ_ENTRY(task) link;
	UT_hash_handle hh;
};

void tasks_init(struct tasks *tasks)
{
	TAILQ_INIT(&tasks->exited);
}

void tasks_release(struct tasks *tasks, struct address_space *space)
{
	if (!space || --space->holders)
		return;
	tasks->mapping_count -= space->count;
	free(space);
}

void tasks_free(struct tasks *tasks)
{
	for (struct task *task = tasks->by_id; task; task = task->hh.next)
		tasks_release(tasks, task->space);
	hash_free(tasks->by_id, free);
}

static struct task *find_task(struct tasks *tasks, uint32_t id)
{
	if (!tasks->latest || tasks->latest->id != id)
		HASH_FIND(hh, tasks->by_id, &id, sizeof(id), tasks->latest);
	return tasks->latest;
}

static int intern_task(struct tasks *tasks, uint32_t id, struct task **out, struct diag *diag)
{
	struct task *task = find_task(tasks, id);

	if (!task) {
		if (HASH_COUNT(tasks->by_id) == TASKS_MAX)
			return diag_fail(diag, -E2BIG, "over %d tasks run at once", TASKS_MAX);
		task = hash_add_new(tasks->by_id, id, id);
		if (!task)
			return diag_nomem(diag);
		task->pid = id;
	}
	*out = task;
	return 0;
}

/* A process outlives its first thread for as long as it has others. */
static void queue_if_finished(struct tasks *tasks, struct task *task)
{
	if (!task->has_exited || task->thread_count || task->is_queued)
		return;
	TAILQ_INSERT_TAIL(&tasks->exited, task, link);
	tasks->exited_count++;
	task->is_queued = true;
}

static void unqueue(struct tasks *tasks, struct task *task)
{
	if (!task->is_queued)
		return;
	TAILQ_REMOVE(&tasks->exited, task, link);
	tasks->exited_count--;
	task->is_queued = false;
}

static void leave_process(struct tasks *tasks, struct task *task)
{
	struct task *process = task->pid == task->id ? NULL : find_task(tasks, task->pid);

	task->pid = task->id;
	if (process) {
		process->thread_count--;
		queue_if_finished(tasks, process);
	}
}

/* Makes the task a running process with no mappings. */
static void reset_task(struct tasks *tasks, struct task *task)
{
	unqueue(tasks, task);
	leave_process(tasks, task);
	tasks_release(tasks, task->space);
	task->space = NULL;
	task->has_exited = false;
}

struct address_space *tasks_space(struct tasks *tasks, uint32_t id, uint32_t *pid)
{
	struct task *task = find_task(tasks, id);

	*pid = task ? task->pid : id;
	if (*pid != id)
		task = find_task(tasks, *pid);
	return task ? task->space : NULL;
}

int tasks_start(struct tasks *tasks, uint32_t pid, const uint32_t *parent, struct diag *diag)
{
	struct address_space *space = NULL;
	struct task *task;
	uint32_t owner;
	int ret = intern_task(tasks, pid, &task, diag);

	if (ret < 0)
		return ret;
	if (parent)
		space = space_hold(tasks_space(tasks, *parent, &owner));
	reset_task(tasks, task);
	task->space = space;
	return 0;
}

int tasks_join(struct tasks *tasks, uint32_t pid, uint32_t tid, struct diag *diag)
{
	struct task *process, *thread;
	int ret;

	if (pid == tid)
		return 0;
	ret = intern_task(tasks, pid, &process, diag);
	if (ret < 0)
		return ret;
	ret = intern_task(tasks, tid, &thread, diag);
	if (ret < 0)
		return ret;
	reset_task(tasks, thread);
	thread->pid = pid;
	process->thread_count++;
	unqueue(tasks, process);
	return 0;
}

static void trim_exited(struct tasks *tasks)
{
	struct task *oldest = TAILQ_FIRST(&tasks->exited);

	if (tasks->exited_count <= EXITED_KEPT)
		return;
	reset_task(tasks, oldest); /* NOLINT(clang-analyzer-unix.Malloc): this unqueues it */
	assert(tasks->by_id);
	HASH_DEL(tasks->by_id, oldest);
	tasks->latest = NULL;
	free(oldest);
}

void tasks_exit(struct tasks *tasks, uint32_t tid)
{
	struct task *task = find_task(tasks, tid);

	if (!task)
		return;
	task->has_exited = true;
	queue_if_finished(tasks, task);
	/* Forgetting a thread may queue its process, so an exit can add two. */
	trim_exited(tasks);
	trim_exited(tasks);
}

/* The index of the first mapping that ends above @address. */
static size_t first_above(const struct address_space *space, uint64_t address)
{
	size_t low = 0, high = space->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (space->mappings[middle].start + space->mappings[middle].size <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct mapping *space_overlap(const struct address_space *space, uint64_t start,
				    uint64_t size)
{
	size_t index = first_above(space, start);

	if (index == space->count || space->mappings[index].start > start + (size - 1))
		return NULL;
	return &space->mappings[index];
}

const struct mapping *space_find(const struct address_space *space, uint64_t address)
{
	return space_overlap(space, address, 1);
}

/* Fills @space with the mappings of @old, and @added over them. It adds at most two. */
static void overlay(struct address_space *space, const struct address_space *old,
		    const struct mapping *added, bool is_anonymous)
{
	uint64_t end = added->start + added->size;
	size_t i = first_above(old, added->start);

	memcpy(space->mappings, old->mappings, i * sizeof(*added));
	space->count = i;
	for (bool is_placed = is_anonymous;; i++) {
		const struct mapping *under = &old->mappings[i];
		bool overlaps = i < old->count && under->start < end;

		if (overlaps && under->start < added->start)
			space->mappings[space->count++] =
				(struct mapping){ under->start, added->start - under->start,
						  under->to_location };
		if (!is_placed)
			space->mappings[space->count++] = *added;
		is_placed = true;
		if (!overlaps)
			break;
		if (under->start + under->size > end)
			space->mappings[space->count++] =
				(struct mapping){ end, under->start + under->size - end,
						  under->to_location };
	}
	memcpy(&space->mappings[space->count], &old->mappings[i],
	       (old->count - i) * sizeof(*added));
	space->count += old->count - i;
}

int tasks_map(struct tasks *tasks, uint32_t pid, uint64_t start, uint64_t size, uint64_t offset,
	      const struct object *object, struct diag *diag)
{
	static const struct address_space empty;
	uint32_t number = object ? object->number : 0;
	struct mapping added = { start, size,
				 ((uint64_t)number << LOCATION_OFFSET_BITS) + offset - start };
	const struct address_space *old;
	struct address_space *space;
	struct task *task;
	int ret = intern_task(tasks, pid, &task, diag);

	if (ret < 0)
		return ret;
	leave_process(tasks, task);
	old = task->space ? task->space : &empty;
	if (!object && !space_overlap(old, start, size))
		return 0;
	if (old->count >= TASKS_MAX_PROCESS_MAPPINGS || tasks->mapping_count >= TASKS_MAX_MAPPINGS)
		return diag_fail(diag, -E2BIG, "over %d mappings in a process, or %d in all",
				 TASKS_MAX_PROCESS_MAPPINGS, TASKS_MAX_MAPPINGS);
	space = malloc(sizeof(*space) + (old->count + 2) * sizeof(added));
	if (!space)
		return diag_nomem(diag);
	space->holders = 1;
	space->has_run = old->has_run;
	space->labelled = old->labelled;
	space->is_mixed = old->labelled;
	space->program = old->program ? old->program : number;
	overlay(space, old, &added, !object);
	tasks->mapping_count += space->count;
	tasks_release(tasks, task->space);
	task->space = space;
	return 0;
}

int tasks_unshare(struct tasks *tasks, uint32_t pid, struct address_space **out, struct diag *diag)
{
	struct task *task = find_task(tasks, pid);
	size_t bytes = sizeof(**out) + task->space->count * sizeof(struct mapping);
	struct address_space *space;

	if (tasks->mapping_count >= TASKS_MAX_MAPPINGS)
		return diag_fail(diag, -E2BIG, "over %d mappings in all", TASKS_MAX_MAPPINGS);
	space = malloc(bytes);
	if (!space)
		return diag_nomem(diag);
	memcpy(space, task->space, bytes);
	space->holders = 1;
	tasks->mapping_count += space->count;
	tasks_release(tasks, task->space);
	*out = task->space = space;
	return 0;
}
