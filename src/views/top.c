#include "views/top.h"

#include "base/json.h"
#include "binary/bat.h"
#include "binary/names.h"
#include "views/terminal.h"

#define NUMBER_COLUMNS 8

static bool is_call_at(const struct binary *binary, const struct function *function,
		       uint32_t offset)
{
	return offset < function->size &&
	       insn_is_call(function_decode(binary, function, offset).kind);
}

/* Tells a recursive call from a loop that begins with the function. */
static bool calls_from(const struct profile *profile, const struct place *place)
{
	const struct profile_function *entry = &profile->functions.items[place->function];
	const struct binary *binary = entry->binary;
	const struct bat *bat = binary->bat;
	const struct bat_map *map = bat_map_of(bat, profile_function_index(entry));

	if (!profile->is_translated || !bat || !map)
		return is_call_at(binary, entry->function, place->offset);
	for (; map; map = bat_next_fragment(bat, map)) {
		const struct bat_entry *entries = bat_entries(bat, map);

		for (uint32_t i = 0; map->function != FUNCTION_NONE && i < map->entry_count; i++)
			if (entries[i].input_offset == place->offset &&
			    is_call_at(binary, &binary->functions.items[map->function],
				       entries[i].output_offset))
				return true;
	}
	return false;
}

/* @rows are those of the profile's functions. */
static bool is_call(const struct profile *profile, const struct top_row *rows,
		    const struct edge *edge)
{
	uint32_t from = edge->from.function, to = edge->to.function;

	if (to == PLACE_EXTERNAL || edge->to.offset ||
	    rows[to].function != profile->functions.items[to].function)
		return false;
	return from == PLACE_EXTERNAL || rows[from].function != rows[to].function ||
	       calls_from(profile, &edge->from);
}

static void add(struct top_row *row, enum measure measure, uint64_t value)
{
	row->values[measure] = count_add(row->values[measure], value);
}

static void count_edges(const struct profile *profile, struct top_row *rows)
{
	vec_foreach (edge, &profile->edges) {
		if (profile->kind == TRACE_SAMPLES)
			add(&rows[edge->from.function], MEASURE_SAMPLES, edge->count);
		else if (edge->from.function != PLACE_EXTERNAL)
			add(&rows[edge->from.function], MEASURE_MISPREDICTS, edge->mispreds);
		if (is_call(profile, rows, edge))
			add(&rows[edge->to.function], MEASURE_CALLS, edge->count);
	}
}

/* Sums the rows of each function's parts into the first. @order is scratch space for all rows. */
static int merge_parts(struct top_row *rows, size_t count, struct sort_pair *order)
{
	for (size_t i = 0; i < count; i++)
		order[i] = (struct sort_pair){ (uintptr_t)rows[i].function, i };
	if (sort_pairs(order, count) < 0)
		return -ENOMEM;
	for (size_t i = 1, first = 0; i < count; i++) {
		struct top_row *part = &rows[order[i].value];

		if (order[i].key != order[first].key) {
			first = i;
			continue;
		}
		for (enum measure each = 0; each < MEASURE_COUNT; each++)
			add(&rows[order[first].value], each, part->values[each]);
		memset(part->values, 0, sizeof(part->values));
	}
	return 0;
}

/* Equal ones stay in the order of their names. */
static int rank_rows(struct top *top, struct top_row *rows, size_t count, struct sort_pair *order)
{
	size_t ranked = 0;

	for (size_t i = 0; i < count; i++) {
		for (enum measure each = 0; each < MEASURE_COUNT; each++)
			top->totals[each] += (double)rows[i].values[each];
		rows[i].rank_value = rows[i].values[top->measure];
		if (rows[i].rank_value)
			order[ranked++] = (struct sort_pair){ ~rows[i].rank_value, i };
	}
	if (sort_pairs(order, ranked) < 0 || vec_reserve(&top->rows, ranked) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < ranked; i++)
		top->rows.items[top->rows.count++] = rows[order[i].value];
	return 0;
}

static void start_rows(const struct profile *profile, struct top_row *rows)
{
	vec_foreach (entry, &profile->functions)
		*rows++ = (struct top_row){
			.binary = entry->binary,
			.function = function_whole(entry->binary, entry->function),
			.values[MEASURE_BYTES] = count_floor(entry->executed_bytes),
		};
}

static int rank_job(struct top *top, const struct export_job *job)
{
	size_t edged = job->profile.functions.count, count = edged + job->samples.functions.count;
	struct top_row *rows = calloc(count + 1, sizeof(*rows));
	struct sort_pair *order = calloc(count + 1, sizeof(*order));
	int ret = -ENOMEM;

	if (!rows || !order)
		goto out;
	start_rows(&job->profile, rows);
	count_edges(&job->profile, rows);
	start_rows(&job->samples, rows + edged);
	count_edges(&job->samples, rows + edged);
	if (merge_parts(rows, count, order) < 0)
		goto out;
	ret = rank_rows(top, rows, count, order);
out:
	free(order);
	free(rows);
	return ret;
}

int top_make(struct top *top, const struct export_job *job, enum measure measure, struct diag *diag)
{
	top->is_sampled = export_is_sampled(job);
	top->is_scaled = job->is_scaled;
	top->inferred_percent = job->inferred_percent;
	top->measure = top->is_sampled && measure == MEASURE_BYTES ? MEASURE_SAMPLES : measure;
	if (!top_has(top, top->measure))
		return diag_fail(diag, -EINVAL, "plain samples do not show %s",
				 measure_names[measure]);
	top->lacks_runs =
		top->measure == MEASURE_BYTES && job->fit.runs <= 0 && job->inferred_percent <= 0;
	if (top->lacks_runs)
		top->measure = MEASURE_CALLS;
	return rank_job(top, job) < 0 ? diag_nomem(diag) : 0;
}

void top_free(struct top *top)
{
	vec_free(&top->rows);
}

void top_search(struct top *top, const char *text)
{
	size_t kept = 0;

	top->is_searched = text;
	vec_foreach (row, &top->rows)
		if (title_holds(row->function, text))
			top->rows.items[kept++] = *row;
	top->rows.count = kept;
}

int top_titles(const struct top *top, size_t count, size_t columns, struct titles *titles)
{
	for (size_t i = 0; i < count; i++)
		if (titles_add(titles, top->rows.items[i].function) < 0)
			return -ENOMEM;
	return titles_finish(titles, columns);
}

uint64_t top_row_size(const struct top_row *row)
{
	return routine_bytes(row->binary, function_index(row->binary, row->function));
}

const char *top_unit(const struct top *top)
{
	return top->measure == MEASURE_BYTES ? "bytes executed" : measure_names[top->measure];
}

static int write_text(const struct top *top, const struct options *options, struct writer *out)
{
	double total = top->totals[top->measure], reached = 0;
	const char *columns = !top->is_sampled		  ? "   BYTES   CALLS MISPRED"
			      : top->inferred_percent > 0 ? "  ~CALLS SAMPLES"
							  : " SAMPLES";
	size_t room = terminal_room(options, (size_t)NUMBER_COLUMNS * 3 + strlen(columns));
	size_t count = MIN(top->rows.count, options->limit);
	struct titles titles = { 0 };

	if (top_titles(top, count, room, &titles) < 0) {
		titles_free(&titles);
		return -ENOMEM;
	}
	terminal_ink(options, INK_BOLD, out);
	writer_printf(out, " SHARE   CUMUL%s    SIZE  ", columns);
	terminal_end_line(options, 0, "FUNCTION", out);
	for (size_t i = 0; i < count; i++) {
		const struct top_row *row = &top->rows.items[i];

		reached += (double)row->rank_value;
		terminal_ink(options, heat_grade(row->rank_value, top->rows.items->rank_value),
			     out);
		writer_printf(out, "%6s", figure_share((double)row->rank_value, total).text);
		terminal_ink(options, INK_PLAIN, out);
		writer_printf(out, "%8s", figure_share(reached, total).text);
		for (enum measure each = 0; each < MEASURE_COUNT; each++)
			if (top_has(top, each))
				writer_printf(out, "%8s",
					      figure_count((double)row->values[each]).text);
		writer_printf(out, "%8s  ", figure_count((double)top_row_size(row)).text);
		writer_printf(out, "%s\n", titles.items[i].text);
	}
	titles_free(&titles);
	if (!top->rows.count && top->is_searched)
		writer_printf(out, "\nNo function with such a name has any %s.\n", top_unit(top));
	else if (!top->rows.count)
		writer_printf(out, "\nNo %s were recorded.\n", top_unit(top));
	else if (top->lacks_runs)
		writer_text(out, "\nRanked by calls: branches without runs do not show bytes.\n");
	else if (top->inferred_percent > 0 && top->is_sampled)
		writer_text(out,
			    "\n~ Inferred from the samples, and only relative to each other.\n");
	else if (top->inferred_percent > 0)
		writer_printf(out, "\n%s of these counts are inferred from plain samples.\n",
			      figure_share(top->inferred_percent, 100).text);
	if (top->is_scaled && top->rows.count)
		writer_printf(out, "\nNote: %s.\n", FIGURE_SCALED_NOTE);
	return 0;
}

static json_t *describe_row(const struct top *top, const struct top_row *row)
{
	struct demangle_buffer name;
	json_t *object = json_pack(
		"{ss so so so sf}", "name", function_title(row->function, DEMANGLE_FULL, &name),
		"symbol", json_printable(row->function->name), "address",
		json_address(row->function->address), "size", json_count(top_row_size(row)),
		"percent", percent_of((double)row->rank_value, top->totals[top->measure]));

	for (enum measure each = 0; each < MEASURE_COUNT; each++)
		if (top_has(top, each))
			object = json_with(object, measure_names[each],
					   json_count(row->values[each]));
	if (top->inferred_percent > 0)
		object = json_with(object, "is_inferred", json_true());
	if (top->is_scaled)
		object = json_with(object, "is_scaled", json_true());
	return object;
}

int top_write(const struct top *top, const struct options *options, struct writer *out,
	      struct diag *diag)
{
	json_t *array;

	if (options->format == VIEW_TEXT)
		return write_text(top, options, out) < 0 ? diag_nomem(diag) : 0;
	array = json_array();
	for (size_t i = 0; i < MIN(top->rows.count, options->limit); i++)
		array = json_appended(array, describe_row(top, &top->rows.items[i]));
	return json_write(array, out, diag);
}
