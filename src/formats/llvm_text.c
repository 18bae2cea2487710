/* llvm_text.c - LLVM's sample profile as text, for people and for tools that edit it. */
#include "formats/compiler_profile.h"
#include "formats/formats.h"

/* Starts a line of the body at @depth with "OFFSET.DISCRIMINATOR: ". */
static void write_position(uint64_t position, size_t depth, struct writer *out)
{
	char *at = writer_reserve(out, depth + (size_t)3 * PUT_NUMBER_MAX);

	if (!at)
		return;
	memset(at, ' ', depth);
	at = put_decimal(at + depth, line_offset(position));
	if (line_discriminator(position))
		at = put_decimal(stpcpy(at, "."), line_discriminator(position));
	writer_commit(out, stpcpy(at, ": "));
}

static void write_count(const char *before, uint64_t count, struct writer *out)
{
	char *at = writer_reserve(out, (size_t)2 * PUT_NUMBER_MAX);

	if (at)
		writer_commit(out, put_decimal(stpcpy(at, before), count));
}

static void write_body(const struct line_body *body, size_t depth, bool has_probes,
		       struct writer *out)
{
	size_t next = 0;

	writer_printable(out, body->name);
	write_count(":", body->total, out);
	if (depth == 1)
		write_count(":", body->head, out);
	writer_text(out, "\n");
	vec_foreach (line, &body->lines) {
		write_position(line->position, depth, out);
		write_count("", line->count, out);
		for (size_t left = line_body_take_calls(body, line->position, &next); left;
		     left--) {
			writer_text(out, " ");
			writer_printable(out, body->calls.items[next - left].callee);
			write_count(":", body->calls.items[next - left].count, out);
		}
		writer_text(out, "\n");
	}
	vec_foreach (inlinee, &body->inlinees) {
		write_position(inlinee->position, depth, out);
		write_body(inlinee, depth + 1, has_probes, out);
	}
	if (has_probes)
		writer_printf(out, "%*s!CFGChecksum: %" PRIu64 "\n", (int)depth, "",
			      body->checksum);
}

static int write_llvm_text(const struct export_job *job, struct writer *out,
			   struct diag *diag UNUSED)
{
	const struct line_profile *profile = job->state;

	vec_foreach (function, &profile->root.inlinees)
		write_body(function, 1, profile->style & LINE_STYLE_PROBES, out);
	return 0;
}

const struct format format_llvm_text = {
	.name = "llvm-text",
	.media_type = "text/plain",
	.take = compiler_profile_take_llvm,
	.check = compiler_profile_finish,
	.release = compiler_profile_release,
	.write = write_llvm_text,
};
