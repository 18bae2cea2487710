#include "export/source.h"

void batch_span_add(struct batch_span *sum, const struct batch_span *part)
{
	if (!part->until)
		return;
	sum->since = sum->until ? MIN(sum->since, part->since) : part->since;
	sum->first_time = sum->until ? MIN(sum->first_time, part->first_time) : part->first_time;
	sum->until = MAX(sum->until, part->until);
	sum->last_time = MAX(sum->last_time, part->last_time);
	sum->batches += part->batches;
}

int export_source_add_set(struct export_source *source, const struct trace_set *set)
{
	vec_foreach (group, set) {
		struct export_series series = { .key = (*group)->key,
						.traces = &(*group)->traces,
						.count = trace_list_total(&(*group)->traces),
						.cpu = (*group)->cpu };

		if (series.traces->count && vec_push(&source->series, series) < 0)
			return -ENOMEM;
	}
	return 0;
}
