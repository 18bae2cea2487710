/* resolve.c - cuts the traces into tasks for each pass, and gathers what the tasks found. */
#include "profile/resolve.h"

#include "base/parallel.h"
#include "profile/site.h"

#define TASK_TRACES ((size_t)2048)

struct resolver {
	const struct resolve_request *request;
	const struct trace *traces;
	size_t count;
	struct run_order runs;
	/* One for each task of each pass, so that results do not depend on timing. */
	struct worker *workers;
	size_t task_count;
};

static int result_of(const struct worker *worker)
{
	return worker->is_out_of_memory ? -ENOMEM : 0;
}

static size_t task_start(const struct resolver *resolver, size_t task)
{
	return MIN(task * TASK_TRACES, resolver->count);
}

static int sample_task(void *context, size_t task, unsigned thread)
{
	const struct resolver *resolver = context;

	(void)thread;
	samples_resolve(&resolver->workers[task], resolver->traces, task_start(resolver, task),
			task_start(resolver, task + 1));
	return result_of(&resolver->workers[task]);
}

/* The traces of one branch all go to the task that holds the first of them. */
static size_t branch_task_start(const struct resolver *resolver, size_t task)
{
	size_t start = task_start(resolver, task);

	return start ? count_up_to(resolver->traces, resolver->count, branch,
				   resolver->traces[start - 1].branch)
		     : 0;
}

static int order_runs(struct run_order *runs)
{
	runs->by_from = reallocarray(NULL, runs->count + 1, sizeof(*runs->by_from));
	if (!runs->by_from)
		return -ENOMEM;
	for (size_t i = 0; i < runs->count; i++)
		runs->by_from[i] = (struct sort_pair){ runs->traces[i].from, i };
	return sort_pairs(runs->by_from, runs->count);
}

/* Sorting for the next pass is one more task, and as the longest it goes first. */
static int branch_task(void *context, size_t task, unsigned thread)
{
	struct resolver *resolver = context;

	(void)thread;
	if (!task--)
		return order_runs(&resolver->runs);
	branches_resolve(&resolver->workers[task], resolver->traces,
			 branch_task_start(resolver, task), branch_task_start(resolver, task + 1));
	return result_of(&resolver->workers[task]);
}

/* The runs of one function all go to the task that holds the first of them, so that each of its
 * steps becomes one edge. */
static size_t run_task_start(const struct resolver *resolver, size_t task)
{
	const struct binary *binary = resolver->request->binary;
	const struct sort_pair *by_from = resolver->runs.by_from;
	size_t start = task_start(resolver, task);
	uint32_t index = start ? binary_function_at(binary, by_from[start - 1].key) : FUNCTION_NONE;
	const struct function *function;

	if (index == FUNCTION_NONE)
		return start;
	function = &binary->functions.items[index];
	return count_up_to(by_from, resolver->count, key,
			   function->address + function->max_size - 1);
}

static int run_task(void *context, size_t task, unsigned thread)
{
	const struct resolver *resolver = context;
	struct worker *worker = &resolver->workers[resolver->task_count + task];

	(void)thread;
	runs_resolve(worker, &resolver->runs, run_task_start(resolver, task),
		     run_task_start(resolver, task + 1));
	return result_of(worker);
}

static int resolve_branches(struct resolver *resolver)
{
	int ret;

	resolver->runs = (struct run_order){ .traces = resolver->traces, .count = resolver->count };
	ret = parallel_for(resolver->task_count + 1, branch_task, resolver);
	if (ret == 0)
		ret = parallel_for(resolver->task_count, run_task, resolver);
	free(resolver->runs.by_from);
	return ret;
}

static int gather(const struct resolver *resolver, size_t worker_count, struct profile *profile,
		  struct fit *fit)
{
	const struct binary *binary = resolver->request->binary;
	struct edge_list *lists = calloc(worker_count, sizeof(*lists));
	double *executed = calloc(binary->functions.count + 1, sizeof(*executed));
	int ret = lists && executed ? 0 : -ENOMEM;

	for (size_t i = 0; ret == 0 && i < worker_count; i++) {
		struct worker *worker = &resolver->workers[i];

		lists[i] = worker->edges;
		worker->edges = (struct edge_list){ 0 };
		fit_add(fit, &worker->fit);
		vec_foreach (part, &worker->executed)
			executed[part->function] += part->bytes;
	}
	if (ret == 0)
		ret = profile_assemble(profile, binary, lists, worker_count);
	vec_foreach (entry, &profile->functions)
		entry->executed_bytes = ret == 0 ? executed[profile_function_index(entry)] : 0;
	free(executed);
	free(lists);
	return ret;
}

static int run_passes(struct resolver *resolver, struct worker *serial, struct profile *profile)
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
		impute_runs(serial, imputed, resolver->count);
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
	struct worker serial = {
		.binary = request->binary,
		.bat = request->skip_bat ? NULL : request->binary->bat,
		.verdicts = request->verdicts ? request->verdicts : malloc(resolver.count + 1),
	};
	size_t worker_count = 2 * resolver.task_count + 1;
	int ret = -ENOMEM;

	profile->kind = request->kind;
	profile->is_translated = serial.bat;
	resolver.workers = calloc(worker_count, sizeof(*resolver.workers));
	if (resolver.workers && serial.verdicts) {
		memset(serial.verdicts, 0, resolver.count);
		for (size_t i = 0; i < worker_count; i++)
			resolver.workers[i] = serial;
		ret = run_passes(&resolver, &serial, profile);
	}
	if (ret == 0)
		ret = result_of(&serial);
	if (ret == 0)
		ret = gather(&resolver, worker_count, profile, fit);
	for (size_t i = 0; resolver.workers && i < worker_count; i++) {
		vec_free(&resolver.workers[i].edges);
		vec_free(&resolver.workers[i].executed);
	}
	if (!request->verdicts)
		free(serial.verdicts);
	free(resolver.workers);
	if (ret < 0)
		profile_free(profile);
	return ret;
}
