/* resolve.c - cuts the traces into tasks for each pass, and gathers what the tasks found. */
#include "profile/resolve.h"

#include "base/pages.h"
#include "base/parallel.h"
#include "profile/passes.h"

#define TASK_TRACES ((size_t)2048)

struct resolver {
	const struct resolve_request *request;
	const struct trace *traces;
	size_t count;
	struct run_order runs;
	/* One for each task of each pass, so that results do not depend on timing. */
	struct resolve_task *tasks;
	size_t task_count;
};

static int result_of(const struct resolve_task *task)
{
	return task->is_out_of_memory ? -ENOMEM : 0;
}

static size_t task_start(const struct resolver *resolver, size_t index)
{
	return MIN(index * TASK_TRACES, resolver->count);
}

static int sample_task(void *context, size_t index, unsigned thread UNUSED)
{
	const struct resolver *resolver = context;

	samples_resolve(&resolver->tasks[index], resolver->traces, task_start(resolver, index),
			task_start(resolver, index + 1));
	return result_of(&resolver->tasks[index]);
}

/* The traces of one branch all go to the task that holds the first of them. */
static size_t branch_task_start(const struct resolver *resolver, size_t index)
{
	size_t start = task_start(resolver, index);

	return start ? count_up_to(resolver->traces, resolver->count, branch,
				   resolver->traces[start - 1].branch)
		     : 0;
}

static int order_runs(struct run_order *runs)
{
	runs->by_from = reallocarray(NULL, runs->count + 1, sizeof(*runs->by_from));
	if (!runs->by_from)
		return -ENOMEM;
	pages_prefer_huge(runs->by_from, runs->count * sizeof(*runs->by_from));
	for (size_t i = 0; i < runs->count; i++)
		runs->by_from[i] = (struct sort_pair){ runs->traces[i].from, i };
	return sort_pairs(runs->by_from, runs->count);
}

/* Sorting for the next pass is one more task, and as the longest it goes first. */
static int branch_task(void *context, size_t index, unsigned thread UNUSED)
{
	struct resolver *resolver = context;

	if (!index--)
		return order_runs(&resolver->runs);
	branches_resolve(&resolver->tasks[index], resolver->traces,
			 branch_task_start(resolver, index),
			 branch_task_start(resolver, index + 1));
	return result_of(&resolver->tasks[index]);
}

/* The runs of one function all go to the task that holds the first of them, so that each of its
 * steps becomes one edge. */
static size_t run_task_start(const struct resolver *resolver, size_t index)
{
	const struct binary *binary = resolver->request->binary;
	const struct sort_pair *by_from = resolver->runs.by_from;
	size_t start = task_start(resolver, index);
	uint32_t owner = start ? binary_function_at(binary, by_from[start - 1].key) : FUNCTION_NONE;
	const struct function *function;

	if (owner == FUNCTION_NONE)
		return start;
	function = &binary->functions.items[owner];
	return count_up_to(by_from, resolver->count, key,
			   function->address + function->max_size - 1);
}

static int run_task(void *context, size_t index, unsigned thread UNUSED)
{
	const struct resolver *resolver = context;
	struct resolve_task *task = &resolver->tasks[resolver->task_count + index];

	runs_resolve(task, &resolver->runs, run_task_start(resolver, index),
		     run_task_start(resolver, index + 1));
	return result_of(task);
}

static int resolve_branches(struct resolver *resolver)
{
	int ret;

	resolver->runs = (struct run_order){ .traces = resolver->traces, .count = resolver->count };
	ret = parallel_for(resolver->task_count + 1, branch_task, resolver);
	if (ret < 0)
		goto out;
	ret = parallel_for(resolver->task_count, run_task, resolver);
out:
	free(resolver->runs.by_from);
	return ret;
}

static int gather(const struct resolver *resolver, size_t task_count, struct profile *profile,
		  struct fit *fit)
{
	const struct binary *binary = resolver->request->binary;
	struct edge_list *lists = calloc(task_count, sizeof(*lists));
	double *executed = calloc(binary->functions.count + 1, sizeof(*executed));
	int ret = -ENOMEM;

	if (!lists || !executed)
		goto out;
	for (size_t i = 0; i < task_count; i++) {
		struct resolve_task *task = &resolver->tasks[i];

		lists[i] = task->edges;
		task->edges = (struct edge_list){ 0 };
		fit_add(fit, &task->fit);
		vec_foreach (part, &task->executed)
			executed[part->function] += part->bytes;
	}
	ret = profile_assemble(profile, binary, lists, task_count, executed);
out:
	free(executed);
	free(lists);
	return ret;
}

static int run_passes(struct resolver *resolver, struct resolve_task *serial,
		      struct profile *profile)
{
	const struct resolve_request *request = resolver->request;
	struct trace *imputed = NULL;
	int ret;

	if (request->memory)
		samples_resolve_memory(serial, request->memory, profile);
	if (request->kind == TRACE_SAMPLES)
		return parallel_for(resolver->task_count, sample_task, resolver);
	if (request->impute && resolver->count) {
		imputed = reallocarray(NULL, resolver->count, sizeof(*imputed));
		if (!imputed)
			return -ENOMEM;
		resolver->traces =
			memcpy(imputed, resolver->traces, resolver->count * sizeof(*imputed));
		branches_impute(serial, imputed, resolver->count);
	}
	ret = resolve_branches(resolver);
	free(imputed);
	return ret;
}

int resolve(const struct resolve_request *request, struct profile *profile, struct fit *fit)
{
	struct resolver resolver = {
		.request = request,
		.traces = request->traces->items,
		.count = request->traces->count,
		.task_count = howmany(request->traces->count, TASK_TRACES),
	};
	struct resolve_task serial = {
		.binary = request->binary,
		.bat = request->skip_bat ? NULL : request->binary->bat,
		.mends_bat = request->mends_bat,
		.verdicts = request->verdicts ? request->verdicts : malloc(resolver.count + 1),
	};
	size_t task_count = 2 * resolver.task_count + 1;
	int ret = -ENOMEM;

	profile->kind = request->kind;
	profile->is_translated = serial.bat;
	resolver.tasks = calloc(task_count, sizeof(*resolver.tasks));
	if (!resolver.tasks || !serial.verdicts)
		goto out;
	memset(serial.verdicts, 0, resolver.count);
	for (size_t i = 0; i < task_count; i++)
		resolver.tasks[i] = serial;
	ret = run_passes(&resolver, &serial, profile);
	if (ret < 0)
		goto out;
	ret = serial.is_out_of_memory ? -ENOMEM : gather(&resolver, task_count, profile, fit);
out:
	for (size_t i = 0; resolver.tasks && i < task_count; i++) {
		vec_free(&resolver.tasks[i].edges);
		vec_free(&resolver.tasks[i].executed);
	}
	if (!request->verdicts)
		free(serial.verdicts);
	free(resolver.tasks);
	if (ret < 0)
		profile_free(profile);
	return ret;
}
