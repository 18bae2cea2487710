/* diff_output.c - a comparison in words and figures, and as text and JSON. */
#include "views/diff.h"

#include "base/json.h"
#include "binary/names.h"
#include "views/terminal.h"

#define NAME_COLUMN 35

/* Higher shares are left out, since they grow with the length of a recording. */
#define MAX_WORKING_SET_PERCENT 99
#define MIN_WORKING_SET_PERCENT 90

static struct figure PRINTF_LIKE(1, 2) figure_of(const char *format, ...)
{
	struct figure figure;
	va_list args;

	va_start(args, format);
	vsnprintf(figure.text, sizeof(figure.text), format, args);
	va_end(args);
	return figure;
}

static double change_percent(double before, double after)
{
	return percent_of(after - before, before);
}

static double taken_change_percent(const struct diff *diff)
{
	return change_percent(diff->sides[0].taken.per_thousand, diff->sides[1].taken.per_thousand);
}

static bool is_compared(size_t share)
{
	return heatmap_shares[share] >= MIN_WORKING_SET_PERCENT &&
	       heatmap_shares[share] <= MAX_WORKING_SET_PERCENT;
}

static void add_working_set(struct diff_figures *figures, const struct diff *diff, size_t set,
			    size_t share)
{
	struct diff_figure *figure = &figures->items[figures->count++];
	uint64_t units[2];

	snprintf(figure->name, sizeof(figure->name), "%s that hold %g%%",
		 diff->maps[0].sets.items[set].name, heatmap_shares[share]);
	for (size_t i = 0; i < 2; i++) {
		units[i] = diff->maps[i].sets.items[set].units[share];
		figure->cells.shares[i] = figure_of("%" PRIu64, units[i]);
	}
	figure->cells.change =
		figure_of("%+.1f%%", change_percent((double)units[0], (double)units[1]));
}

struct diff_figures diff_figures(const struct diff *diff)
{
	struct diff_figures figures = { 0 };

	if (diff->has_taken)
		figures.items[figures.count++] = (struct diff_figure){
			.name = "taken branches in 1,000 instructions",
			.cells.shares = { figure_of("%.1f", diff->sides[0].taken.per_thousand),
					  figure_of("%.1f", diff->sides[1].taken.per_thousand) },
			.cells.change = figure_of("%+.1f%%", taken_change_percent(diff)),
			.cells.noise = figure_of("%.1f%%", diff->taken_noise_percent),
			.has_changed = diff->has_taken_changed,
		};
	for (size_t set = 0; diff->has_maps && set < diff->maps[0].sets.count; set++)
		for (size_t share = 0; share < HEATMAP_SHARES; share++)
			if (is_compared(share) && figures.count < DIFF_MAX_FIGURES)
				add_working_set(&figures, diff, set, share);
	return figures;
}

static struct figure share_or_dash(double percent)
{
	if (percent < 0.005)
		return percent > 0 ? (struct figure){ "<0.01%" } : (struct figure){ "-" };
	return figure_of("%.2f%%", percent);
}

struct diff_cells diff_cells(const struct diff *diff, const struct diff_row *row)
{
	return (struct diff_cells){
		.change = figure_of("%+.2f", diff_change(row)),
		.noise = diff->doubt ? (struct figure){ "?" } : figure_of("%.2f", row->noise),
		.shares = { share_or_dash(row->percent[0]), share_or_dash(row->percent[1]) },
	};
}

int diff_titles(const struct diff *diff, size_t count, size_t columns, struct titles *titles)
{
	for (size_t i = 0; i < count; i++)
		if (titles_add(titles, diff->rows.items[i].function) < 0)
			return -ENOMEM;
	return titles_finish(titles, columns);
}

static void describe_finding(const struct diff *diff, struct diff_verdict *verdict)
{
	size_t count = diff->changed_count;
	char functions[64] = "";

	if (count)
		snprintf(functions, sizeof(functions), "%s share%s of %zu function%s",
			 diff->has_taken_changed ? " and the" : "The", plural(count), count,
			 plural(count));
	if (diff_is_different(diff)) {
		verdict->word = "Different";
		snprintf(verdict->finding, sizeof(verdict->finding),
			 "%s%s changed by more than noise explains.",
			 diff->has_taken_changed ? "The rate of taken branches" : "", functions);
		return;
	}
	verdict->word = diff->doubt ? "Not judged" : "No difference";
	snprintf(verdict->finding, sizeof(verdict->finding), "%s",
		 diff->doubt ? diff->doubt : "No change of note is larger than its noise.");
}

static size_t repeats_of(const struct diff_side *side)
{
	return MAX((size_t)side->repeats.count, 1);
}

struct diff_verdict diff_verdict(const struct diff *diff)
{
	const struct diff_side *sides = diff->sides;
	struct diff_verdict verdict = { 0 };
	char variation[96] = "an assumed variation between recordings";

	describe_finding(diff, &verdict);
	if (repeats_of(&sides[0]) + repeats_of(&sides[1]) > 2)
		snprintf(variation, sizeof(variation),
			 "the variation between repeats (%zu before, %zu after)",
			 repeats_of(&sides[0]), repeats_of(&sides[1]));
	if (diff->doubt)
		snprintf(verdict.basis, sizeof(verdict.basis), "Shares are of %s.",
			 top_unit(&sides[1].top));
	else
		snprintf(
			verdict.basis, sizeof(verdict.basis),
			"Shares are of %s. The noise is that of %s and %s independent samples, and of %s.",
			top_unit(&sides[1].top), figure_count(sides[0].observations).text,
			figure_count(sides[1].observations).text, variation);
	return verdict;
}

struct diff_headings diff_headings(const struct diff *diff)
{
	struct diff_headings headings;

	for (size_t i = 0; i < 2; i++)
		snprintf(headings.texts[i], sizeof(headings.texts[i]), "%s: %.255s, by %s",
			 i ? "After" : "Before", diff->sides[i].source->name,
			 heatmap_unit(&diff->maps[i]));
	return headings;
}

/* Text */

static void write_heading(const struct options *options, const char *subject, struct writer *out)
{
	terminal_ink(options, INK_BOLD, out);
	writer_text(out, " CHANGE     NOISE  BEFORE   AFTER  ");
	terminal_end_line(options, 0, subject, out);
}

/* A star marks a change that is more than noise. */
static void write_cells(const struct options *options, const struct diff_cells *cells,
			bool has_changed, struct writer *out)
{
	if (has_changed)
		terminal_ink(options, *cells->change.text == '+' ? INK_MORE : INK_LESS, out);
	writer_printf(out, "%7s %c", cells->change.text, has_changed ? '*' : ' ');
	terminal_ink(options, INK_PLAIN, out);
	writer_printf(out, "%8s%8s%8s  ", cells->noise.text, cells->shares[0].text,
		      cells->shares[1].text);
}

static int write_functions(const struct diff *diff, const struct options *options,
			   struct writer *out)
{
	size_t count = MIN(diff->rows.count, options->limit);
	struct titles titles = { 0 };
	int ret = diff_titles(diff, count, terminal_room(options, NAME_COLUMN), &titles);

	if (ret < 0)
		goto out;
	if (count)
		write_heading(options, "FUNCTION", out);
	else
		writer_text(out, "No function with such a name ran.\n");
	for (size_t i = 0; i < count; i++) {
		const struct diff_row *row = &diff->rows.items[i];
		struct diff_cells cells = diff_cells(diff, row);

		write_cells(options, &cells, row->has_changed, out);
		writer_printf(out, "%s\n", titles.items[i].text);
	}
	writer_text(out, "\n");
out:
	titles_free(&titles);
	return ret;
}

static void write_layout(const struct diff *diff, const struct options *options, struct writer *out)
{
	struct diff_figures figures = diff_figures(diff);

	if (!figures.count)
		return;
	write_heading(options, "LAYOUT", out);
	for (size_t i = 0; i < figures.count; i++) {
		write_cells(options, &figures.items[i].cells, figures.items[i].has_changed, out);
		writer_printf(out, "%s\n", figures.items[i].name);
	}
	writer_text(out, "\n");
}

static int write_maps(const struct diff *diff, const struct options *options, struct writer *out)
{
	struct diff_headings headings = diff_headings(diff);
	const char *titles[] = { headings.texts[0], headings.texts[1] };

	if (!options->with_heatmaps || !diff->has_maps)
		return 0;
	return heatmap_write_text_pair(diff->maps, titles, options, out);
}

static int write_text(const struct diff *diff, const struct options *options, struct writer *out)
{
	struct diff_verdict verdict = diff_verdict(diff);

	if (write_functions(diff, options, out) < 0)
		return -ENOMEM;
	write_layout(diff, options, out);
	if (write_maps(diff, options, out) < 0)
		return -ENOMEM;
	writer_printf(out, "%s\n%s. %s\n", verdict.basis, verdict.word, verdict.finding);
	return 0;
}

/* JSON */

static json_t *describe_row(const struct diff *diff, const struct diff_row *row)
{
	struct demangle_buffer name;

	return json_pack("{ss so sf sf sf so sb}", "name",
			 function_title(row->function, DEMANGLE_FULL, &name), "symbol",
			 json_printable(row->function->name), "before_percent", row->percent[0],
			 "after_percent", row->percent[1], "change", diff_change(row), "noise",
			 diff->doubt ? json_null() : json_real(row->noise), "has_changed",
			 row->has_changed);
}

static json_t *describe_side(const struct diff_side *side)
{
	return json_pack("{ss sf so sf}", "id", side->source->id.text, "observations",
			 side->observations, "repeats", json_count(repeats_of(side)),
			 "inferred_percent", side->top.inferred_percent);
}

static json_t *describe_taken(const struct diff *diff)
{
	if (!diff->has_taken)
		return json_null();
	return json_pack("{sf sf sf sf sb}", "before", diff->sides[0].taken.per_thousand, "after",
			 diff->sides[1].taken.per_thousand, "change_percent",
			 taken_change_percent(diff), "noise_percent", diff->taken_noise_percent,
			 "has_changed", diff->has_taken_changed);
}

static json_t *describe_working_sets(const struct diff *diff)
{
	json_t *array = json_array();

	for (size_t set = 0; diff->has_maps && set < diff->maps[0].sets.count; set++) {
		const struct working_set *before = &diff->maps[0].sets.items[set];
		const struct working_set *after = &diff->maps[1].sets.items[set];

		for (size_t i = 0; i < HEATMAP_SHARES; i++)
			if (is_compared(i))
				array = json_appended(
					array, json_pack("{so sf so so}", "unit_bytes",
							 json_count(before->unit_bytes), "percent",
							 heatmap_shares[i], "before",
							 json_count(before->units[i]), "after",
							 json_count(after->units[i])));
	}
	return array;
}

int diff_write(const struct diff *diff, const struct options *options, struct writer *out,
	       struct diag *diag)
{
	bool is_different = diff_is_different(diff);
	json_t *array;

	if (options->format == VIEW_TEXT)
		return write_text(diff, options, out) < 0 ? diag_nomem(diag) : 0;
	array = json_array();
	for (size_t i = 0; i < MIN(diff->rows.count, options->limit); i++)
		array = json_appended(array, describe_row(diff, &diff->rows.items[i]));
	return json_write(
		json_pack("{so so ss sf so so so so so}", "is_different",
			  diff->doubt && !is_different ? json_null() : json_boolean(is_different),
			  "changed_functions", json_count(diff->changed_count), "measure",
			  measure_names[diff->measure], "overlap_percent", diff->overlap_percent,
			  "before", describe_side(&diff->sides[0]), "after",
			  describe_side(&diff->sides[1]), "taken_branches", describe_taken(diff),
			  "working_set", describe_working_sets(diff), "functions", array),
		out, diag);
}
