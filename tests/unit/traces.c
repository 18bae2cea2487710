/* Lists, maps, digests, runs and labels, against plain models of them. */
#include "unit.h"

#include <stdio.h>
#include <xxhash.h>

#include "trace/labels.h"
#include "trace/map.h"
#include "trace/segment.h"

/* Numbers of every width, and the special ones, with many repeats. */
static uint64_t random_address(uint64_t *seed, uint64_t spread)
{
	static const uint64_t special[] = { 0, TRACE_NONE, TRACE_EXTERNAL, TRACE_EXTERNAL_RETURN };
	uint64_t choice = random_next(seed) % 16;

	if (choice == 0)
		return special[random_next(seed) % ARRAY_SIZE(special)];
	if (choice == 1)
		return random_next(seed) >> random_next(seed) % 64;
	return 0x400000 + random_next(seed) % spread;
}

static uint64_t random_count(uint64_t *seed)
{
	return random_next(seed) >> 1 >> random_next(seed) % 64;
}

static struct trace_list random_list(uint64_t *seed, size_t count, uint64_t spread)
{
	struct trace_list list = { 0 };

	while (list.count < count) {
		struct trace trace = { .branch = random_address(seed, spread) };

		trace.from = random_address(seed, spread);
		trace.to = random_address(seed, spread);
		trace.count = random_count(seed);
		trace.mispreds = random_next(seed) % 4 ? 0 : random_count(seed);
		trace.is_return = random_next(seed) % 8 == 0;
		assert_int_equal(vec_push(&list, trace), 0);
	}
	return list;
}

static void append(struct trace_list *list, const struct trace_list *more)
{
	vec_foreach (trace, more)
		assert_int_equal(vec_push(list, *trace), 0);
}

static int compare_traces(const void *a, const void *b)
{
	return trace_compare(a, b);
}

/* Checks that @got is the sum of @parts, and frees both. */
static void assert_sum(struct trace_list *got, struct trace_list *parts)
{
	size_t count = 0;

	vec_sort(parts, compare_traces);
	vec_foreach (trace, parts) {
		if (count && trace_compare(&parts->items[count - 1], trace) == 0)
			trace_add(&parts->items[count - 1], trace);
		else
			parts->items[count++] = *trace;
	}
	assert_int_equal(got->count, count);
	if (count)
		assert_memory_equal(got->items, parts->items, count * sizeof(struct trace));
	vec_free(got);
	vec_free(parts);
}

/* Each way to sum takes lists of many sizes, from dense to sparse. */
static struct trace_list next_part(uint64_t *seed, int round, struct trace_list *all)
{
	size_t count = random_next(seed) % (1U << round % 12);
	struct trace_list part = random_list(seed, count, (uint64_t)2 << round % 23);

	append(all, &part);
	return part;
}

static void lists_sum_by_key(void **state)
{
	uint64_t seed = 1;

	(void)state;
	for (int round = 0; round < 100; round++) {
		struct trace_list all = { 0 }, sum = { 0 };

		for (int i = 0; i < 3; i++) {
			struct trace_list part = next_part(&seed, round, &all);

			assert_int_equal(trace_list_normalize(&part), 0);
			assert_int_equal(trace_list_merge(&sum, &part), 0);
			vec_free(&part);
		}
		assert_sum(&sum, &all);
	}
}

static void a_map_holds_each_key_once(void **state)
{
	uint64_t seed = 2;

	(void)state;
	for (int round = 0; round < 100; round++) {
		struct trace_list all = { 0 };
		struct trace_map map = { 0 };
		bool is_hashed = false;
		size_t count;

		for (int i = 0; i < 5; i++) {
			struct trace_list part = next_part(&seed, round, &all);

			if (random_next(&seed) % 4 < (unsigned)round % 5)
				assert_int_equal(trace_list_normalize(&part), 0);
			is_hashed |= map.traces.count && part.count;
			assert_int_equal(trace_map_add(&map, &part), 0);
			vec_free(&part);
		}
		count = map.traces.count;
		assert_int_equal(trace_map_sort(&map), 0);
		if (is_hashed)
			assert_int_equal(map.traces.count, count);
		assert_sum(&map.traces, &all);
	}
}

static void runs_merge_into_a_list(void **state)
{
	uint64_t seed = 3;

	(void)state;
	for (int round = 0; round < 100; round++) {
		struct trace_list all = { 0 }, sum = next_part(&seed, round, &all);
		struct writer blobs[7] = { 0 };
		struct segment runs[7];
		size_t count = (size_t)round % 7 + 1;
		struct diag diag;

		assert_int_equal(trace_list_normalize(&sum), 0);
		for (size_t i = 0; i < count; i++) {
			struct trace_list part = next_part(&seed, round, &all);

			assert_int_equal(trace_list_normalize(&part), 0);
			assert_int_equal(segment_encode(part.items, part.count, &blobs[i]), 0);
			runs[i] = (struct segment){ blobs[i].data, blobs[i].length };
			vec_free(&part);
		}
		assert_int_equal(segment_merge(runs, count, &sum, &diag), 0);
		assert_sum(&sum, &all);
		for (size_t i = 0; i < count; i++)
			writer_free(&blobs[i]);
	}
}

static const struct trace sample[] = {
	{ 0x401a2c, 0x401b00, 0x401b37, 129, 3, 0 },
	{ 0x401b37, 0x401a31, TRACE_NONE, 70000, 0, 1 },
	{ TRACE_NONE, 0x401000, 0x401010, 1, 0, 0 },
};

static int decode(const struct writer *blob, size_t length)
{
	struct trace_list list = { 0 };
	struct diag diag;
	int ret = segment_merge(&(struct segment){ blob->data, length }, 1, &list, &diag);

	assert_int_equal(list.count, ret < 0 ? 0 : ARRAY_SIZE(sample));
	vec_free(&list);
	return ret;
}

static void seal_again(struct writer *blob)
{
	uint64_t checksum = XXH3_64bits(blob->data, blob->length - sizeof(checksum));

	memcpy(blob->data + blob->length - sizeof(checksum), &checksum, sizeof(checksum));
}

static void damage_to_a_run_is_found(void **state)
{
	struct writer blob = { 0 };

	(void)state;
	assert_int_equal(segment_encode(sample, ARRAY_SIZE(sample), &blob), 0);
	for (size_t at = 0; at < blob.length; at++) {
		assert_int_equal(decode(&blob, at), -EBADMSG);
		blob.data[at] ^= 0x10;
		assert_int_equal(decode(&blob, blob.length), -EBADMSG);
		blob.data[at] ^= 0x10;
	}
	assert_int_equal(decode(&blob, blob.length), 0);
	blob.data[1]++;
	seal_again(&blob);
	assert_int_equal(decode(&blob, blob.length), -EBADMSG);
	blob.data[0]++;
	seal_again(&blob);
	assert_int_equal(decode(&blob, blob.length), -EPROTONOSUPPORT);
	writer_free(&blob);
}

static uint64_t digest_of(const struct trace *traces, size_t count, uint64_t weight)
{
	struct trace_digest digest = { 0 };

	trace_digest_add(&digest, 0, traces, count);
	return trace_digest_value(&digest, weight);
}

/* Stores hold both, so a change here needs a new format. */
static void stored_bytes_and_digests_stay_the_same(void **state)
{
	struct writer blob = { 0 };

	(void)state;
	assert_int_equal(segment_encode(sample, ARRAY_SIZE(sample), &blob), 0);
	assert_int_equal(XXH3_64bits(blob.data, blob.length), 0x3dd1138bfe5eefd3);
	assert_int_equal(digest_of(sample, ARRAY_SIZE(sample), 1), 0xff298433417687ca);
	writer_free(&blob);
}

static void a_digest_goes_by_meaning(void **state)
{
	static const struct trace whole = { 1, 2, 3, 12, 4, 0 };
	static const struct trace split[] = { { 1, 2, 3, 5, 4, 0 }, { 1, 2, 3, 7, 0, 0 } };
	static const struct trace others[] = {
		{ 2, 1, 3, 12, 4, 0 }, { 1, 2, 4, 12, 4, 0 },
		{ 1, 2, 3, 4, 12, 0 }, { 1, 2, 3, 12, 5, 0 },
		{ 1, 2, 3, 12, 4, 1 }, { 1, 2, 3, 12 + ((uint64_t)1 << 62), 4, 0 },
	};

	(void)state;
	assert_int_equal(digest_of(split, 2, 1), digest_of(&whole, 1, 1));
	assert_int_not_equal(digest_of(&whole, 1, 2), digest_of(&whole, 1, 1));
	assert_int_not_equal(digest_of(&(struct trace){ .from = 1 }, 1, 1),
			     digest_of(&whole, 0, 1));
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		assert_int_not_equal(digest_of(&others[i], 1, 1), digest_of(&whole, 1, 1));
}

static struct labels labels_of(const char *text)
{
	struct labels labels;
	struct diag diag;

	assert_int_equal(labels_parse(text, &labels, &diag), 0);
	return labels;
}

static void labels_have_one_spelling(void **state)
{
	struct labels labels = labels_of("zone=b a-b=1 a=x=y zone=b"), again;
	size_t position = 0;
	struct label label;
	struct diag diag;

	(void)state;
	assert_int_equal(labels_add_pair(&labels, "cpu=EPYC 100%20", &diag), 0);
	assert_string_equal(labels.text, "a=x=y a-b=1 cpu=EPYC%20100%2520 zone=b");
	again = labels_of(labels.text);
	assert_memory_equal(&again, &labels, sizeof(labels));
	for (int i = 0; i < 3; i++)
		assert_true(labels_next(&labels, &position, &label));
	assert_string_equal(label.value, "EPYC 100%20");

	assert_true(labels_match(&labels, &(struct labels){ "" }));
	assert_true(labels_match(&labels, &(struct labels){ "a-b=1 zone=b" }));
	assert_false(labels_match(&labels, &(struct labels){ "a=x" }));
	assert_false(labels_match(&labels, &(struct labels){ "zones=b" }));
	labels_drop(&labels, "a, cpu zon");
	assert_memory_equal(&labels, &(struct labels){ "a-b=1 zone=b" }, sizeof(labels));
}

static void bad_labels_are_refused(void **state)
{
	static const char *const bad[] = { "a", "=1", "b=", "a b=1", "b=\n", "b=\xff", "a=2" };
	struct labels labels = labels_of("a=1");
	char pair[LABEL_KEY_SIZE + LABEL_VALUE_SIZE + 2];
	struct diag diag;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(labels_add_pair(&labels, bad[i], &diag), -EINVAL);
	assert_string_equal(labels.text, "a=1");
	for (int over = 0; over < 2; over++) {
		snprintf(pair, sizeof(pair), "%0*d=1", LABEL_KEY_SIZE - 1 + over, 0);
		assert_int_equal(labels_add_pair(&labels, pair, &diag), over ? -EINVAL : 0);
		snprintf(pair, sizeof(pair), "v%d=%0*d", over, LABEL_VALUE_SIZE - 1 + over, 0);
		assert_int_equal(labels_add_escaped(&labels, pair, strlen(pair), &diag),
				 over ? -EINVAL : 0);
	}
	for (int count = 4; count <= LABELS_MAX + 1; count++) {
		snprintf(pair, sizeof(pair), "k%d=1", count);
		assert_int_equal(labels_add_pair(&labels, pair, &diag),
				 count > LABELS_MAX ? -EINVAL : 0);
	}
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(lists_sum_by_key),
		cmocka_unit_test(a_map_holds_each_key_once),
		cmocka_unit_test(runs_merge_into_a_list),
		cmocka_unit_test(damage_to_a_run_is_found),
		cmocka_unit_test(stored_bytes_and_digests_stay_the_same),
		cmocka_unit_test(a_digest_goes_by_meaning),
		cmocka_unit_test(labels_have_one_spelling),
		cmocka_unit_test(bad_labels_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
