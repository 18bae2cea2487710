/* base_name.h - symbols without what compilers append to them. */
#pragma once

#include "binary/binary.h"

/* The name as the symbol table has it, or else BOLT's. */
static inline const char *function_symbol(const struct function *function)
{
	return function->symbol ? function->symbol : function->name;
}

/* The length of "foo" in "foo.part.0.isra.3", "foo.llvm.8127" or "foo.12". */
size_t base_name_length(const char *name);

/* Equal for "foo.isra.0", "foo.part.1" and "foo". */
uint64_t base_name_hash(const char *name);

/* Equal for "foo.isra.0" and "foo.isra.3", but not for "foo.part.0". */
uint64_t base_name_unnumbered_hash(const char *name);
