#include "perf/period.h"

#include "trace/event_name.h"

#define NS_PER_S 1e9
#define NOMINAL_GHZ 3.0
#define SLOWEST_GHZ 0.4

/* How often the event happens in a nanosecond on a typical server; 0 if that cannot be said. */
static double nominal_rate(const char *name)
{
	if (event_name_is_cycles(name))
		return NOMINAL_GHZ;
	if (strcasestr(name, "mis"))
		return 0;
	if (strcasestr(name, "taken") || strcasestr(name, "tkn") || strcasestr(name, "brs"))
		return NOMINAL_GHZ / 8;
	if (strcasestr(name, "branch") || strcasestr(name, "br_"))
		return NOMINAL_GHZ / 4;
	return strcasestr(name, "inst") ? NOMINAL_GHZ * 1.25 : 0;
}

static double cpu_ns(const struct sampled_event *event, double samples, double periods)
{
	double rate = nominal_rate(event->name), ns;

	if (periods > 0 && event_name_is_clock(event->name))
		return periods;
	if (!event->frequency_hz)
		return rate > 0 ? periods / rate : 0;
	ns = samples * NS_PER_S / (double)event->frequency_hz;
	/* The kernel starts each task with a tiny period, so a short one has too many samples. */
	return periods > 0 && event_name_is_cycles(event->name) ? MIN(ns, periods / SLOWEST_GHZ)
								: ns;
}

uint64_t period_cpu_ns(const struct sampled_event *event, uint64_t samples, uint64_t periods)
{
	double ns = cpu_ns(event, (double)samples,
			   (double)(periods ? periods : count_multiply(samples, event->period)));

	return count_round(ns);
}

/* The samples of other events are never summed with these. */
static bool is_blended(const struct sampled_event *event)
{
	return event->has_stacks || event_name_is_time(event->name);
}

static double *longest_of(struct period_overlap *overlap, const char *event)
{
	size_t length = event_name_core_length(event);

	for (size_t i = 0; length && i < PERIOD_MAX_CORE_TYPES; i++) {
		if (!overlap->cores[i].event)
			overlap->cores[i].event = event;
		if (strncmp(overlap->cores[i].event, event, length + 1) == 0)
			return &overlap->cores[i].longest_ns;
	}
	return &overlap->longest_ns;
}

void period_overlap_add(struct period_overlap *overlap, const struct sampled_event *event,
			uint64_t ns)
{
	double *longest;

	if (!is_blended(event))
		return;
	longest = longest_of(overlap, event->name);
	*longest = MAX(*longest, (double)ns);
	overlap->sum_ns += (double)ns;
}

uint64_t period_overlap_share(const struct period_overlap *overlap,
			      const struct sampled_event *event, uint64_t ns)
{
	double passed_ns = 0;

	for (size_t i = 0; i < PERIOD_MAX_CORE_TYPES; i++)
		passed_ns += overlap->cores[i].longest_ns;
	passed_ns = MAX(passed_ns, overlap->longest_ns);
	if (!is_blended(event) || passed_ns >= overlap->sum_ns)
		return ns;
	return (uint64_t)((double)ns * passed_ns / overlap->sum_ns + 0.5);
}
