/* A symbol can refer back to its own parts, so a short one may stand for an endless name. The
 * work is bounded here, since libiberty bounds only its depth. */
#include "base/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

#define RUST_HASH_DIGITS 16

struct printer {
	char *text;
	size_t length; /* passes the buffer's size once the name is too long */
	jmp_buf too_long;
};

static void print_piece(const char *piece, size_t length, void *context)
{
	struct printer *printer = context;

	if (printer->length + length < DEMANGLE_BUFFER_BYTES)
		memcpy(printer->text + printer->length, piece, length);
	printer->length += length;
	if (printer->length < DEMANGLE_BUFFER_BYTES)
		return;
	/* libiberty holds memory only while it prints a Rust identifier that is not ASCII. */
	for (size_t i = 0; i < length; i++)
		if (piece[i] & 0x80)
			return;
	longjmp(printer->too_long, 1);
}

/* Whether the tree, with every back reference spelled out, has at most *@budget nodes. libiberty
 * searches a pack expansion in that form before it prints any of it. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the symbol is long */
static bool is_small(const struct demangle_component *node, int *budget)
{
	if (!node)
		return true;
	if (--*budget < 0)
		return false;
	switch (node->type) {
	case DEMANGLE_COMPONENT_BUILTIN_TYPE:
	case DEMANGLE_COMPONENT_CHARACTER:
	case DEMANGLE_COMPONENT_EXTENDED_BUILTIN_TYPE:
	case DEMANGLE_COMPONENT_FIXED_TYPE:
	case DEMANGLE_COMPONENT_FUNCTION_PARAM:
	case DEMANGLE_COMPONENT_NAME:
	case DEMANGLE_COMPONENT_NUMBER:
	case DEMANGLE_COMPONENT_OPERATOR:
	case DEMANGLE_COMPONENT_SUB_STD:
	case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
	case DEMANGLE_COMPONENT_UNNAMED_TYPE:
		return true;
	case DEMANGLE_COMPONENT_CTOR:
		return is_small(node->u.s_ctor.name, budget);
	case DEMANGLE_COMPONENT_DTOR:
		return is_small(node->u.s_dtor.name, budget);
	case DEMANGLE_COMPONENT_EXTENDED_OPERATOR:
		return is_small(node->u.s_extended_operator.name, budget);
	case DEMANGLE_COMPONENT_DEFAULT_ARG:
	case DEMANGLE_COMPONENT_LAMBDA:
		return is_small(node->u.s_unary_num.sub, budget);
	default:
		return is_small(node->u.s_binary.left, budget) &&
		       is_small(node->u.s_binary.right, budget);
	}
}

static bool print_tree(struct demangle_component *tree, int options, struct printer *printer)
{
	if (setjmp(printer->too_long))
		return false;
	return cplus_demangle_print_callback(options, tree, print_piece, printer);
}

static bool print_cxx(const char *mangled, enum demangle_style style, struct printer *printer)
{
	int options = DMGL_ANSI | (style == DEMANGLE_FULL ? DMGL_PARAMS | DMGL_RET_DROP : 0);
	int budget = DEMANGLE_BUFFER_BYTES;
	void *memory = NULL;
	struct demangle_component *tree = cplus_demangle_v3_components(mangled, options, &memory);
	bool is_done = tree && is_small(tree, &budget) && print_tree(tree, options, printer);

	free(memory);
	return is_done;
}

static bool print_rust(const char *mangled, struct printer *printer)
{
	if (setjmp(printer->too_long))
		return false;
	return rust_demangle_callback(mangled, 0, print_piece, printer);
}

/* Rust's older symbols look like C++, may hold dots, and end in a hash. NULL for any other. */
static const char *end_of_rust_hash(const char *symbol)
{
	for (const char *at = symbol; (at = strstr(at, "17h"));) {
		at += strlen("17h");
		if (strspn(at, "0123456789abcdef") == RUST_HASH_DIGITS &&
		    at[RUST_HASH_DIGITS] == 'E')
			return at + RUST_HASH_DIGITS + 1;
	}
	return NULL;
}

const char *demangle(const char *symbol, enum demangle_style style, struct demangle_buffer *buffer)
{
	char mangled[DEMANGLE_SYMBOL_MAX_BYTES + 1];
	struct printer printer = { .text = buffer->text };
	const char *hash_end, *suffix;
	bool is_done;

	if (symbol[0] != '_' || (symbol[1] != 'Z' && symbol[1] != 'R'))
		return symbol;
	if (strnlen(symbol, sizeof(mangled)) == sizeof(mangled))
		return symbol;
	hash_end = end_of_rust_hash(symbol);
	suffix = hash_end ? hash_end : symbol;
	suffix += strcspn(suffix, ".@/");
	*(char *)mempcpy(mangled, symbol, (size_t)(suffix - symbol)) = '\0';
	is_done = hash_end || symbol[1] == 'R' ? print_rust(mangled, &printer)
					       : print_cxx(mangled, style, &printer);
	if (!is_done || printer.length + strlen(suffix) >= sizeof(buffer->text))
		return symbol;
	memcpy(buffer->text + printer.length, suffix, strlen(suffix) + 1);
	return buffer->text;
}
