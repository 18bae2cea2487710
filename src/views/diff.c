#include "views/diff.h"

#include <float.h>

#include "binary/names.h"
#include "match/base_name.h"

/* The chance that two profiles of the same work are called different: for all functions together,
 * and again for the taken branches. */
#define RISK 0.01
/* How much a function's own count varies between repeats, as a standard deviation, and how much the
 * rate of taken branches does. docs/benchmarks.md has the measurements behind the first. */
#define ASSUMED_FUNCTION_VARIATION 0.05
#define ASSUMED_TAKEN_VARIATION 0.01
/* A smaller change in taken branches is of no consequence, however certain. */
#define MIN_TAKEN_CHANGE_PERCENT 1.0
/* Inference errs in ways that noise does not describe. Up to this share of a profile, that is lost
 * in the margins. */
#define MAX_INFERRED_PERCENT 10.0

#define NO_ROW UINT32_MAX

/* Pairing the functions */

/* Between builds, the numbers that tell static functions and clones apart shift, and so do the
 * hashes of Rust and of link-time optimisation. */
static const char *lasting_name(const struct function *function, struct arena *arena)
{
	struct demangle_buffer buffer;
	char *key =
		arena_concat(arena, demangle(function_symbol(function), DEMANGLE_FULL, &buffer));

	if (!key)
		return NULL;
	key[symbol_length_before_bolt(key)] = '\0';
	key[base_name_length(key)] = '\0';
	return key;
}

static const char *key_of(struct diff *diff, const struct function *function)
{
	return diff->is_one_build ? function->name : lasting_name(function, &diff->keys);
}

static int add_rows(struct diff *diff, size_t side)
{
	const struct top *top = &diff->sides[side].top;

	vec_foreach (each, &top->rows) {
		struct diff_row row = { .key = key_of(diff, each->function),
					.binary = each->binary,
					.function = each->function };

		row.percent[side] = percent_of((double)each->rank_value, top->totals[top->measure]);
		if (!row.key || vec_push(&diff->rows, row) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Among the rows of one key, the later profile's hottest comes first and gives the name. */
static int compare_keys(const void *left, const void *right)
{
	const struct diff_row *a = left, *b = right;
	int order = strcmp(a->key, b->key);

	return order ? order : COMPARE(diff_change(b), diff_change(a));
}

static void join_sides(struct diff *diff)
{
	struct diff_row *rows = diff->rows.items;
	size_t count = 0;

	vec_sort(&diff->rows, compare_keys);
	vec_foreach (row, &diff->rows) {
		if (count && strcmp(rows[count - 1].key, row->key) == 0) {
			rows[count - 1].percent[0] += row->percent[0];
			rows[count - 1].percent[1] += row->percent[1];
		} else {
			rows[count++] = *row;
		}
	}
	diff->rows.count = count;
}

static int check_measures(const struct top *before, const struct top *after, struct diag *diag)
{
	if (before->measure != after->measure && (before->is_sampled || after->is_sampled))
		return diag_fail(diag, -EINVAL,
				 "branches cannot be compared with plain samples; if both sides "
				 "have samples, give --samples");
	if (before->measure != after->measure)
		return diag_fail(
			diag, -EINVAL,
			"the %s profile has branches without runs, which do not show bytes; give --sort calls",
			before->lacks_runs ? "first" : "second");
	if (!before->rows.count || !after->rows.count)
		return diag_fail(diag, -ENODATA, "the %s profile has no %s",
				 before->rows.count ? "second" : "first", top_unit(before));
	return 0;
}

static int pair_functions(struct diff *diff, enum measure measure, struct diag *diag)
{
	const struct top *before = &diff->sides[0].top, *after = &diff->sides[1].top;
	int ret;

	for (size_t i = 0; i < 2; i++) {
		ret = top_make(&diff->sides[i].top, diff->sides[i].job, measure, diag);
		if (ret < 0)
			return i ? ret : diag_wrap(diag, ret, "base");
	}
	ret = check_measures(before, after, diag);
	if (ret < 0)
		return ret;
	diff->is_one_build = before->rows.items->binary == after->rows.items->binary;
	diff->measure = after->measure;
	if (add_rows(diff, 0) < 0 || add_rows(diff, 1) < 0)
		return diag_nomem(diag);
	join_sides(diff);
	vec_foreach (row, &diff->rows)
		diff->overlap_percent += MIN(row->percent[0], row->percent[1]);
	return 0;
}

/* The evidence: the recorded traces behind the shares */

/* What one trace adds to the measure of the function at @address. */
struct contribution {
	uint64_t address;
	double count, size;
};

static struct contribution contribution_of(const struct diff *diff, const struct diff_side *side,
					   const struct trace *trace)
{
	bool counts_bytes = side->kind == TRACE_BRANCHES && diff->measure == MEASURE_BYTES;

	if (diff->measure == MEASURE_MISPREDICTS)
		return (struct contribution){ trace->branch, (double)trace->mispreds, 1 };
	return (struct contribution){ trace->from, (double)trace->count,
				      counts_bytes ? trace_run_bytes(trace) : 1 };
}

static int compare_key_with_row(const void *key, const void *row)
{
	return strcmp(key, ((const struct diff_row *)row)->key);
}

/* Sets *out to the row that a contribution at @address goes to, or to NULL. 0 or -ENOMEM. */
static int find_row(struct diff *diff, struct diff_side *side, uint64_t address,
		    struct diff_row **out)
{
	const struct binary *binary = side->source->binary;
	uint32_t index = binary_function_at(binary, address);
	const struct function *function;

	*out = NULL;
	if (index == FUNCTION_NONE)
		return 0;
	function = function_whole(binary, &binary->functions.items[index]);
	if (diff->measure == MEASURE_CALLS && address != function->address)
		return 0;
	if (!side->rows[index]) {
		const char *key = key_of(diff, function);
		const struct diff_row *row;

		if (!key)
			return -ENOMEM;
		row = vec_find(&diff->rows, key, compare_key_with_row);
		side->rows[index] = row ? (uint32_t)(row - diff->rows.items) + 1 : NO_ROW;
	}
	if (side->rows[index] != NO_ROW)
		*out = &diff->rows.items[side->rows[index] - 1];
	return 0;
}

/* Adds @traces to @tallies, which has one for each row and then one for all. */
static int tally_traces(struct diff *diff, struct diff_side *side, const struct trace_list *traces,
			struct tally *tallies)
{
	vec_foreach (trace, traces) {
		struct contribution part = contribution_of(diff, side, trace);
		struct tally *targets[2] = { &tallies[diff->rows.count] };
		struct diff_row *row;

		if (find_row(diff, side, part.address, &row) < 0)
			return -ENOMEM;
		if (!row)
			continue;
		targets[1] = &tallies[row - diff->rows.items];
		for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
			targets[i]->sum += part.count * part.size;
			targets[i]->squares += part.count * part.size * part.size;
		}
	}
	return 0;
}

static double depth_of(enum trace_kind kind)
{
	return kind == TRACE_BRANCHES ? NOISE_STACK_DEPTH : 1;
}

/* The samples and stacks of all series. Those of unequal weight are worth fewer, by Kish's rule. */
static double count_observations(struct diff_side *side)
{
	const struct export_request *request = &side->job->request;
	double total = 0, squares = 0;

	for (size_t i = 0; i < request->source_count; i++) {
		vec_foreach (series, &request->sources[i].series) {
			double weight = weights_of_series(&side->weights, series);

			if (request->sources[i].problem || weight <= 0 ||
			    weights_refusal(&side->weights, series))
				continue;
			total += weight;
			squares += weight * weight * depth_of(series->key.kind) /
				   (double)series->count;
		}
	}
	return total * total / MAX(squares, DBL_MIN);
}

/* Only some traces add to the measure, and long runs add more than short ones. Both make the
 * observations worth fewer. */
static int weigh_evidence(struct diff *diff, size_t index)
{
	struct diff_side *side = &diff->sides[index];
	struct tally *tallies = calloc(diff->rows.count + 1, sizeof(*tallies));
	struct weighted_traces all = { 0 };
	int ret = -ENOMEM;

	side->rows = calloc(side->source->binary->functions.count + 1, sizeof(*side->rows));
	if (!tallies || !side->rows ||
	    weights_sum(&side->weights, side->source, side->kind, SUM_EFFECTIVE, &all) < 0 ||
	    tally_traces(diff, side, &all.traces, tallies) < 0)
		goto out;
	for (size_t i = 0; i < diff->rows.count; i++)
		diff->rows.items[i].tallies[index] = tallies[i];
	side->tally = tallies[diff->rows.count];
	side->observations = count_observations(side);
	if (side->tally.sum > 0)
		side->observations *= side->tally.sum * side->tally.sum / side->tally.squares /
				      (double)trace_list_total(&all.traces);
	ret = 0;
out:
	weighted_traces_free(&all);
	free(tallies);
	return ret;
}

static void add_runs_of_repeat(struct diff_side *side, const struct trace_set *traces)
{
	double runs = 0, bytes = 0;

	vec_foreach (group, traces) {
		if ((*group)->key.kind != TRACE_BRANCHES)
			continue;
		vec_foreach (trace, &(*group)->traces) {
			runs += trace_run_bytes(trace) > 0 ? (double)trace->count : 0;
			bytes += trace_run_bytes(trace) * (double)trace->count;
		}
	}
	if (runs <= 0)
		return;
	repeats_add(&side->run_repeats, runs);
	scatter_add(&side->run_bytes, bytes, runs);
}

int diff_add_repeat(struct diff *diff, size_t index, const struct trace_set *traces)
{
	struct diff_side *side = &diff->sides[index];
	struct tally *tallies = calloc(diff->rows.count + 1, sizeof(*tallies));
	int ret = -ENOMEM;
	double total;

	if (!tallies)
		goto out;
	vec_foreach (group, traces) {
		struct export_series series = { .key = (*group)->key };

		if (series.key.kind == side->kind && !weights_refusal(&side->weights, &series) &&
		    tally_traces(diff, side, &(*group)->traces, tallies) < 0)
			goto out;
	}
	ret = 0;
	add_runs_of_repeat(side, traces);
	total = tallies[diff->rows.count].sum;
	if (total <= 0)
		goto out;
	repeats_add(&side->repeats, total);
	for (size_t i = 0; i < diff->rows.count; i++)
		scatter_add(&diff->rows.items[i].scatters[index], tallies[i].sum, total);
out:
	free(tallies);
	return ret;
}

/* The sides */

/* Chooses the heaviest file, and in it the kind that the measure is taken from. */
static void choose_source(struct diff_side *side, enum measure measure)
{
	const struct export_request *request = &side->job->request;
	const struct summary_entry *heaviest = side->job->entries.items;

	while (!heaviest->is_used)
		heaviest++;
	side->source = request->sources;
	for (size_t i = 0; i < request->source_count; i++)
		if (!request->sources[i].problem &&
		    id_equal(&request->sources[i].id, &heaviest->key.binary))
			side->source = &request->sources[i];
	side->kind = measure == MEASURE_SAMPLES ? TRACE_SAMPLES : TRACE_BRANCHES;
	if (measure == MEASURE_BYTES)
		side->kind = heaviest->key.kind;
}

static int measure_taken(struct diff_side *side)
{
	struct weighted_traces all = { 0 };
	int ret = weights_sum(&side->weights, side->source, TRACE_BRANCHES, SUM_EFFECTIVE, &all);

	if (ret == 0)
		ret = taken_measure(side->source->binary, &all.traces, &side->taken);
	weighted_traces_free(&all);
	return ret;
}

static int make_side(struct diff *diff, size_t index, struct diag *diag)
{
	struct diff_side *side = &diff->sides[index];
	struct export_request request = side->job->request;
	int ret = weights_init(&side->weights, &request.options, request.sources,
			       request.source_count, diag);

	if (ret < 0)
		return ret;
	choose_source(side, diff->measure);
	if (weigh_evidence(diff, index) < 0 || measure_taken(side) < 0)
		return diag_nomem(diag);
	request.sources = side->source;
	request.source_count = 1;
	ret = heatmap_make(&diff->maps[index], &request, 0, diag);
	return ret == -ENOMEM ? ret : 0;
}

static const char *find_doubt(const struct diff *diff)
{
	double before = diff->sides[0].top.inferred_percent;
	double after = diff->sides[1].top.inferred_percent;

	if (diff->measure == MEASURE_CALLS && MAX(before, after) > MAX_INFERRED_PERCENT)
		return "The calls are inferred from plain samples, and their noise is not known.";
	if (diff->measure == MEASURE_BYTES && fabs(after - before) > MAX_INFERRED_PERCENT)
		return "The two mix branches and plain samples in different proportions; "
		       "compare one kind alone.";
	return NULL;
}

int diff_make(struct diff *diff, const struct export_job *before, const struct export_job *after,
	      enum measure measure, struct diag *diag)
{
	int ret;

	diff->sides[0].job = before;
	diff->sides[1].job = after;
	ret = pair_functions(diff, measure, diag);
	if (ret < 0)
		return ret;
	for (size_t i = 0; i < 2; i++) {
		ret = make_side(diff, i, diag);
		if (ret < 0)
			return ret;
	}
	diff->has_maps = diff->maps[0].sets.count && diff->maps[1].sets.count;
	diff->has_taken =
		diff->sides[0].taken.per_thousand > 0 && diff->sides[1].taken.per_thousand > 0;
	diff->doubt = find_doubt(diff);
	return 0;
}

void diff_free(struct diff *diff)
{
	for (size_t i = 0; i < 2; i++) {
		top_free(&diff->sides[i].top);
		free(diff->sides[i].rows);
		heatmap_free(&diff->maps[i]);
	}
	vec_free(&diff->rows);
	arena_free(&diff->keys);
}

/* The verdict */

/* What a unit of @part adds at once, on average, relative to a unit of the @whole. */
static double grain_of(struct tally part, const struct tally *whole)
{
	if (part.sum <= 0 || part.squares <= 0)
		return 1;
	return part.squares / part.sum / (whole->squares / whole->sum);
}

/* The variance that one observation gives a function's @share. It is an upper bound for a stack,
 * which is reached if all of its branches lie in one function. */
static double unit_variance(const struct diff *diff, const struct diff_row *row, double share)
{
	double grain = 0;

	for (size_t i = 0; i < 2; i++) {
		const struct tally *own = &row->tallies[i], *all = &diff->sides[i].tally;
		struct tally rest = { all->sum - own->sum, all->squares - own->squares };

		grain = MAX(grain, (1 - share) * grain_of(*own, all) + share * grain_of(rest, all));
	}
	return share * (1 - share) * grain;
}

/* If a function's own count changes by a small fraction, its share changes by this times that. */
static double scale_of(double share)
{
	return MAX(share * (1 - share), 0);
}

static double variation_of(const struct diff *diff, const struct diff_row *row, size_t index)
{
	const struct diff_side *side = &diff->sides[index];
	double share = row->scatters[index].sum / MAX(side->repeats.total, DBL_MIN), unit;

	if (scale_of(share) <= 0 || side->tally.sum <= 0)
		return 0;
	unit = unit_variance(diff, row, share) * depth_of(side->kind) * side->tally.squares /
	       side->tally.sum;
	return scatter_excess(&row->scatters[index], &side->repeats, unit) /
	       pow(scale_of(share), 2);
}

static double noise_of(const struct diff *diff, const struct diff_row *row)
{
	double low = MIN(row->percent[0], row->percent[1]) / 100;
	double high = MAX(row->percent[0], row->percent[1]) / 100, mean = (low + high) / 2;
	/* If nothing changed, the true share may be any between the two. This is the noisiest. */
	double noisiest = MIN(MAX(low, 0.5), high);
	struct estimate estimates[2];

	for (size_t i = 0; i < 2; i++)
		estimates[i] = (struct estimate){
			.sampling = unit_variance(diff, row, noisiest) /
				    MAX(diff->sides[i].observations, 1),
			.variation = variation_of(diff, row, i),
			.repeats = repeats_effective(&diff->sides[i].repeats),
		};
	return MIN(100, 100 * noise_margin(estimates, scale_of(mean), ASSUMED_FUNCTION_VARIATION,
					   RISK * mean));
}

/* Repeats are not decoded. Their bytes for each run vary as their instructions do. */
static struct estimate estimate_taken(const struct diff_side *side)
{
	const struct repeats *repeats = &side->run_repeats;
	double mean = side->run_bytes.sum / MAX(repeats->total, 1);

	return (struct estimate){
		.sampling = side->taken.variance,
		.variation = scatter_excess(&side->run_bytes, repeats, 0) / MAX(mean * mean, 1),
		.repeats = repeats_effective(repeats),
	};
}

static void judge_taken(struct diff *diff)
{
	const struct diff_side *sides = diff->sides;
	struct estimate estimates[2] = { estimate_taken(&sides[0]), estimate_taken(&sides[1]) };
	double change = 100 * (sides[1].taken.per_thousand / sides[0].taken.per_thousand - 1);

	diff->taken_noise_percent = 100 * noise_margin(estimates, 1, ASSUMED_TAKEN_VARIATION, RISK);
	diff->has_taken_changed =
		fabs(change) > MAX(diff->taken_noise_percent, MIN_TAKEN_CHANGE_PERCENT);
}

static int compare_for_listing(const void *left, const void *right)
{
	const struct diff_row *a = left, *b = right;
	int order = COMPARE(fabs(diff_change(b)), fabs(diff_change(a)));

	if (a->has_changed != b->has_changed)
		return COMPARE(b->has_changed, a->has_changed);
	return order ? order : strcmp(a->key, b->key);
}

void diff_judge(struct diff *diff, double min_change)
{
	vec_foreach (row, &diff->rows) {
		double change = fabs(diff_change(row));

		row->noise = noise_of(diff, row);
		row->has_changed = !diff->doubt && change > row->noise && change >= min_change;
		diff->changed_count += row->has_changed;
	}
	if (diff->has_taken)
		judge_taken(diff);
	vec_sort(&diff->rows, compare_for_listing);
}

void diff_search(struct diff *diff, const char *text)
{
	size_t kept = 0;

	vec_foreach (row, &diff->rows)
		if (title_holds(row->function, text))
			diff->rows.items[kept++] = *row;
	diff->rows.count = kept;
}
