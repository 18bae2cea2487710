#include "views/diff.h"

#include "base/json.h"
#include "binary/names.h"
#include "match/names.h"
#include "views/terminal.h"

#define NAME_COLUMN 25

/* Between builds, the numbers that tell static functions and clones apart shift, and so do the
 * hashes of Rust and of link-time optimisation. */
static const char *lasting_name(const struct function *function, struct arena *arena)
{
	struct demangle_buffer buffer;
	char *key = arena_concat(arena, demangle(names_of(function), DEMANGLE_FULL, &buffer));

	if (!key)
		return NULL;
	key[symbol_length_before_bolt(key)] = '\0';
	key[names_base_length(key)] = '\0';
	return key;
}

static int add_side(struct diff *diff, const struct top *top, size_t side, bool is_one_build)
{
	vec_foreach (each, &top->rows) {
		struct diff_row row = {
			.key = is_one_build ? each->function->name
					    : lasting_name(each->function, &diff->keys),
			.function = each->function,
		};

		row.percent[side] = percent_of((double)each->rank_value, top->totals[top->measure]);
		if (!row.key || vec_push(&diff->rows, row) < 0)
			return -ENOMEM;
	}
	return 0;
}

static double change_of(const struct diff_row *row)
{
	return row->percent[1] - row->percent[0];
}

/* Among the rows of one key, the later profile's hottest comes first and gives the name. */
static int compare_keys(const void *left, const void *right)
{
	const struct diff_row *a = left, *b = right;
	int order = strcmp(a->key, b->key);

	return order ? order : COMPARE(change_of(b), change_of(a));
}

static int compare_largest_first(const void *left, const void *right)
{
	const struct diff_row *a = left, *b = right;
	int order = COMPARE(fabs(change_of(b)), fabs(change_of(a)));

	return order ? order : strcmp(a->key, b->key);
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

int diff_make(struct diff *diff, const struct top *before, const struct top *after,
	      struct diag *diag)
{
	bool is_one_build;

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
	is_one_build = before->rows.items->binary == after->rows.items->binary;
	diff->measure = after->measure;
	if (add_side(diff, before, 0, is_one_build) < 0 ||
	    add_side(diff, after, 1, is_one_build) < 0)
		return diag_nomem(diag);
	join_sides(diff);
	vec_foreach (row, &diff->rows)
		diff->overlap_percent += MIN(row->percent[0], row->percent[1]);
	vec_sort(&diff->rows, compare_largest_first);
	return 0;
}

void diff_free(struct diff *diff)
{
	vec_free(&diff->rows);
	arena_free(&diff->keys);
}

static struct figure share_or_dash(double percent)
{
	struct figure figure;

	if (percent < 0.005)
		return percent > 0 ? (struct figure){ "<0.01%" } : (struct figure){ "-" };
	snprintf(figure.text, sizeof(figure.text), "%.2f%%", percent);
	return figure;
}

static void write_text(const struct diff *diff, const struct options *options, struct writer *out)
{
	struct demangle_buffer name;

	terminal_ink(options, INK_BOLD, out);
	terminal_end_line(options, 0, " CHANGE  BEFORE   AFTER  FUNCTION", out);
	for (size_t i = 0; i < MIN(diff->rows.count, options->limit); i++) {
		const struct diff_row *row = &diff->rows.items[i];
		double change = change_of(row);

		terminal_ink(options, change > 0 ? INK_MORE : INK_LESS, out);
		writer_printf(out, "%+7.2f", change);
		terminal_ink(options, INK_PLAIN, out);
		writer_printf(out, "%8s%8s  ", share_or_dash(row->percent[0]).text,
			      share_or_dash(row->percent[1]).text);
		terminal_end_line(options, NAME_COLUMN,
				  function_title(row->function, DEMANGLE_FULL, &name), out);
	}
	writer_printf(out, "\nThe profiles overlap by %.1f%% of their %s.\n", diff->overlap_percent,
		      measure_names[diff->measure]);
}

static json_t *describe_row(const struct diff_row *row)
{
	struct demangle_buffer name;

	return json_pack("{ss so sf sf sf}", "name",
			 function_title(row->function, DEMANGLE_FULL, &name), "symbol",
			 json_printable(row->function->name), "before_percent", row->percent[0],
			 "after_percent", row->percent[1], "change", change_of(row));
}

int diff_write(const struct diff *diff, const struct options *options, struct writer *out,
	       struct diag *diag)
{
	json_t *array;

	if (options->format == VIEW_TEXT) {
		write_text(diff, options, out);
		return 0;
	}
	array = json_array();
	for (size_t i = 0; i < MIN(diff->rows.count, options->limit); i++)
		array = json_appended(array, describe_row(&diff->rows.items[i]));
	return json_write(json_pack("{ss sf so}", "measure", measure_names[diff->measure],
				    "overlap_percent", diff->overlap_percent, "functions", array),
			  out, diag);
}
