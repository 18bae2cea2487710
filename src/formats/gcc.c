/* gcc.c - the profile that GCC's -fauto-profile reads: version 2 of AutoFDO's gcov file.
 *
 * It is made of 32-bit words and 64-bit counters, in tagged sections. GCC reads past each section's
 * length without using it. Name 0 is the empty one.
 */
#include "formats/compiler_profile.h"
#include "formats/formats.h"

#define MAGIC 0x67636461 /* "gcda" */
#define VERSION_NUMBER 2
#define TAG_NAMES 0xaa000000
#define TAG_FUNCTIONS 0xac000000
#define TAG_MODULES 0xae000000
#define TAG_WORKING_SET 0xaf000000
#define WORKING_SET_WORDS (128 * 3)
#define HISTOGRAM_OF_CALL_TARGETS 7

static void write_word(uint32_t word, struct writer *out)
{
	writer_bytes(out, &word, sizeof(word));
}

static void write_counter(uint64_t counter, struct writer *out)
{
	writer_bytes(out, &counter, sizeof(counter));
}

static void write_name(const char *name, struct writer *out)
{
	write_word((uint32_t)strlen(name) + 1, out);
	writer_bytes(out, name, strlen(name) + 1);
}

static void write_body(const struct line_body *body, struct writer *out)
{
	size_t next = 0;

	write_word(line_name_index(body->name) + 1, out);
	write_word((uint32_t)body->lines.count, out);
	write_word((uint32_t)body->inlinees.count, out);
	vec_foreach (line, &body->lines) {
		size_t left = line_body_take_calls(body, line->position, &next);

		write_word(line_offset(line->position) << 16, out);
		write_word((uint32_t)left, out);
		write_counter(line->count, out);
		for (; left; left--) {
			write_word(HISTOGRAM_OF_CALL_TARGETS, out);
			write_counter(line_name_index(body->calls.items[next - left].callee) + 1,
				      out);
			write_counter(body->calls.items[next - left].count, out);
		}
	}
	vec_foreach (inlinee, &body->inlinees) {
		write_word(line_offset(inlinee->position) << 16, out);
		write_body(inlinee, out);
	}
}

/* Writes the section that @content holds, and empties that. */
static void write_section(uint32_t tag, struct writer *content, struct writer *out)
{
	write_word(tag, out);
	write_word((uint32_t)(content->length / 4), out);
	writer_append(out, content);
	content->length = 0;
}

static int write_gcc(const struct export_job *job, struct writer *out, struct diag *diag UNUSED)
{
	const struct line_profile *profile = job->state;
	struct writer content = { 0 };

	write_word(MAGIC, out);
	write_word(VERSION_NUMBER, out);
	write_word(0, out);
	write_word((uint32_t)profile->names.count + 1, &content);
	write_name("", &content);
	vec_foreach (name, &profile->names)
		write_name(*name, &content);
	write_section(TAG_NAMES, &content, out);
	write_word((uint32_t)profile->root.inlinees.count, &content);
	vec_foreach (function, &profile->root.inlinees) {
		write_counter(function->head, &content);
		write_body(function, &content);
	}
	write_section(TAG_FUNCTIONS, &content, out);
	write_word(0, &content);
	write_section(TAG_MODULES, &content, out);
	for (int i = 0; i < WORKING_SET_WORDS; i++)
		write_word(0, &content);
	write_section(TAG_WORKING_SET, &content, out);
	writer_free(&content);
	return 0;
}

const struct format format_gcc = {
	.name = "gcc",
	.media_type = "application/octet-stream",
	.take = compiler_profile_take_gcc,
	.check = compiler_profile_finish,
	.release = compiler_profile_release,
	.write = write_gcc,
};
