#include "base/when.h"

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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_spelling_has_its_time),
		cmocka_unit_test(what_is_printed_reads_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
