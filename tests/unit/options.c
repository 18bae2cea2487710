/* What lbrctl writes into a URL must mean the same to the daemon, for every row of the table. */
#include "export/options.h"

#include "daemon/http/request.h"
#include "unit.h"

/* Each row accepts some of these. */
static const char *const values[] = {
	"key=value:25", "1",   "0",	     "64",	    "0.1",	 "12.5%",
	"1e15",		"4K",  "2026-03-01", "json",	    "svg",	 "calls",
	"never",	"k=v", "k=a=b",	     "a/b=1 + 2%&", "x&y=?#%+ ", "99999999999",
};

static void assert_same_after_a_url(const struct option_row *row, const struct options *options)
{
	const char *field = (const char *)options + row->offset;
	struct options read = options_default();
	struct writer url = { 0 }, again = { 0 };
	struct request request = { 0 };
	struct diag diag;

	writer_text(&url, "/");
	options_write(options, row->takers, &url);
	assert_non_null(writer_string(&url));
	assert_int_equal(request_parse(&request, "/", url.length > 1 ? url.data + 2 : NULL, &diag),
			 0);
	vec_foreach (parameter, &request.parameters)
		if (options_set_parameter(&read, row->takers, parameter->name, parameter->value,
					  &diag) < 0)
			fail_msg("%s: %s", url.data, diag.text);
	writer_text(&again, "/");
	options_write(&read, row->takers, &again);
	assert_string_equal(writer_string(&again), url.data);
	/* A text is borrowed, so only its address differs. */
	if (memcmp(field, (char *)&read + row->offset, row->size) != 0)
		assert_memory_equal((char *)&read + row->offset, &request.parameters.items->value,
				    sizeof(char *));
	request_free(&request);
	writer_free(&url);
	writer_free(&again);
}

static void every_option_survives_a_url(void **state)
{
	(void)state;
	for (const struct option_row *row = option_table; row->name; row++) {
		size_t accepted = 0;

		for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
			struct options options = options_default();
			struct diag diag;

			if (options_set(&options, row, values[i], &diag) < 0)
				continue;
			assert_same_after_a_url(row, &options);
			accepted++;
		}
		if (!accepted)
			fail_msg("no value here suits '%s'", row->name);
	}
}

static void a_blank_is_the_default_unless_it_would_change_what_is_meant(void **state)
{
	static const struct {
		const char *parameter;
		int want;
	} cases[] = {
		{ "event", 0 },	     { "since", 0 },	  { "limit", 0 },	  { "format", 0 },
		{ "onto", -EINVAL }, { "base", -EINVAL }, { "label.k", -EINVAL },
	};
	const unsigned takes = TAKES_SELECTORS | TAKES_EXPORT | TAKES_DIFF;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct options options = options_default();
		struct writer url = { 0 };
		struct diag diag;

		assert_int_equal(
			options_set_parameter(&options, takes, cases[i].parameter, "", &diag),
			cases[i].want);
		options_write(&options, takes, &url);
		assert_int_equal(url.length, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_option_survives_a_url),
		cmocka_unit_test(a_blank_is_the_default_unless_it_would_change_what_is_meant),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
