#include "base/when.h"
#include "base/quantity.h"

#include "unit.h"

#define NOW INT64_C(1772366400) /* 2026-03-01T12:00:00Z */
#define REFUSED (-1)

static void each_spelling_has_its_time(void **state)
{
	static const struct {
		const char *text;
		int64_t want;
	} cases[] = {
		{ "now", NOW },
		{ "30s", NOW - 30 },
		{ "90m", NOW - 5400 },
		{ "24h", NOW - 86400 },
		{ "7d", NOW - 604800 },
		{ "2w", NOW - 1209600 },
		{ "99999999w", 0 },
		{ "0", 0 },
		{ "1772366400", NOW },
		{ "2026-03-01", NOW - 43200 },
		{ "2026-03-01T12", NOW },
		{ "2026-03-01 12:00", NOW },
		{ "2026-03-01T12:00:01.999Z", NOW + 1 },
		{ "20260301T120000Z", NOW },
		{ "20260301", NOW - 43200 },
		{ "20261301", 20261301 },
		{ "10000101", 10000101 },
		{ "2026-03-01T17:30:00+05:30", NOW },
		{ "2026-03-01T17:30:00 0530", NOW },
		{ "2026-03-01T04:00-08", NOW },
		{ "2024-02-29", 1709164800 },
		{ "", REFUSED },
		{ "-5", REFUSED },
		{ "1.5h", REFUSED },
		{ "7days", REFUSED },
		{ "1772366400000", REFUSED },
		{ "99999999999999999999d", REFUSED },
		{ "2026-02-29", REFUSED },
		{ "2026-00-10", REFUSED },
		{ "2026-03-01T", REFUSED },
		{ "2026-03-01T24:00", REFUSED },
		{ "2026-03-01T12:61", REFUSED },
		{ "2026-03-01T12:00Zx", REFUSED },
		{ "1969-12-31", REFUSED },
	};
	struct diag diag;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int64_t got = REFUSED;
		int ret = when_parse(cases[i].text, NOW, &got, &diag);

		if (got != cases[i].want || (ret < 0) != (got == REFUSED))
			fail_msg("'%s': got %lld", cases[i].text, (long long)got);
	}
}

static void what_is_printed_reads_back(void **state)
{
	uint64_t seed = 1;
	struct diag diag;

	(void)state;
	assert_string_equal(when_format(NOW).text, "2026-03-01T12:00:00Z");
	for (int i = 0; i < 10000; i++) {
		int64_t when = (int64_t)(random_next(&seed) % (WHEN_MAX + 1)), got;

		assert_int_equal(when_parse(when_format(when).text, NOW, &got, &diag), 0);
		assert_int_equal(got, when);
	}
}

static void quantities_take_their_own_units(void **state)
{
	static const struct {
		enum quantity kind;
		const char *text;
		int64_t want;
	} cases[] = {
		{ QUANTITY_NUMBER, "12", 12 },
		{ QUANTITY_NUMBER, "12K", -EINVAL },
		{ QUANTITY_NUMBER, "-1", -EINVAL },
		{ QUANTITY_NUMBER, "0", -ERANGE },
		{ QUANTITY_SIZE, "4 kib", 4096 },
		{ QUANTITY_SIZE, "1T", TIB },
		{ QUANTITY_SIZE, "2T", -ERANGE },
		{ QUANTITY_SIZE, "99999999999999999999T", -ERANGE },
		{ QUANTITY_SIZE, "1.5G", -EINVAL },
		{ QUANTITY_SIZE, "M", -EINVAL },
		{ QUANTITY_SPAN, "30", 30 },
		{ QUANTITY_SPAN, "5m", 300 },
		{ QUANTITY_SPAN, "2w", 14 * DAY_S },
		{ QUANTITY_SPAN, "3M", -EINVAL },
		{ QUANTITY_SPAN, "", -EINVAL },
	};
	struct diag diag;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t value = 0;
		int ret = quantity_parse(cases[i].kind, cases[i].text, 1, TIB, &value, &diag);

		if ((ret < 0 ? ret : (int64_t)value) != cases[i].want)
			fail_msg("'%s': got %d and %llu", cases[i].text, ret,
				 (unsigned long long)value);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_spelling_has_its_time),
		cmocka_unit_test(quantities_take_their_own_units),
		cmocka_unit_test(what_is_printed_reads_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
