/* autofdo.c - the input of create_llvm_prof and create_gcov with --profiler=text. */
#include "formats/address_counts.h"
#include "formats/formats.h"

static uint64_t file_offset(const struct image *image, uint64_t address)
{
	const struct section *section = image_section_at(image, address);

	return section->offset + (address - section->address);
}

/* AutoFDO takes offsets in the file, and has none for what lies outside it. */
static void write_offsets(struct trace_list *list, const char *separator, const struct image *image,
			  struct writer *out)
{
	size_t kept = 0;

	vec_foreach (entry, list) {
		if (entry->from == TRACE_UNKNOWN)
			continue;
		entry->from = file_offset(image, entry->from);
		entry->to = file_offset(image, entry->to);
		list->items[kept++] = *entry;
	}
	list->count = kept;
	address_counts_write(list, separator, out);
}

/* Whether all code is as far from the first segment in memory as it is in the file. */
static bool is_loaded_as_stored(const struct image *image)
{
	vec_foreach (segment, &image->segments)
		if (segment->is_executable &&
		    segment->address - segment->offset != image->segments.items->address)
			return false;
	return true;
}

static int check_autofdo(struct export_job *job, struct diag *diag)
{
	const struct export_source *source = job->request.sources;

	if (!is_loaded_as_stored((source->original ? source->original : source->binary)->image))
		writer_text(&job->summary, "AutoFDO 0.19 finds no function in a file laid out like "
					   "this one; for it, link with -z separate-code\n");
	if (job->kind == TRACE_SAMPLES)
		writer_text(&job->summary,
			    "these are plain samples: give AutoFDO --use_lbr=false\n");
	return address_counts_check(job, diag);
}

static int write_autofdo(const struct export_job *job, struct writer *out, struct diag *diag)
{
	struct address_counts counts = { 0 };
	int ret = address_counts_make(&counts, job->request.sources, job->kind, &job->traces, diag);

	if (ret < 0)
		goto out;
	write_offsets(&counts.runs, "-", counts.binary->image, out);
	write_offsets(&counts.samples, NULL, counts.binary->image, out);
	write_offsets(&counts.branches, "->", counts.binary->image, out);
out:
	address_counts_free(&counts);
	return ret;
}

const struct format format_autofdo = {
	.name = "autofdo",
	.media_type = "text/plain",
	.is_raw = true,
	.check = check_autofdo,
	.write = write_autofdo,
};
