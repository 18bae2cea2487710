/* llvm.c - LLVM's sample profile in its extensible binary format, for clang and rustc.
 *
 * After a magic number and a version comes a table of sections, each with a type, flags, an offset
 * and a size in 64 bits. Inside the sections, every number is a ULEB128 and a name is an index.
 */
#include "base/sort.h"
#include "formats/compiler_profile.h"
#include "formats/formats.h"

#define MAGIC 0x5350524f46343204 /* "SPROF42", and the format's number */
#define VERSION_NUMBER 103

/* In the order of the table. A compiler reads the offsets before the bodies, so that it can skip
 * the functions of other files. */
enum part {
	PART_SUMMARY,
	PART_NAMES,
	PART_CONTEXTS,
	PART_OFFSETS,
	PART_BODIES,
	PART_SYMBOL_LIST,
	PART_CHECKSUMS,
	PART_COUNT
};

static const uint64_t section_types[PART_COUNT] = { 1, 2, 6, 4, 32, 3, 5 };

/* A section's own flags. */
#define SUMMARY_IS_FLOW_SENSITIVE ((uint64_t)4 << 32)
#define NAMES_HAVE_UNIQUE_SUFFIXES ((uint64_t)4 << 32)
#define CHECKSUMS_ARE_OF_PROBES ((uint64_t)1 << 32)

/* For each of these millionths of all counts, the summary gives the least count that is in it. */
static const uint32_t cutoffs[] = {
	10000,	100000, 200000, 300000, 400000, 500000, 600000, 700000,
	800000, 900000, 950000, 990000, 999000, 999900, 999990, 999999
};

struct summary {
	VEC(struct sort_pair) counts; /* of the lines that ran, as keys */
	uint64_t total, line_count, largest_head;
};

static int summarize(struct summary *summary, const struct line_body *body)
{
	summary->line_count += body->lines.count;
	vec_foreach (line, &body->lines) {
		summary->total = count_add(summary->total, line->count);
		if (line->count &&
		    vec_push(&summary->counts, (struct sort_pair){ .key = line->count }) < 0)
			return -ENOMEM;
	}
	vec_foreach (inlinee, &body->inlinees)
		if (summarize(summary, inlinee) < 0)
			return -ENOMEM;
	return 0;
}

static void write_cutoffs(const struct summary *summary, struct writer *out)
{
	const struct sort_pair *counts = summary->counts.items;
	size_t left = summary->counts.count;
	uint64_t sum = 0, least = 0;

	writer_uleb(out, ARRAY_SIZE(cutoffs));
	for (size_t i = 0; i < ARRAY_SIZE(cutoffs); i++) {
		uint64_t wanted = summary->total / 1000000 * cutoffs[i] +
				  summary->total % 1000000 * cutoffs[i] / 1000000;

		for (; left && (sum < wanted || counts[left - 1].key == least); left--) {
			least = counts[left - 1].key;
			sum = count_add(sum, least);
		}
		writer_uleb(out, cutoffs[i]);
		writer_uleb(out, least);
		writer_uleb(out, summary->counts.count - left);
	}
}

static int write_summary(const struct line_body *root, struct writer *out)
{
	struct summary summary = { 0 };
	int ret = summarize(&summary, root);

	if (ret < 0)
		goto out;
	ret = sort_pairs(summary.counts.items, summary.counts.count);
	if (ret < 0)
		goto out;
	vec_foreach (function, &root->inlinees)
		summary.largest_head = MAX(summary.largest_head, function->head);
	writer_uleb(out, summary.total);
	writer_uleb(out,
		    summary.counts.count ? summary.counts.items[summary.counts.count - 1].key : 0);
	writer_uleb(out, summary.largest_head);
	writer_uleb(out, summary.line_count);
	writer_uleb(out, root->inlinees.count);
	write_cutoffs(&summary, out);
out:
	vec_free(&summary.counts);
	return ret;
}

static void write_position(uint64_t position, struct writer *out)
{
	writer_uleb(out, line_offset(position));
	writer_uleb(out, line_discriminator(position));
}

static void write_body(const struct line_body *body, struct writer *out)
{
	size_t next = 0;

	writer_uleb(out, line_name_index(body->name));
	writer_uleb(out, body->total);
	writer_uleb(out, body->lines.count);
	vec_foreach (line, &body->lines) {
		size_t left = line_body_take_calls(body, line->position, &next);

		write_position(line->position, out);
		writer_uleb(out, line->count);
		writer_uleb(out, left);
		for (; left; left--) {
			writer_uleb(out, line_name_index(body->calls.items[next - left].callee));
			writer_uleb(out, body->calls.items[next - left].count);
		}
	}
	writer_uleb(out, body->inlinees.count);
	vec_foreach (inlinee, &body->inlinees) {
		write_position(inlinee->position, out);
		write_body(inlinee, out);
	}
}

static void write_checksums(const struct line_body *body, struct writer *out)
{
	writer_uleb(out, line_name_index(body->name));
	writer_uleb(out, body->checksum);
	writer_uleb(out, body->inlinees.count);
	vec_foreach (inlinee, &body->inlinees) {
		write_position(inlinee->position, out);
		write_checksums(inlinee, out);
	}
}

static int write_parts(const struct line_profile *profile, struct writer *parts, uint64_t *flags)
{
	writer_uleb(&parts[PART_NAMES], profile->names.count);
	vec_foreach (name, &profile->names) {
		writer_bytes(&parts[PART_NAMES], *name, strlen(*name) + 1);
		if (strstr(*name, ".__uniq."))
			flags[PART_NAMES] = NAMES_HAVE_UNIQUE_SUFFIXES;
	}
	writer_uleb(&parts[PART_CONTEXTS], 0);
	writer_uleb(&parts[PART_OFFSETS], profile->root.inlinees.count);
	vec_foreach (function, &profile->root.inlinees) {
		writer_uleb(&parts[PART_OFFSETS], line_name_index(function->name));
		writer_uleb(&parts[PART_OFFSETS], parts[PART_BODIES].length);
		writer_uleb(&parts[PART_BODIES], function->head);
		write_body(function, &parts[PART_BODIES]);
		if (profile->style & LINE_STYLE_PROBES)
			write_checksums(function, &parts[PART_CHECKSUMS]);
	}
	if (profile->style & LINE_STYLE_PROBES)
		flags[PART_CHECKSUMS] = CHECKSUMS_ARE_OF_PROBES;
	if (profile->style & LINE_STYLE_FLOW_SENSITIVE)
		flags[PART_SUMMARY] = SUMMARY_IS_FLOW_SENSITIVE;
	return write_summary(&profile->root, &parts[PART_SUMMARY]);
}

static void write_file(const struct writer *parts, const uint64_t *flags, struct writer *out)
{
	char start[2 * PUT_NUMBER_MAX];
	size_t start_bytes = (size_t)(put_uleb(put_uleb(start, MAGIC), VERSION_NUMBER) - start);
	uint64_t count = PART_COUNT, offset = start_bytes + sizeof(count) * (1 + 4 * count);

	writer_bytes(out, start, start_bytes);
	writer_bytes(out, &count, sizeof(count));
	for (size_t i = 0; i < PART_COUNT; i++) {
		const uint64_t row[] = { section_types[i], flags[i], offset, parts[i].length };

		writer_bytes(out, row, sizeof(row));
		offset += parts[i].length;
	}
	for (size_t i = 0; i < PART_COUNT; i++)
		writer_append(out, &parts[i]);
}

static int write_llvm(const struct export_job *job, struct writer *out, struct diag *diag)
{
	struct writer parts[PART_COUNT] = { 0 };
	uint64_t flags[PART_COUNT] = { 0 };
	int ret = write_parts(job->state, parts, flags);

	if (ret == 0)
		write_file(parts, flags, out);
	for (size_t i = 0; i < PART_COUNT; i++)
		writer_free(&parts[i]);
	return ret < 0 ? diag_nomem(diag) : 0;
}

const struct format format_llvm = {
	.name = "llvm",
	.media_type = "application/octet-stream",
	.take = compiler_profile_take_llvm,
	.check = compiler_profile_finish,
	.release = compiler_profile_release,
	.write = write_llvm,
};
