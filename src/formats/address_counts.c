#include "formats/address_counts.h"

int address_counts_check(struct export_job *job, struct diag *diag)
{
	const struct export_source *source = job->request.sources;

	if (source->binary->image->is_bolted)
		return diag_fail(diag, -EINVAL,
				 "%s holds addresses in the compiler's code, but %s is BOLTed; "
				 "profile the file that BOLT was given",
				 job->request.options.format->name, source->name);
	return 0;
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

static int add(struct trace_list *list, uint64_t from, uint64_t to, uint64_t count)
{
	return vec_push(list, (struct trace){ .from = from, .to = to, .count = count });
}

static int add_trace(struct address_counts *counts, const struct export_job *job,
		     const struct trace *trace, const struct section **last)
{
	const struct image *image = job->request.sources->binary->image;

	if (!trace->count || !is_own_code(image, trace->from, last))
		return 0;
	if (job->kind == TRACE_SAMPLES)
		return add(&counts->samples, trace->from, trace->from, trace->count);
	if (trace->from <= trace->to && is_own_code(image, trace->to, last) &&
	    add(&counts->runs, trace->from, trace->to, trace->count) < 0)
		return -ENOMEM;
	if (trace->branch >= TRACE_EXTERNAL_RETURN)
		return 0;
	return add(&counts->branches,
		   is_own_code(image, trace->branch, last) ? trace->branch : TRACE_UNKNOWN,
		   trace->from, trace->count);
}

int address_counts_make(struct address_counts *counts, const struct export_job *job,
			struct diag *diag)
{
	const struct section *last = NULL;

	vec_foreach (trace, &job->traces)
		if (add_trace(counts, job, trace, &last) < 0)
			return diag_nomem(diag);
	if (trace_list_normalize(&counts->runs) < 0 || trace_list_normalize(&counts->branches) < 0)
		return diag_nomem(diag);
	if (!counts->runs.count && !counts->samples.count)
		return diag_fail(diag, -ENODATA,
				 "%s would be empty: it is made from runs, and there are none; "
				 "send T or F records as well as B",
				 job->request.options.format->name);
	return 0;
}

void address_counts_free(struct address_counts *counts)
{
	vec_free(&counts->runs);
	vec_free(&counts->branches);
	vec_free(&counts->samples);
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
