/* symbol_order.c - lld's --symbol-ordering-file: the functions that ran, hottest first. */
#include "formats/formats.h"
#include "formats/linker_symbols.h"

static int compare_hottest_first(const void *left, const void *right)
{
	const struct linker_symbol *a = left, *b = right;
	int order = COMPARE(b->weight, a->weight);

	return order ? order : strcmp(a->name, b->name);
}

static int write_symbol_order(const struct export_job *job, struct writer *out, struct diag *diag)
{
	struct linker_symbols symbols = { 0 };
	int ret = 0;

	if (linker_symbols_make(&symbols, &job->profile) < 0)
		ret = diag_nomem(diag);
	else if (!symbols.list.count)
		ret = diag_fail(diag, -ENODATA,
				"symbol-order would be empty: no function that ran has a symbol");
	vec_sort(&symbols.list, compare_hottest_first);
	vec_foreach (symbol, &symbols.list) {
		writer_bytes(out, symbol->name, symbol->length);
		writer_text(out, "\n");
	}
	linker_symbols_free(&symbols);
	return ret;
}

const struct format format_symbol_order = {
	.name = "symbol-order",
	.media_type = "text/plain",
	.names_only = true,
	.write = write_symbol_order,
};
