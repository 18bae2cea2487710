#include "formats/count_lines.h"

#include "base/parallel.h"
#include "binary/debug_info.h"
#include "binary/probes.h"

/* One stretch of a function's code, as DWARF describes it. */
struct piece {
	uint64_t start, end;
	const struct unit *unit;
	uint32_t scope;
	const char *name;
	bool is_entry;	 /* a branch to its start is a call */
	bool is_counted; /* it, or a piece of the same name, ran */
	struct line_body body;
};

VEC_STRUCT(body_list, struct line_body);

struct counting {
	const struct binary *binary;
	const struct address_counts *counts;
	unsigned style;
	struct arena *names;
	VEC(struct piece) pieces;			/* by address */
	struct body_list scratch[PARALLEL_MAX_WORKERS]; /* a body for each scope of a function */
};

/* LLVM packs three fields into a discriminator: base, duplication factor and copy. This takes the
 * lowest one away. It is the bit 1 if it is 0, and otherwise has 7 or 14 bits. */
static uint32_t take_field(uint32_t *packed)
{
	uint32_t bits = *packed;

	if (bits & 1) {
		*packed >>= 1;
		return 0;
	}
	*packed >>= bits & 0x40 ? 14 : 7;
	return (bits >> 1 & 0x1f) | (bits & 0x40 ? bits >> 2 & 0xfe0 : 0);
}

/* The position of @line in @scope. *@factor is how many of its executions one instruction does. */
static uint64_t position_in(const struct scope *scope, uint32_t line, uint32_t discriminator,
			    unsigned style, uint32_t *factor)
{
	uint32_t offset = (line - scope->declaration_line) & 0xffff, base;

	*factor = 1;
	if (style != LINE_STYLE_PLAIN)
		return line_position(offset, style == LINE_STYLE_GCC ? 0 : discriminator);
	/* Three empty fields with bits above them are LLVM's mark of a probe's index. */
	if ((discriminator & 7) == 7)
		return line_position(offset, discriminator >> 3 & 0xffff);
	base = take_field(&discriminator);
	*factor = take_field(&discriminator);
	*factor += !*factor;
	return line_position(offset, base);
}

/* A symbol without any suffix, as clones and fragments of one function share it. */
static uint64_t hash_stem(const struct function *function)
{
	return function->symbol ? hash_bytes(0, function->symbol, strcspn(function->symbol, "."))
				: function->address;
}

VEC_STRUCT(address_list, uint64_t);

/* Lists the functions that ran or were called, and their namesakes. */
static int list_functions(const struct counting *counting, struct address_list *addresses)
{
	const struct binary *binary = counting->binary;
	bool *is_marked = address_counts_mark_functions(counting->counts);
	struct sort_pair *stems = malloc((binary->functions.count + 1) * sizeof(*stems));
	size_t count = 0;
	int ret = -ENOMEM;

	if (!is_marked || !stems)
		goto out;
	vec_foreach (function, &binary->functions)
		if (is_marked[function_index(binary, function)])
			stems[count++] = (struct sort_pair){ .key = hash_stem(function) };
	if (sort_pairs(stems, count) < 0)
		goto out;
	vec_foreach (function, &binary->functions) {
		if (sort_pairs_find(stems, count, hash_stem(function)) &&
		    vec_push(addresses, function->address) < 0)
			goto out;
	}
	ret = 0;
out:
	free(stems);
	free(is_marked);
	return ret;
}

/* The mangled name of the C++ function at @address, less any suffix; @name if it has none. Of a
 * constructor's or destructor's aliases, the last in order is the one that GCC compiles. NULL when
 * out of memory. */
static const char *name_for_gcc(struct counting *counting, uint64_t address, const char *name)
{
	const struct binary *binary = counting->binary;
	const struct symbol *symbols = binary->symbols.items;
	const char *mangled = "";
	char *stem;

	if (starts_with(name, "_Z"))
		return name;
	for (size_t i = count_up_to(symbols, binary->symbols.count, address, address);
	     i && symbols[i - 1].address == address; i--)
		if (starts_with(symbols[i - 1].name, "_Z") &&
		    strcmp(symbols[i - 1].name, mangled) > 0)
			mangled = symbols[i - 1].name;
	if (!*mangled)
		return name;
	stem = arena_concat(counting->names, mangled);
	if (stem)
		stem[strcspn(stem, ".")] = '\0';
	return stem;
}

/* Adds the piece that holds @address, and those after it in the same function of the binary. */
static int add_pieces(struct counting *counting, const struct unit *unit, uint64_t address)
{
	const struct binary *binary = counting->binary;
	const struct scope_range *ranges = unit->scopes.functions.items;
	size_t count = unit->scopes.functions.count,
	       at = count_up_to(ranges, count, start, address);
	uint64_t end = address + binary->functions.items[binary_function_at(binary, address)].size;

	for (at -= at > 0; at < count && ranges[at].start < end; at++) {
		struct piece piece = { ranges[at].start, ranges[at].end, unit,
				       .scope = ranges[at].scope,
				       .name = unit->scopes.all.items[ranges[at].scope].name };
		size_t known = counting->pieces.count;

		if (piece.end <= address || !*piece.name ||
		    (known && counting->pieces.items[known - 1].end > piece.start))
			continue;
		if (counting->style == LINE_STYLE_GCC)
			piece.name = name_for_gcc(counting, piece.start, piece.name);
		if (!piece.name || vec_push(&counting->pieces, piece) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Adds the pieces of the functions at @addresses, whose units are @units. */
static int add_functions(struct counting *counting, const struct address_list *addresses,
			 const struct unit *const *units, struct unplaced *unplaced)
{
	const struct binary *binary = counting->binary;

	for (size_t i = 0; i < addresses->count; i++) {
		uint64_t start = addresses->items[i];
		const struct function *function =
			&binary->functions.items[binary_function_at(binary, start)];
		bool has_piece;

		if (units[i] && !units[i]->scopes.has_declaration_lines) {
			unplaced_add(unplaced, counting->counts, function, "lines of declarations",
				     "-fdebug-info-for-profiling or full -g");
			continue;
		}
		if (units[i] && add_pieces(counting, units[i], start) < 0)
			return -ENOMEM;
		has_piece = counting->pieces.count &&
			    counting->pieces.items[counting->pieces.count - 1].end > start;
		unplaced_add(unplaced, counting->counts, function,
			     has_piece ? NULL : "source lines", "-g");
	}
	return 0;
}

static int find_pieces(struct counting *counting, struct unplaced *unplaced, struct diag *diag)
{
	struct address_list addresses = { 0 };
	VEC(const struct unit *) units = { 0 };
	int ret;

	if (list_functions(counting, &addresses) < 0 || vec_reserve(&units, addresses.count) < 0) {
		ret = diag_nomem(diag);
		goto out;
	}
	ret = debug_info_units(counting->binary, addresses.items, addresses.count, units.items,
			       diag);
	if (ret == 0 && add_functions(counting, &addresses, units.items, unplaced) < 0)
		ret = diag_nomem(diag);
out:
	vec_free(&units);
	vec_free(&addresses);
	return ret;
}

/* Whether a symbol at the piece's start has the function's own name, as no fragment's does. */
static bool has_own_symbol(const struct binary *binary, const struct piece *piece)
{
	const struct symbol *symbols = binary->symbols.items;
	size_t length = strlen(piece->name);

	for (size_t i = count_up_to(symbols, binary->symbols.count, address, piece->start);
	     i && symbols[i - 1].address == piece->start; i--)
		if (canonical_name_length(symbols[i - 1].name) == length &&
		    starts_with(symbols[i - 1].name, piece->name))
			return true;
	return false;
}

/* Whether a branch to one of several pieces of a name is a call. llvm-profgen takes none to a clone
 * such as foo.constprop.0 for one, but GCC makes clones only after it has read the profile. */
static bool is_entry(const struct counting *counting, const struct piece *piece)
{
	const struct binary *binary = counting->binary;
	uint32_t index = binary_function_at(binary, piece->start);

	if (counting->style != LINE_STYLE_GCC || index == FUNCTION_NONE)
		return has_own_symbol(binary, piece);
	return binary->functions.items[index].address == piece->start &&
	       binary->functions.items[index].parent == FUNCTION_NONE;
}

/* Judges the pieces of each name together. */
static int judge_pieces(struct counting *counting)
{
	struct piece *pieces = counting->pieces.items;
	size_t count = counting->pieces.count;
	struct sort_pair *order = malloc((count + 1) * sizeof(*order));

	if (!order)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		order[i] =
			(struct sort_pair){ hash_bytes(0, pieces[i].name, strlen(pieces[i].name)),
					    i };
	if (sort_pairs(order, count) < 0) {
		free(order);
		return -ENOMEM;
	}
	for (size_t first = 0, end = 0; first < count; first = end) {
		bool has_run = false;

		for (; end < count && order[end].key == order[first].key; end++)
			has_run |= executions_within(&counting->counts->executions,
						     pieces[order[end].value].start,
						     pieces[order[end].value].end);
		for (size_t i = first; i < end; i++) {
			struct piece *piece = &pieces[order[i].value];

			piece->is_counted = has_run;
			piece->is_entry = end == first + 1 || is_entry(counting, piece);
		}
	}
	free(order);
	return 0;
}

static struct piece *entry_at(const struct counting *counting, uint64_t address)
{
	struct piece *pieces = counting->pieces.items;
	size_t below = count_up_to(pieces, counting->pieces.count, start, address);

	if (!below || pieces[below - 1].start != address || !pieces[below - 1].is_entry)
		return NULL;
	return &pieces[below - 1];
}

/* A walk over the instructions of one piece. */
struct walk {
	const struct counting *counting;
	const struct piece *piece;
	const struct scope *scopes; /* the function's, from its own on */
	struct line_body *bodies;   /* one for each of those; it has a name once it is used */
	size_t scope_count;
	struct unit_cursor cursor;
};

/* The body for the instruction at @address, and its position there; NULL if it has none. */
static struct line_body *locate(struct walk *walk, uint64_t address, uint64_t *position,
				uint32_t *factor)
{
	struct source_position source = unit_cursor_move(&walk->cursor, address);
	uint32_t index = source.scope - walk->piece->scope;

	if (source.scope == SCOPE_NONE || index >= walk->scope_count)
		return NULL;
	*position = position_in(&walk->scopes[index], source.line, source.discriminator,
				walk->counting->style, factor);
	walk->bodies[index].name = walk->scopes[index].name;
	return &walk->bodies[index];
}

static int count_instruction(struct walk *walk, uint64_t address, unsigned bytes, uint64_t count)
{
	struct line_count line, *last;
	uint32_t factor;
	struct line_body *body = locate(walk, address, &line.position, &factor);

	if (!body)
		return 0;
	body->total = count_add(body->total, count_multiply(count, bytes));
	line.count = count_multiply(count, factor);
	last = body->lines.count ? &body->lines.items[body->lines.count - 1] : NULL;
	if (!last || last->position != line.position)
		return vec_push(&body->lines, line);
	last->count = MAX(last->count, line.count);
	return 0;
}

static int count_instructions(struct walk *walk)
{
	const struct image *image = walk->counting->binary->image;
	const struct executions *executions = &walk->counting->counts->executions;
	uint64_t address = walk->piece->start;
	const struct section *section = image_section_at(image, address);
	const struct sort_pair *step = executions_at(executions, address);
	uint64_t end = MIN(walk->piece->end, section->address + section->size);

	walk->cursor = unit_cursor_at(walk->piece->unit, address);
	while (section->bytes && address < end) {
		const uint8_t *code = section_bytes_at(section, address);
		unsigned bytes = insn_decode(image->arch, code, address).length;

		step = executions_move(executions, step, address);
		if (bytes && count_instruction(walk, address, bytes, step->value) < 0)
			return -ENOMEM;
		address += bytes ? bytes : image->arch->insn_alignment;
	}
	return 0;
}

static int count_calls(struct walk *walk)
{
	const struct trace_list *branches = &walk->counting->counts->branches;
	size_t next = count_up_to(branches->items, branches->count, from, walk->piece->start - 1);

	walk->cursor = unit_cursor_at(walk->piece->unit, walk->piece->start);
	for (; next < branches->count && branches->items[next].from < walk->piece->end; next++) {
		const struct trace *branch = &branches->items[next];
		const struct piece *callee = entry_at(walk->counting, branch->to);
		uint64_t position;
		uint32_t factor;
		struct line_body *body =
			callee ? locate(walk, branch->from, &position, &factor) : NULL;

		if (body && line_body_add_call(body, position, callee->name, branch->count) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Moves each body that was used into its caller's, from the innermost out. */
static int nest_bodies(struct walk *walk)
{
	for (size_t i = walk->scope_count - 1; i > 0; i--) {
		const struct scope *scope = &walk->scopes[i];
		size_t parent = scope->parent - walk->piece->scope;
		struct line_body *body = &walk->bodies[i];
		uint32_t factor;

		if (!line_name_is_usable(body->name) || scope->parent == SCOPE_NONE)
			continue;
		body->position =
			position_in(&walk->scopes[parent], scope->call_line,
				    scope->call_discriminator, walk->counting->style, &factor);
		walk->bodies[parent].name = walk->scopes[parent].name;
		if (line_body_adopt(&walk->bodies[parent], body) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int count_piece(void *context, size_t index, unsigned worker)
{
	struct counting *counting = context;
	struct piece *piece = &counting->pieces.items[index];
	struct body_list *scratch = &counting->scratch[worker];
	struct walk walk = { counting, piece,
			     .scopes = &piece->unit->scopes.all.items[piece->scope] };
	int ret = -ENOMEM;

	walk.scope_count = walk.scopes->end - piece->scope;
	if (vec_reserve(scratch, walk.scope_count) < 0)
		return -ENOMEM;
	walk.bodies = memset(scratch->items, 0, walk.scope_count * sizeof(*walk.bodies));
	if ((piece->is_counted && count_instructions(&walk) < 0) || count_calls(&walk) < 0)
		goto out;
	ret = nest_bodies(&walk);
out:
	piece->body = walk.bodies[0];
	if (piece->body.name)
		piece->body.name = piece->name;
	for (size_t i = 1; i < walk.scope_count; i++)
		line_body_free(&walk.bodies[i]);
	return ret;
}

static int count_pieces(struct counting *counting, struct line_body *root)
{
	if (judge_pieces(counting) < 0 ||
	    parallel_for(counting->pieces.count, count_piece, counting) < 0)
		return -ENOMEM;
	vec_foreach (branch, &counting->counts->branches) {
		struct piece *callee = entry_at(counting, branch->to);

		if (!callee)
			continue;
		callee->body.name = callee->name;
		callee->body.head = count_add(callee->body.head, branch->count);
	}
	vec_foreach (piece, &counting->pieces)
		if (line_name_is_usable(piece->body.name) &&
		    line_body_adopt(root, &piece->body) < 0)
			return -ENOMEM;
	return line_body_settle(root, LINE_MERGE_MAX);
}

int count_lines(const struct address_counts *counts, unsigned style, struct arena *names,
		struct line_body *root, struct unplaced *unplaced, struct diag *diag)
{
	struct counting counting = { counts->binary, counts, .style = style, .names = names };
	int ret = find_pieces(&counting, unplaced, diag);

	if (ret < 0)
		goto out;
	ret = count_pieces(&counting, root) < 0 ? diag_nomem(diag) : 0;
out:
	vec_foreach (piece, &counting.pieces)
		line_body_free(&piece->body);
	for (size_t i = 0; i < ARRAY_SIZE(counting.scratch); i++)
		vec_free(&counting.scratch[i]);
	vec_free(&counting.pieces);
	return ret;
}
