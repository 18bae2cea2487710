#include "formats/executions.h"

int executions_make(struct executions *executions, const struct trace_list *runs)
{
	__extension__ __int128 sum = 0;
	size_t changes = 1, kept = 1;
	struct sort_pair *steps;

	if (vec_reserve(executions, 2 * runs->count + 1) < 0)
		return -ENOMEM;
	steps = executions->items;
	steps[0] = (struct sort_pair){ 0 };
	vec_foreach (run, runs) {
		steps[changes++] = (struct sort_pair){ run->from, run->count };
		steps[changes++] = (struct sort_pair){ run->to + 1, -run->count };
	}
	if (sort_pairs(steps, changes) < 0)
		return -ENOMEM;
	for (size_t i = 1; i < changes; i++) {
		struct sort_pair step = steps[i];

		sum += (int64_t)step.value;
		if (i + 1 < changes && steps[i + 1].key == step.key)
			continue;
		step.value = (uint64_t)MIN(sum, COUNT_MAX);
		if (step.value != steps[kept - 1].value)
			steps[kept++] = step;
	}
	executions->count = kept;
	return 0;
}

double executions_sum(const struct executions *executions, uint64_t start, uint64_t end)
{
	const struct sort_pair *last = &executions->items[executions->count - 1];
	double sum = 0;

	for (const struct sort_pair *step = executions_at(executions, start);
	     step < last && step->key < end; step++)
		sum += (double)step->value *
		       (double)(MIN(step[1].key, end) - MAX(step->key, start));
	return sum;
}
