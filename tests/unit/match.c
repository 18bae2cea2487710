/* The parts of matching that need no binary: the suffixes of names. */
#include "match/base_name.h"
#include "unit.h"

static void only_compilers_suffixes_are_cut(void **state)
{
	static const struct {
		const char *name, *base;
	} cases[] = {
		{ "f", "f" },
		{ "f.part.0.isra.12", "f" },
		{ "_ZL1fv.__uniq.2718.llvm.314", "_ZL1fv" },
		{ "f.7", "f" },
		{ "f.cold", "f.cold" },
		{ "main.part", "main" },
		{ "net/http.Get", "net/http.Get" },
		{ "_ZN8a..b$GT$1fE", "_ZN8a..b$GT$1fE" },
		{ "f.", "f." },
		{ ".1", ".1" },
		{ "", "" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(base_name_length(cases[i].name), strlen(cases[i].base));
	assert_true(base_name_unnumbered_hash("f.isra.0") ==
		    base_name_unnumbered_hash("f.isra.31"));
	assert_true(base_name_unnumbered_hash("f.isra.0") != base_name_unnumbered_hash("f.part.0"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_compilers_suffixes_are_cut),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
