/* binary.h - a program's functions under BOLT's names, and their blocks on demand.
 *
 * A profile is of use only if it names functions and offsets exactly as llvm-bolt will. So opening
 * a binary finds functions by BOLT's rules, from symbols, PLT slots and unwind entries, and decodes
 * almost nothing. A function is cut into blocks when they are first asked for, since most never
 * ran.
 *
 * Threads: any number may use one binary at once. What is computed on demand is kept until
 * binary_close(), so pointers into a binary stay good.
 */
#pragma once

#include "base/arena.h"
#include "binary/image.h"

#define FUNCTION_NONE UINT32_MAX

enum function_kind {
	FUNCTION_SYMBOL,
	FUNCTION_PLT,	   /* a slot, named NAME@PLT */
	FUNCTION_PSEUDO,   /* the first function of a PLT section */
	FUNCTION_NAMELESS, /* known only from its unwind entry, or a veneer; named by address */
};

struct function {
	uint64_t address;
	uint32_t size;
	uint32_t max_size;	  /* with the padding after it */
	const uint8_t *code;	  /* max_size bytes, and IMAGE_CODE_SLACK more */
	const char *symbol;	  /* as in the symbol table: "foo"; NULL if it has none there */
	const char *name;	  /* BOLT's first name, which orders a profile: "foo/1" */
	const char *printed_name; /* what fdata calls it: the same, or "foo/a.c/1" under BAT */
	uint64_t lsda;		  /* the address of its exception table, or 0 */
	uint32_t parent;	  /* for a fragment such as foo.cold, foo; else FUNCTION_NONE */
	uint32_t next_in_routine; /* a ring through a function and its fragments */
	uint32_t ordinal;	  /* BOLT's function number, from 1 */
	uint8_t kind;		  /* enum function_kind */
	bool holds_data;	  /* a data symbol lies inside, so it cannot be decoded */
};

static inline bool function_is_plt(const struct function *function)
{
	return function->kind == FUNCTION_PLT || function->kind == FUNCTION_PSEUDO;
}

static inline bool function_holds(const struct function *function, uint64_t address)
{
	return address - function->address < function->size;
}

/* A symbol that BOLT would name: functions, their aliases, labels and data. */
struct symbol {
	uint64_t address, size;
	const char *name;     /* as in the symbol table */
	const char *file;     /* the source file of a local symbol, or NULL */
	uint32_t number;      /* the N of a local symbol's name/N; 0 for others */
	uint32_t file_number; /* the N of a local function's name/file/N, or 0 */
	uint32_t function;    /* the function that it names, or FUNCTION_NONE */
	uint32_t unit;	      /* tells apart source files of one name; 0 for a global symbol */
	uint16_t section;     /* its index, or SHN_ABS */
	uint8_t type;	      /* STT_* */
	bool is_fragment;     /* its name is like foo.cold */
};

struct binary {
	struct image *image;		/* the code */
	struct image *companion;	/* a debug file or a less stripped copy; or NULL */
	struct bat *bat;		/* NULL unless the file is BOLTed */
	bool has_relocations;		/* in either file */
	uint64_t hot_start, hot_end;	/* the symbols around BOLT's hot text; or 0 */
	VEC(struct function) functions; /* by address; they do not overlap */
	VEC(struct symbol) symbols;	/* by address */
	struct binary_state *state;
};

/* A routine is a function together with its fragments, such as foo and foo.cold. This is the member
 * after @member in a walk that began at the member @first, or FUNCTION_NONE at the walk's end. */
static inline uint32_t routine_next(const struct binary *binary, uint32_t first, uint32_t member)
{
	uint32_t next = binary->functions.items[member].next_in_routine;

	return next == first ? FUNCTION_NONE : next;
}

#define routine_foreach(member, binary, first) \
	for (uint32_t member = (first); (member) != FUNCTION_NONE; \
	     (member) = routine_next(binary, first, member))

/* The head of the routine that @function belongs to: the member that is no fragment. */
static inline uint32_t routine_of(const struct binary *binary, uint32_t function)
{
	uint32_t lowest = function;

	routine_foreach (member, binary, function) {
		if (binary->functions.items[member].parent == FUNCTION_NONE)
			return member;
		lowest = MIN(lowest, member);
	}
	return lowest;
}

static inline uint64_t routine_bytes(const struct binary *binary, uint32_t first)
{
	uint64_t bytes = 0;

	routine_foreach (member, binary, first)
		bytes += binary->functions.items[member].size;
	return bytes;
}

static inline uint32_t function_index(const struct binary *binary, const struct function *function)
{
	return (uint32_t)(function - binary->functions.items);
}

/* The instruction at @offset in a @function of @binary. */
static inline struct insn function_decode(const struct binary *binary,
					  const struct function *function, uint64_t offset)
{
	return insn_decode(binary->image->arch, function->code + offset,
			   function->address + offset);
}

/*
 * @companion_path may be NULL. Failures, whose descriptions do not name the paths:
 *   -ENODATA  symbols or BAT are missing, and a companion could bring them
 *   -ESTALE   the companion belongs to other code
 *   -ENOEXEC  malformed or unsupported
 */
int binary_open(const char *path, const char *companion_path, struct binary **out,
		struct diag *diag);
void binary_close(struct binary *binary);

/* What it holds on the heap now, mapped files aside. This grows as functions are analysed. */
size_t binary_memory_bytes(const struct binary *binary);

/* The index of the function that holds @address, padding included, or FUNCTION_NONE. */
uint32_t binary_function_at(const struct binary *binary, uint64_t address);

/* Whether the bytes after a function are mere padding, and so count as part of it. -ENOMEM. */
int binary_owns_padding(const struct binary *binary, uint32_t index);

/* The function that has @name among its names, in any of the forms "foo/1", "foo/a.c/1" and, for
 * a global one, "foo". Sets *out to FUNCTION_NONE if there is none. 0 or -ENOMEM. */
int binary_function_named(const struct binary *binary, const char *name, uint32_t *out);

/* The data object that holds @address, or NULL. */
const struct symbol *binary_object_at(const struct binary *binary, uint64_t address);

/* BOLT's name for @symbol: "foo", "foo/1" or, @with_file, "foo/a.c/1". Made in @arena if it is not
 * the symbol's own; NULL when out of memory. */
const char *symbol_full_name(const struct symbol *symbol, bool with_file, struct arena *arena);

/* The blocks of a function (binary/cfg.h), built on first use. NULL when out of memory. */
const struct cfg *binary_cfg(const struct binary *binary, uint32_t function);
