/* names.h - symbols without what compilers append to them. */
#pragma once

#include "binary/binary.h"

/* The name as the symbol table has it, or else BOLT's. */
static inline const char *names_of(const struct function *function)
{
	return function->symbol ? function->symbol : function->name;
}

/* The length of "foo" in "foo.part.0.isra.3", "foo.llvm.8127" or "foo.12". */
size_t names_base_length(const char *name);

/* Equal for "foo.isra.0", "foo.part.1" and "foo". */
uint64_t names_base_hash(const char *name);

/* Equal for "foo.isra.0" and "foo.isra.3", but not for "foo.part.0". */
uint64_t names_unnumbered_hash(const char *name);
