#include "daemon/metrics.h"

static const struct {
	const char *name, *help;
} descriptions[METRIC_COUNT] = {
#define X(constant, name, help) { "lbrd_" name, help },
	METRICS(X)
#undef X
};

static _Atomic int64_t values[METRIC_COUNT];

void metric_add(enum metric metric, int64_t change)
{
	atomic_fetch_add_explicit(&values[metric], change, memory_order_relaxed);
}

void metric_set(enum metric metric, int64_t value)
{
	atomic_store_explicit(&values[metric], value, memory_order_relaxed);
}

int64_t metric_get(enum metric metric)
{
	return atomic_load_explicit(&values[metric], memory_order_relaxed);
}

void metrics_write(struct writer *out)
{
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		const char *name = descriptions[metric].name;
		bool is_counter = strcmp(strrchr(name, '_'), "_total") == 0;

		writer_printf(out, "# HELP %s %s\n", name, descriptions[metric].help);
		writer_printf(out, "# TYPE %s %s\n", name, is_counter ? "counter" : "gauge");
		writer_printf(out, "%s %" PRId64 "\n", name, metric_get(metric));
	}
}
