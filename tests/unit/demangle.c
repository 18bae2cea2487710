#include "base/demangle.h"

#include "base/writer.h"
#include "unit.h"

static void names_read_as_they_were_written(void **state)
{
	static const struct {
		const char *symbol, *full, *name_only;
	} cases[] = {
		{ "main", "main", "main" },
		{ "_Z", "_Z", "_Z" },
		{ "_Z9short", "_Z9short", "_Z9short" },
		{ "_ZNK2ns1A3getEi", "ns::A::get(int) const", "ns::A::get" },
		{ "_ZN2ns1fIiEEvPKc", "ns::f<int>(char const*)", "ns::f<int>" },
		{ "_Z1fIJicEEvDpT_", "f<int, char>(int, char)", "f<int, char>" },
		{ "_ZL3foov.isra.0.cold/1", "foo().isra.0.cold/1", "foo.isra.0.cold/1" },
		{ "_Znwm@PLT", "operator new(unsigned long)@PLT", "operator new@PLT" },
		{ "_ZN4core3ptr28drop_in_place$LT$app..Db$GT$17h0123456789abcdefE.llvm.7",
		  "core::ptr::drop_in_place<app::Db>.llvm.7",
		  "core::ptr::drop_in_place<app::Db>.llvm.7" },
		{ "_RNvNtCs1234_3app2db4open.cold", "app::db::open.cold", "app::db::open.cold" },
	};
	struct demangle_buffer buffer;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_string_equal(demangle(cases[i].symbol, DEMANGLE_FULL, &buffer),
				    cases[i].full);
		assert_string_equal(demangle(cases[i].symbol, DEMANGLE_NAME_ONLY, &buffer),
				    cases[i].name_only);
	}
}

/* Each template's second argument repeats its first, so the name doubles 35 times. */
static void assert_doubling_name_is_left(const char *head)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
	struct demangle_buffer buffer;
	struct writer symbol = { 0 };

	writer_printf(&symbol, "%s1AI", head);
	for (int i = 0; i < 35; i++)
		writer_text(&symbol, "S_I");
	writer_text(&symbol, "iE");
	for (int i = 0; i < 35; i++)
		writer_printf(&symbol, "S%c_E", digits[i]);
	assert_non_null(writer_string(&symbol));
	assert_ptr_equal(demangle(symbol.data, DEMANGLE_FULL, &buffer), symbol.data);
	writer_free(&symbol);
}

static void endless_names_are_left_as_they_are(void **state)
{
	(void)state;
	assert_doubling_name_is_left("_Z1f");
	assert_doubling_name_is_left("_Z1fDp");
}

static void names_past_the_buffer_are_left_as_they_are(void **state)
{
	struct demangle_buffer buffer;
	struct writer symbol = { 0 };

	(void)state;
	writer_printf(&symbol, "_Z1f200x%0199d", 0);
	for (int i = 0; i < 50; i++)
		writer_text(&symbol, "S_");
	assert_non_null(writer_string(&symbol));
	assert_ptr_equal(demangle(symbol.data, DEMANGLE_FULL, &buffer), symbol.data);
	assert_string_equal(demangle(symbol.data, DEMANGLE_NAME_ONLY, &buffer), "f");
	writer_free(&symbol);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_read_as_they_were_written),
		cmocka_unit_test(endless_names_are_left_as_they_are),
		cmocka_unit_test(names_past_the_buffer_are_left_as_they_are),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
