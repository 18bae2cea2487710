/* The small parts of src/base, against slow and obvious versions of them. */
#include "base/bitmap.h"
#include "base/cursor.h"
#include "base/id.h"
#include "base/parallel.h"
#include "base/sort.h"
#include "base/text.h"
#include "base/writer.h"
#include "unit.h"

static void sorting_is_stable_and_searchable(void **state)
{
	static struct sort_pair pairs[3000];
	uint64_t seed = 1;

	(void)state;
	for (int round = 0; round < 200; round++) {
		size_t count = random_next(&seed) % (round % 2 ? 60 : ARRAY_SIZE(pairs));
		uint64_t mask = random_next(&seed), sum = 0;

		mask &= random_next(&seed) >> round % 64;
		for (size_t i = 0; i < count; i++)
			pairs[i] = (struct sort_pair){ random_next(&seed) & mask, i };
		assert_int_equal(sort_pairs(pairs, count), 0);
		for (size_t i = 0; i < count; i++) {
			bool is_last = i + 1 == count || pairs[i].key < pairs[i + 1].key;

			assert_true(is_last || (pairs[i].key == pairs[i + 1].key &&
						pairs[i].value < pairs[i + 1].value));
			if (is_last)
				assert_int_equal(count_up_to(pairs, count, key, pairs[i].key),
						 i + 1);
			sum += pairs[i].value + 1;
		}
		assert_int_equal(sum, count * (count + 1) / 2);
	}
}

static void bitmap_finds_neighbours(void **state)
{
	enum {
		BITS = 400
	};
	uint64_t map[BITS / 64 + 1] = { 0 }, seed = 1;

	(void)state;
	for (int round = 0; round < 30; round++) {
		for (size_t bit = 0, previous = 0; bit < BITS; bit++) {
			size_t next = bit;

			while (next < BITS && !bitmap_has(map, next))
				next++;
			assert_int_equal(bitmap_next(map, bit, BITS), next);
			assert_int_equal(bitmap_previous(map, bit), previous);
			previous = next == bit ? bit : previous;
		}
		bitmap_add(map, random_next(&seed) % BITS);
	}
}

static void numbers_survive_writing_and_reading(void **state)
{
	uint64_t seed = 1;

	(void)state;
	for (int round = 0; round < 2000; round++) {
		int64_t value = (int64_t)random_next(&seed) >> round % 64;
		char got[2 * PUT_NUMBER_MAX + 1];
		struct writer out = { 0 };
		struct cursor cursor;

		writer_uleb(&out, (uint64_t)value);
		writer_sleb(&out, value);
		writer_printf(&out, "%llx%llu", (unsigned long long)value,
			      (unsigned long long)value);
		assert_non_null(writer_string(&out));
		cursor = cursor_over(out.data, out.length + 1);
		assert_int_equal(cursor_uleb(&cursor), value);
		assert_int_equal(cursor_sleb(&cursor), value);
		*put_decimal(put_hex(got, (uint64_t)value), (uint64_t)value) = '\0';
		assert_string_equal(cursor_string(&cursor), got);
		assert_false(cursor.failed);
		assert_int_equal(cursor_uint(&cursor, 1), 0);
		assert_true(cursor.failed);
		writer_free(&out);
	}
}

static void ids_have_one_spelling(void **state)
{
	static const char *const cases[][2] = {
		{ "0xAB12cd34EF567890", "ab12cd34ef567890" },
		{ "ab12cd34ef567890000000000000000000000000", "ab12cd34ef567890" },
		{ "ab12cd34ef567800000000000000000000000000", "ab12cd34ef567800" },
		{ "00112233445566778899aabbccddeeff00000000", "00112233445566778899aabbccddeeff" },
		{ "00112233445566778899aabbccddeeff00110000",
		  "00112233445566778899aabbccddeeff00110000" },
		{ "abcd000000000000000000000000000000000000", "abcd" },
		{ "ABCD-00000000000000FF", "abcd-00000000000000ff" },
		{ "", NULL },
		{ "abc", NULL },
		{ "0x", NULL },
		{ "abcd-ff", NULL },
		{ "../abcd", NULL },
	};
	struct diag diag;
	struct id id;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(id_parse(cases[i][0], strlen(cases[i][0]), &id, &diag),
				 cases[i][1] ? 0 : -EINVAL);
		if (cases[i][1])
			assert_string_equal(id.text, cases[i][1]);
	}
	id = id_across_bolt(&id);
	assert_string_equal(id.text, "abcc");
}

static void only_printable_text_passes(void **state)
{
	char text[] =
		"a\033[1m\n\x7f \xc3\xa9 \xc2\x9b \xe2\x82 \xed\xa0\x80 \xc0\x80 \xe2\x80\xa8";

	(void)state;
	text_sanitize(text);
	assert_string_equal(text, "a?[1m?\? \xc3\xa9 ?? ?? ??? ?? ???");
}

static int count_until_500(void *calls, size_t index, unsigned worker)
{
	((int *)calls)[index] += worker < parallel_workers();
	return index == 500 ? -EPIPE : 0;
}

static void each_task_runs_once(void **state)
{
	int calls[1000] = { 0 };

	(void)state;
	assert_int_equal(parallel_for(500, count_until_500, calls), 0);
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		assert_int_equal(calls[i], i < 500);
	assert_int_equal(parallel_for(ARRAY_SIZE(calls), count_until_500, calls), -EPIPE);
}

/* They share long prefixes, many are equal, and some bytes have their top bit set. */
static void texts_sort_as_strcmp_orders_them(void **state)
{
	static char space[5000][600];
	static const char *texts[ARRAY_SIZE(space)];
	static struct sort_pair pairs[ARRAY_SIZE(space)];
	uint64_t seed = 1, sum = 0;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(space); i++) {
		size_t length = random_next(&seed) % (i % 2 ? 20 : sizeof(space[i]) - 1);

		texts[i] = memset(space[i], 'm', length);
		space[i][length] = "\0a\xe9"[random_next(&seed) % 3];
		pairs[i].value = i;
	}
	assert_int_equal(sort_by_text(pairs, ARRAY_SIZE(pairs), texts), 0);
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		int order = i ? strcmp(texts[pairs[i - 1].value], texts[pairs[i].value]) : -1;

		assert_true(order < 0 || (order == 0 && pairs[i - 1].value < pairs[i].value));
		sum += pairs[i].value + 1;
	}
	assert_int_equal(sum, ARRAY_SIZE(pairs) * (ARRAY_SIZE(pairs) + 1) / 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sorting_is_stable_and_searchable),
		cmocka_unit_test(texts_sort_as_strcmp_orders_them),
		cmocka_unit_test(bitmap_finds_neighbours),
		cmocka_unit_test(numbers_survive_writing_and_reading),
		cmocka_unit_test(ids_have_one_spelling),
		cmocka_unit_test(only_printable_text_passes),
		cmocka_unit_test(each_task_runs_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
