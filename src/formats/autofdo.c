/* autofdo.c - the input of create_llvm_prof and create_gcov with --profiler=text. */
#include "formats/formats.h"
#include "formats/sums.h"

static uint64_t file_offset(const struct image *image, uint64_t address)
{
	const struct section *section = image_section_at(image, address);

	return section->offset + (address - section->address);
}

/* AutoFDO has no address for what lies outside the file. */
static void turn_into_offsets(struct trace_list *list, const struct image *image)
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
	if (!is_loaded_as_stored(job->request.sources->binary->image))
		writer_text(&job->summary, "AutoFDO 0.19 finds no function in a file laid out like "
					   "this one; for it, link with -z separate-code\n");
	if (job->kind == TRACE_SAMPLES)
		writer_text(&job->summary,
			    "these are plain samples: give AutoFDO --use_lbr=false\n");
	return sums_check(job, diag);
}

static void write_part(struct trace_list *list, const char *separator, const struct export_job *job,
		       struct writer *out)
{
	turn_into_offsets(list, job->request.sources->binary->image);
	sums_write(list, separator, out);
}

static int write_autofdo(const struct export_job *job, struct writer *out, struct diag *diag)
{
	struct sums sums = { 0 };
	int ret = sums_make(&sums, job, diag);

	if (ret == 0) {
		write_part(&sums.runs, "-", job, out);
		write_part(&sums.samples, NULL, job, out);
		write_part(&sums.branches, "->", job, out);
	}
	sums_free(&sums);
	return ret;
}

const struct format format_autofdo = {
	.name = "autofdo",
	.media_type = "text/plain",
	.is_raw = true,
	.check = check_autofdo,
	.write = write_autofdo,
};
