#include "profile/readiness.h"

#include "base/bitmap.h"
#include "profile/fit.h"

enum {
	/* Plain samples this close together mostly speak of the same block. */
	SAMPLE_BUCKET_BYTES = 32,
	/* Fewer distinct traces are no sample of a program, whatever their counts. */
	MIN_TRACES = 16,
	/* A program that has no room for so many needs only one for this much of its code. */
	CODE_BYTES_PER_TRACE = 192,
	FILTER_BITS_PER_TRACE = 32,
};

/* The decay is estimated from few counts, and real programs keep within these bounds. */
#define MIN_DECAY 0.4
#define MAX_DECAY 1.0

/* Beyond this the estimate says only that nearly all is missing. */
#define MAX_TIMES_MORE 1000.0

struct frequencies {
	double unit, total;
	double once, twice;
};

static void count_place(struct frequencies *seen, double count)
{
	seen->total += count;
	seen->once += count > 0 && count < 2 * seen->unit;
	seen->twice += count >= 2 * seen->unit && count < 3 * seen->unit;
}

/* How many distinct traces it takes to be a sample of @binary. */
static size_t traces_needed(const struct binary *binary)
{
	size_t bytes = 0;

	if (!binary)
		return MIN_TRACES;
	vec_foreach (function, &binary->functions) {
		bytes += function_is_plt(function) ? 0 : function->size;
		if (bytes >= (size_t)MIN_TRACES * CODE_BYTES_PER_TRACE)
			break;
	}
	return MIN(bytes / CODE_BYTES_PER_TRACE, MIN_TRACES);
}

static double smallest_count(const struct trace_list *traces)
{
	uint64_t smallest = COUNT_MAX;

	vec_foreach (trace, traces)
		if (trace->count)
			smallest = MIN(smallest, trace->count);
	return (double)smallest;
}

static struct frequencies count_places(enum trace_kind kind, const struct trace_list *traces,
				       double unit)
{
	struct frequencies seen = { .unit = unit };
	uint64_t bucket = 0;
	double count = 0;

	vec_foreach (trace, traces) {
		if (kind == TRACE_BRANCHES || trace->from / SAMPLE_BUCKET_BYTES != bucket) {
			count_place(&seen, count);
			count = 0;
		}
		bucket = trace->from / SAMPLE_BUCKET_BYTES;
		count += (double)trace->count;
	}
	count_place(&seen, count);
	return seen;
}

/* Sums the counts of the runs that end at a branch which no trace starts with. A bit for each
 * address modulo the filter's size errs rarely, and only towards "seen". */
static int count_loose_ends(const struct trace_list *traces, double *out)
{
	size_t bits = 64;
	uint64_t *filter;

	while (bits < traces->count * FILTER_BITS_PER_TRACE)
		bits *= 2;
	filter = bitmap_new(bits);
	if (!filter)
		return -ENOMEM;
	vec_foreach (trace, traces)
		bitmap_add(filter, trace->branch & (bits - 1));
	vec_foreach (trace, traces)
		if (trace_is_address(trace->to) && !bitmap_has(filter, trace->to & (bits - 1)))
			*out += (double)trace->count;
	free(filter);
	return 0;
}

int readiness_measure(const struct binary *binary, enum trace_kind kind,
		      const struct trace_list *traces, struct coverage *out)
{
	size_t needed = traces_needed(binary);
	/* A tiny program may have no rare code, so that its smallest count grows with the others.
	 */
	double unit = needed < MIN_TRACES ? 1 : smallest_count(traces);
	struct frequencies seen = count_places(kind, traces, unit);
	double loose = 0, unseen;

	if (kind == TRACE_BRANCHES && count_loose_ends(traces, &loose) < 0)
		return -ENOMEM;
	unseen = MAX(seen.once * seen.unit, loose) / MAX(seen.total, 1);
	if (traces->count < needed)
		unseen = MAX(unseen, 1 / ((double)traces->count + 1));
	*out = (struct coverage){
		.kind = kind,
		.observations = seen.total / seen.unit,
		.unseen = unseen,
		.decay = MIN(MAX(2 * seen.twice / MAX(seen.once, 1), MIN_DECAY), MAX_DECAY),
	};
	return 0;
}

struct readiness readiness_judge(const struct coverage_list *parts, double density)
{
	double observations[2] = { 0 }, weights[2] = { 0 }, unseen = 0, decay = 0, times = 1;
	struct readiness readiness = { .density = density };

	vec_foreach (part, parts) {
		observations[part->kind] += part->observations;
		weights[part->kind] += part->weight;
	}
	/* What one build has not shown, the others of its kind may have. */
	vec_foreach (part, parts) {
		double own = part->observations / MAX(observations[part->kind], 1);
		double missed = part->weight * part->unseen * pow(own, part->decay);

		unseen += missed;
		decay += missed * part->decay;
	}
	readiness.unseen_percent =
		MIN(percent_of(unseen, weights[TRACE_BRANCHES] + weights[TRACE_SAMPLES]), 100);
	if (readiness.unseen_percent > UNSEEN_ADVISED_PERCENT)
		times = pow(readiness.unseen_percent / UNSEEN_ADVISED_PERCENT, unseen / decay);
	readiness.needs_density = weights[TRACE_BRANCHES] > weights[TRACE_SAMPLES];
	if (readiness.needs_density && density > 0)
		times = MAX(times, DENSITY_ADVISED / density);
	/* Rounded up to the tenth that is shown. */
	readiness.times_more = MIN(ceil(10 * times) / 10, MAX_TIMES_MORE);
	readiness.is_ready = times <= 1 && density > 0;
	return readiness;
}
