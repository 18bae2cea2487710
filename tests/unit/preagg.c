/* The grammar of pre-aggregated text, through the reader and writer of whole files. */
#include "unit.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "trace/parser.h"
#include "trace/preagg.h"

#define NONE "ffffffffffffffff"

static int compare_groups(const void *a, const void *b)
{
	const struct trace_group *const *left = a, *const *right = b;

	return memcmp(&(*left)->key, &(*right)->key, sizeof((*left)->key));
}

/* Reads @text as a file about @binary, or NULL, and writes it back with a line that names each
 * group's binary. A failure is written as its description. */
static const char *rewrite(const char *binary, const char *text, enum preagg_dialect dialect,
			   struct writer *out)
{
	size_t head = MIN(strlen(text), 5);
	struct preagg_source source = { memfd_create("text", 0), text, head, NULL };
	struct trace_set set = { 0 };
	struct diag diag;
	struct id id;

	assert_int_equal(file_write_all(source.fd, text, strlen(text)), 0);
	assert_int_equal(lseek(source.fd, (off_t)head, SEEK_SET), head);
	if (binary) {
		assert_int_equal(id_parse(binary, strlen(binary), &id, &diag), 0);
		source.binary = &id;
	}
	if (preagg_read(&source, &set, NULL, &diag) < 0)
		writer_text(out, diag.text);
	vec_sort(&set, compare_groups);
	for (size_t i = 0; i < set.count; i++) {
		const struct trace_group *group = set.items[i];

		if (!binary)
			writer_printf(out, "[%s]\n", group->key.binary.text);
		preagg_write(&group->key, group->traces.items, group->traces.count, dialect, out);
	}
	trace_set_free(&set);
	close(source.fd);
	return writer_string(out);
}

static void assert_reads_as(const char *binary, const char *text, const char *want)
{
	struct writer out = { 0 };

	assert_string_equal(rewrite(binary, text, PREAGG_LBRD, &out), want);
	writer_free(&out);
}

static void assert_refused(const char *text, const char *cause)
{
	struct writer out = { 0 };

	if (!starts_with(rewrite("ab", text, PREAGG_LBRD, &out), cause))
		fail_msg("'%.100s' gave '%.100s', not '%s'", text, out.data, cause);
	writer_free(&out);
}

static void every_record_and_spelling_is_read(void **state)
{
	static const char *const cases[][2] = {
		{ "", "" },
		{ "T a b c 5\nR d e f 6 1\n", "T a b c 5\nR d e f 6 1\n" },
		{ "F 1 2 3\nf 1 2 4\nr 1 2 5\n",
		  "T fffffffffffffffd 1 2 5\nT fffffffffffffffe 1 2 4\nT " NONE " 1 2 3\n" },
		{ "F 1 2 3\nT -1 1 2 1\nT " NONE " 1 2 1\n", "T " NONE " 1 2 5\n" },
		{ "R 0 1 2 1\nR X:5 1 2 1\nR cd:5 1 2 1\nT -3 1 2 1\n",
		  "T fffffffffffffffd 1 2 4\n" },
		{ "B a b 10 1\nB a b 5 2\nB a b 1\nT a b -1 1\n", "B a b 17 3\n" },
		{ "T a b c 1\nR a b c 0\nT 1 2 3 0\n", "T 1 2 3 0\nR a b c 1\n" },
		{ "\xef\xbb\xbf# note\r\n\r\n  T\t0xA  0XB 0000000000000000000C 010 # why\r\nT a b c 1",
		  "T a b c 11\n" },
		{ "B a b 9223372036854775807 0\nB a b 9223372036854775807 4294967297\n",
		  "B a b 9223372036854775807 4294967297\n" },
		{ "F 0xAB00000000000000000000000000000000000000:40bc ab:40dc 587\n",
		  "T " NONE " 40bc 40dc 587\n" },
		{ "T cd:1 cd:2 cd:3 5\nT X:1 other:2 -1 5\nB cd:1 0 5\nS cd:1 5\nM cd:1 2 5\n",
		  "" },
		{ "T cd:1 2 3 5\nT 4 X:5 X:-1 6\n", "T 0 2 3 5\nB 4 0 6 0\n" },
		{ "S 1 2\nM 1 2 3\nB 1 2 3\n", "B 1 2 3 0\nS 1 2\nM 1 2 3\n" },
		{ "S 1 2\nE cycles\r\nS 1 3\nE cycles\n", "E cycles\nS 1 5\n" },
		{ "S 1 1\nE b\nS 1 2\nE a\nS 1 4\nE b\nS 1 8\n",
		  "S 1 1\nE a\nS 1 4\nE b\nS 1 10\n" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_reads_as("ab", cases[i][0], cases[i][1]);
}

static void records_count_for_the_binaries_that_they_name(void **state)
{
	(void)state;
	assert_reads_as(NULL, "R ab:1 cd:2 CD:3 5\nB ef:1 2 7\nB X:1 X:2 8\nB 1 2 9\n",
			"[]\nB 1 2 9 0\n[ab]\nR 1 0 0 5\n[cd]\nT fffffffffffffffd 2 3 5\n"
			"[ef]\nB 1 2 7 0\n");
	assert_reads_as("ab-0000000000000001", "B ab:1 ab-0000000000000002:2 5\n", "B 1 0 5 0\n");
}

static void perf2bolt_gets_mispredicts_on_b_records(void **state)
{
	struct writer out = { 0 };

	(void)state;
	assert_string_equal(
		rewrite("ab", "T 1 2 3 4 5\nR 6 7 -1 8 9\nM 1 2 3\n", PREAGG_PERF2BOLT, &out),
		"T 1 2 3 4\nB 1 2 0 5\nR 6 7 " NONE " 8\nB 6 7 0 9\n");
	writer_free(&out);
}

static void bad_lines_are_named(void **state)
{
	static const char *const cases[][2] = {
		{ "T 1 2 3 4\n\nT 1 2 3\n", "line 3: too few fields" },
		{ "F 1 2 3 4\n", "line 1: too many fields" },
		{ "T 1 2 3 4 5 6 7 8\n", "line 1: too many fields" },
		{ "B 1 2 -5 0\n", "line 1: '-5' is not a decimal count" },
		{ "B 1 2 9223372036854775808 0\n", "line 1: '9223372036854775808' is not" },
		{ "B 1 2 0x10 0\n", "line 1: '0x10' is not" },
		{ "S 10000000000000000 1\n", "line 1: '10000000000000000' is not a hex" },
		{ "S :1 1\n", "line 1: ':1' is not" },
		{ "S ab: 1\n", "line 1: '' is not" },
		{ "S -4 1\n", "line 1: '-4' is not" },
		{ "Q 1 2\n", "line 1: 'Q' starts no record" },
		{ "S 1 2\nEND\n", "line 2: 'END' starts no record" },
		{ "E a b\n", "line 1: an E record" },
		{ "E a\033b\n", "line 1: an event name" },
		{ "# note\rS 1 2\rS 1 2\r", "line 1: a carriage return" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(cases[i][0], cases[i][1]);
}

static void lines_and_names_are_limited(void **state)
{
	struct writer text = { 0 };

	(void)state;
	writer_printf(&text, "S %0*d 1\n", PARSER_MAX_LINE_BYTES - 4, 1);
	assert_reads_as("ab", writer_string(&text), "S 1 1\n");
	writer_printf(&text, "S %0*d 1\n", PARSER_MAX_LINE_BYTES - 3, 1);
	assert_refused(writer_string(&text), "line 2: it is longer");
	text.length = 0;
	writer_printf(&text, "S 1 1\n#%0*d", 1 << 20, 1);
	assert_refused(writer_string(&text), "line 2: it is longer");
	text.length = 0;
	for (int i = 0; i <= PARSER_MAX_NAMES; i++)
		writer_printf(&text, "S %04x:1 1\n", i);
	assert_refused(writer_string(&text), "line 4097: more than 4096");
	writer_free(&text);
}

static void a_large_file_keeps_its_events_and_line_numbers(void **state)
{
	struct writer text = { 0 };

	(void)state;
	for (int i = 0; i < 600000; i++) {
		if (i == 200000 || i == 500000)
			writer_text(&text, i == 200000 ? "E one\n" : "E two\n");
		writer_text(&text, "S 1 1\n");
	}
	assert_reads_as("ab", writer_string(&text),
			"S 1 200000\nE one\nS 1 300000\nE two\nS 1 100000\n");
	text.data[6 * 400000] = text.data[6 * 430000] = '?';
	assert_refused(text.data, "line 400001: ");
	writer_free(&text);
}

static void a_long_file_is_summed_as_it_is_read(void **state)
{
	struct writer text = { 0 };

	(void)state;
	for (int i = 0; i < 400000; i++)
		writer_text(&text, "B 3 4 2 1\nT 1 2 3 1\nS 9 1\n");
	writer_text(&text, "E late\n");
	assert_reads_as("ab", writer_string(&text),
			"T 1 2 3 400000\nB 3 4 800000 400000\nE late\nS 9 400000\n");
	writer_free(&text);
}

static void write_random_line(uint64_t *seed, struct writer *out)
{
	char letter = "TRB"[random_next(seed) % 3];

	writer_bytes(out, &letter, 1);
	for (int field = 0; field < 4; field++) {
		uint64_t value = random_next(seed) >> random_next(seed) % 64;

		if (field == 3 || (field == 2 && letter == 'B'))
			writer_printf(out, " %" PRIu64, value >> 34);
		else
			writer_printf(out, value % 5 ? " %" PRIx64 : " %" PRIX64, value);
	}
	writer_text(out, random_next(seed) % 8 ? "\n" : "\r\n");
}

/* A space at the start of a line keeps it from the fast path. */
static void the_fast_path_agrees_with_the_grammar(void **state)
{
	static const char spoilers[] = " \t\r\n/:@`Gg09afAFx-#\x80\xb1";
	uint64_t seed = 1;

	(void)state;
	for (int round = 0; round < 4000; round++) {
		struct writer text = { 0 }, indented = { 0 }, want = { 0 };

		for (int i = 0; i < 12; i++)
			write_random_line(&seed, &text);
		text.data[random_next(&seed) % text.length] =
			spoilers[random_next(&seed) % strlen(spoilers)];
		for (size_t i = 0; i < text.length; i++)
			writer_printf(&indented, text.data[i] == '\n' ? "%c " : "%c", text.data[i]);
		rewrite("ab", writer_string(&indented), PREAGG_LBRD, &want);
		assert_reads_as("ab", writer_string(&text), want.data);
		writer_free(&text);
		writer_free(&indented);
		writer_free(&want);
	}
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_record_and_spelling_is_read),
		cmocka_unit_test(records_count_for_the_binaries_that_they_name),
		cmocka_unit_test(perf2bolt_gets_mispredicts_on_b_records),
		cmocka_unit_test(bad_lines_are_named),
		cmocka_unit_test(lines_and_names_are_limited),
		cmocka_unit_test(a_large_file_keeps_its_events_and_line_numbers),
		cmocka_unit_test(a_long_file_is_summed_as_it_is_read),
		cmocka_unit_test(the_fast_path_agrees_with_the_grammar),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
