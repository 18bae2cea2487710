#include "perf/report.h"

static const char *const fate_texts[FATE_COUNT] = {
	[FATE_KEPT] = "kept",
	[FATE_KERNEL] = "lost: in the kernel or a guest; --binary vmlinux keeps the kernel's",
	[FATE_MODULE] = "left out: in kernel modules or BPF programs",
	[FATE_WRONG_PATH] = "left out: on a wrong speculative path",
	[FATE_PADDING] = "lost: 0x0/0x0 padding",
	[FATE_UNMAPPED] = "lost: in no mapped file (JIT code, the vDSO)",
	[FATE_UNKNOWN_PROCESS] = "lost: no mmap or fork event tells of the process",
	[FATE_OTHER_PROCESS] = "left out: in other processes",
	[FATE_OTHER_BINARY] = "left out: in other binaries",
	[FATE_OTHER_BUILD] = "left out: in another build or BOLTed variant",
	[FATE_NO_STACK] = "lost: the branch stack is empty",
	[FATE_NO_ADDRESS] = "lost: no instruction address; perf script -F needs ip or brstack",
	[FATE_UNKNOWN_EVENT] = "lost: of an event that the header does not describe",
	[FATE_FILE_MISSING] = "lost: the file is missing or deleted; name a copy with --binary",
	[FATE_FILE_UNUSABLE] = "lost: the file is no readable ELF file of a supported architecture",
	[FATE_FILE_CHANGED] = "lost: the file on disk is not the one recorded",
	[FATE_FILE_UNPROVEN] =
		"lost: nothing shows that the file at this path ran; name it with --binary",
	[FATE_OTHER_LAYOUT] = "lost: the file that ran was laid out otherwise; name that very file",
	[FATE_OUTSIDE_CODE] = "lost: outside the file's executable segments",
	[FATE_SKYLAKE] = "lost: Skylake may have recorded them twice",
};

static const char *const loss_names[FATE_COUNT] = {
	[FATE_KERNEL] = "kernel",
	[FATE_UNMAPPED] = "no-file",
	[FATE_UNKNOWN_PROCESS] = "unknown-process",
	[FATE_OTHER_BUILD] = "other-build",
	[FATE_NO_STACK] = "empty-stack",
	[FATE_NO_ADDRESS] = "no-address",
	[FATE_UNKNOWN_EVENT] = "unknown-event",
	[FATE_FILE_MISSING] = "file-missing",
	[FATE_FILE_UNUSABLE] = "file-unusable",
	[FATE_FILE_CHANGED] = "file-changed",
	[FATE_FILE_UNPROVEN] = "file-unproven",
	[FATE_OTHER_LAYOUT] = "other-layout",
	[FATE_OUTSIDE_CODE] = "outside-code",
};

const char *recording_loss_name(enum recording_fate fate)
{
	return loss_names[fate];
}

bool recording_has_kept(const struct recording_report *report)
{
	vec_foreach (binary, &report->binaries)
		if (binary->counts.branches[FATE_KEPT] || binary->counts.samples[FATE_KEPT])
			return true;
	return false;
}

void recording_counts_add(struct recording_counts *sum, const struct recording_counts *part)
{
	for (size_t fate = 0; fate < FATE_COUNT; fate++) {
		sum->branches[fate] += part->branches[fate];
		sum->samples[fate] += part->samples[fate];
	}
}

void recording_report_free(struct recording_report *report)
{
	vec_foreach (binary, &report->binaries) {
		free(binary->path);
		free(binary->file);
	}
	vec_free(&report->binaries);
	vec_foreach (fd, &report->descriptors)
		close(*fd);
	vec_free(&report->descriptors);
}

static uint64_t sum(const uint64_t *counts)
{
	uint64_t total = 0;

	for (size_t fate = 0; fate < FATE_COUNT; fate++)
		total += counts[fate];
	return total;
}

static struct recording_counts total_counts(const struct recording_report *report)
{
	struct recording_counts total = report->elsewhere;

	vec_foreach (binary, &report->binaries)
		recording_counts_add(&total, &binary->counts);
	return total;
}

double recording_samples_per_branch(const struct recording_report *report)
{
	struct recording_counts total = total_counts(report);
	uint64_t stacks = report->sample_count - MIN(sum(total.samples), report->sample_count);

	return sum(total.branches) ? (double)stacks / (double)sum(total.branches) : 0;
}

static void write_count(uint64_t count, const char *one, const char *many, const char *fate,
			struct writer *out)
{
	if (count)
		writer_printf(out, "%14" PRIu64 " %s %s\n", count, count == 1 ? one : many, fate);
}

static void write_counts(const struct recording_counts *counts, struct writer *out)
{
	for (size_t fate = 0; fate < FATE_COUNT; fate++) {
		write_count(counts->branches[fate], "branch", "branches", fate_texts[fate], out);
		write_count(counts->samples[fate], "sample", "samples", fate_texts[fate], out);
	}
}

static bool is_only_other(const struct recording_counts *counts)
{
	return sum(counts->branches) + sum(counts->samples) ==
	       counts->branches[FATE_OTHER_BINARY] + counts->samples[FATE_OTHER_BINARY];
}

static void write_binary(const struct recording_binary *binary, struct writer *out)
{
	writer_text(out, "  ");
	writer_printable(out, binary->path);
	if (binary->id.text[0])
		writer_printf(out, " (%s%s)", binary->id.text,
			      binary->is_unproven ? "; the recording cannot confirm this file"
						  : "");
	if (binary->labels)
		writer_printf(out, " %s", binary->labels->text);
	writer_text(out, "\n");
	write_counts(&binary->counts, out);
}

void recording_report_write(const struct recording_report *report, const char *name,
			    struct writer *out)
{
	struct recording_counts rest = report->elsewhere, total = total_counts(report);
	bool has_kept = recording_has_kept(report);

	writer_printable(out, name);
	writer_printf(out, ": %" PRIu64 " samples with %" PRIu64 " branches\n",
		      report->sample_count, sum(total.branches));
	if (report->events[0])
		writer_printf(out, "  recorded with %s\n", report->events);
	vec_foreach (binary, &report->binaries) {
		if (has_kept && is_only_other(&binary->counts))
			recording_counts_add(&rest, &binary->counts);
		else
			write_binary(binary, out);
	}
	if (sum(rest.branches) || sum(rest.samples) || report->overrun_count)
		writer_text(out, "  elsewhere\n");
	write_counts(&rest, out);
	write_count(report->overrun_count, "record", "records",
		    "lost: perf's buffers were full; raise its -m or lower its -F", out);
	if (report->has_damaged_ids)
		writer_text(out, "  its table of build-ids is damaged, and was not used\n");
	if (report->cut.text[0])
		writer_printf(out, "  kept up to %s\n", report->cut.text);
}
