#include "formats/address_counts.h"

#include "export/onto.h"
#include "formats/bat_counts.h"

int address_counts_check(struct export_job *job, struct diag *diag)
{
	return onto_check_original(NULL, job->request.sources, diag);
}

/* *@last is the section that was found before, which is nearly always the one again. */
static bool is_own_code(const struct image *image, uint64_t address, const struct section **last)
{
	const struct section *section = *last;

	if (section && address - section->address < section->size)
		return true;
	section = image_section_at(image, address);
	if (!section || !section_is_code(section) || starts_with(section->name, ".plt") ||
	    strcmp(section->name, ".iplt") == 0)
		return false;
	*last = section;
	return true;
}

static bool starts_function(const struct binary *binary, uint64_t address)
{
	uint32_t index = binary_function_at(binary, address);

	return index != FUNCTION_NONE && binary->functions.items[index].address == address;
}

static int add(struct trace_list *list, uint64_t from, uint64_t to, uint64_t count)
{
	return vec_push(list, (struct trace){ .from = from, .to = to, .count = count });
}

static int add_trace(struct address_counts *counts, enum trace_kind kind, const struct trace *trace,
		     const struct section **last)
{
	const struct image *image = counts->binary->image;

	if (!trace->count || !is_own_code(image, trace->from, last))
		return 0;
	if (kind == TRACE_SAMPLES)
		return add(&counts->samples, trace->from, trace->from, trace->count);
	if (trace->from <= trace->to && is_own_code(image, trace->to, last) &&
	    add(&counts->runs, trace->from, trace->to, trace->count) < 0)
		return -ENOMEM;
	if (trace->branch >= TRACE_EXTERNAL_RETURN ||
	    (counts->is_for_lines && !starts_function(counts->binary, trace->from)))
		return 0;
	return add(&counts->branches,
		   is_own_code(image, trace->branch, last) ? trace->branch : TRACE_UNKNOWN,
		   trace->from, trace->count);
}

static int finish(struct address_counts *counts)
{
	if ((!counts->is_for_lines && trace_list_normalize(&counts->runs) < 0) ||
	    trace_list_normalize(&counts->branches) < 0 ||
	    trace_list_normalize(&counts->samples) < 0)
		return -ENOMEM;
	return executions_make(&counts->executions,
			       counts->runs.count ? &counts->runs : &counts->samples);
}

static int split_traces(struct address_counts *counts, enum trace_kind kind,
			const struct trace_list *traces)
{
	const struct section *last = NULL;

	vec_foreach (trace, traces)
		if (add_trace(counts, kind, trace, &last) < 0)
			return -ENOMEM;
	return finish(counts);
}

static int move_to_original(struct address_counts *counts, const struct binary *original,
			    bool is_for_lines)
{
	struct address_counts bolted = *counts;
	int ret;

	*counts = (struct address_counts){ .binary = original, .is_for_lines = is_for_lines };
	ret = bat_counts_translate(&bolted, counts);
	address_counts_free(&bolted);
	return ret < 0 ? ret : finish(counts);
}

int address_counts_make(struct address_counts *counts, const struct export_source *source,
			enum trace_kind kind, const struct trace_list *traces, struct diag *diag)
{
	bool is_for_lines = counts->is_for_lines;
	int ret = onto_check_original(NULL, source, diag);

	if (ret < 0)
		return ret;
	counts->binary = source->binary;
	counts->is_for_lines &= !source->binary->bat;
	if (split_traces(counts, kind, traces) < 0)
		return diag_nomem(diag);
	if (!counts->runs.count && !counts->samples.count)
		return diag_fail(diag, -ENODATA,
				 "the profile would be empty: it is made from runs, and there are "
				 "none; send T or F records as well as B");
	if (source->binary->bat && move_to_original(counts, source->original, is_for_lines) < 0)
		return diag_nomem(diag);
	return 0;
}

void address_counts_free(struct address_counts *counts)
{
	vec_free(&counts->runs);
	vec_free(&counts->branches);
	vec_free(&counts->samples);
	vec_free(&counts->executions);
}

static void mark_routine(const struct binary *binary, uint32_t first, bool *is_marked)
{
	if (first == FUNCTION_NONE || is_marked[first])
		return;
	routine_foreach (member, binary, first)
		is_marked[member] = true;
}

bool *address_counts_mark_functions(const struct address_counts *counts)
{
	const struct binary *binary = counts->binary;
	bool *is_marked = calloc(binary->functions.count + 1, sizeof(*is_marked));

	if (!is_marked)
		return NULL;
	vec_foreach (branch, &counts->branches) {
		mark_routine(binary, binary_function_at(binary, branch->from), is_marked);
		mark_routine(binary, binary_function_at(binary, branch->to), is_marked);
	}
	vec_foreach (function, &binary->functions)
		if (executions_within(&counts->executions, function->address,
				      function->address + function->size))
			mark_routine(binary, function_index(binary, function), is_marked);
	return is_marked;
}

void unplaced_add(struct unplaced *unplaced, const struct address_counts *counts,
		  const struct function *function, const char *lack, const char *flags)
{
	double work = executions_sum(&counts->executions, function->address,
				     function->address + function->size);

	if (function_is_plt(function))
		return;
	unplaced->all_work += work;
	if (!lack)
		return;
	unplaced->work += work;
	if (work <= unplaced->hottest_work)
		return;
	unplaced->hottest = function;
	unplaced->hottest_work = work;
	unplaced->lack = lack;
	unplaced->flags = flags;
}

void address_counts_write(const struct trace_list *list, const char *separator, struct writer *out)
{
	writer_printf(out, "%zu\n", list->count);
	vec_foreach (entry, list) {
		char *at = writer_reserve(out, (size_t)4 * PUT_NUMBER_MAX);

		if (!at)
			return;
		at = put_hex(at, entry->from);
		if (separator)
			at = put_hex(stpcpy(at, separator), entry->to);
		*at++ = ':';
		at = put_decimal(at, entry->count);
		*at++ = '\n';
		writer_commit(out, at);
	}
}
