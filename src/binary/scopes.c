#include "binary/scopes.h"

#include <dwarf.h>

#include "binary/line_table.h"

/* DW_AT_GNU_discriminator, which elfutils 0.188 has no name for. */
#define ATTRIBUTE_GNU_DISCRIMINATOR 0x2136

enum {
	ORIGIN_SLOTS = 1024
};

/* What all inlined copies of a function share. */
struct origin {
	const void *entry;
	const char *name;
	uint32_t declaration_line;
};

struct walk {
	struct scopes *scopes;
	const struct image *image;
	const uint8_t *unit_end;
	VEC(struct scope_range) ranges;	     /* of all scopes */
	struct origin origins[ORIGIN_SLOTS]; /* the latest for each hash of the entry's place */
};

static uint32_t number_of(Dwarf_Attribute *attribute)
{
	Dwarf_Word number;

	return dwarf_formudata(attribute, &number) == 0 ? (uint32_t)number : 0;
}

static struct origin read_origin(Dwarf_Die *entry)
{
	static const unsigned kinds[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name };
	const char *name = NULL;
	Dwarf_Attribute found;

	for (size_t i = 0; i < ARRAY_SIZE(kinds) && !name; i++)
		name = dwarf_formstring(dwarf_attr_integrate(entry, kinds[i], &found));
	return (struct origin){ entry->addr, name ? name : "",
				number_of(dwarf_attr_integrate(entry, DW_AT_decl_line, &found)) };
}

struct call {
	struct scope *scope;
	Dwarf_Die origin;
};

static int note_call_attribute(Dwarf_Attribute *attribute, void *context)
{
	struct call *call = context;

	if (attribute->code == DW_AT_call_file)
		call->scope->call_file = number_of(attribute);
	else if (attribute->code == DW_AT_call_line)
		call->scope->call_line = number_of(attribute);
	else if (attribute->code == ATTRIBUTE_GNU_DISCRIMINATOR)
		call->scope->call_discriminator = number_of(attribute);
	else if (attribute->code == DW_AT_abstract_origin &&
		 !dwarf_formref_die(attribute, &call->origin))
		call->origin.addr = NULL;
	return DWARF_CB_OK;
}

static struct origin read_call(struct walk *walk, Dwarf_Die *entry, struct scope *scope)
{
	struct call call = { .scope = scope };
	struct origin *known;

	dwarf_getattrs(entry, note_call_attribute, &call, 0);
	if (!call.origin.addr)
		return read_origin(entry);
	known = &walk->origins[(uintptr_t)call.origin.addr % ORIGIN_SLOTS];
	if (known->entry != call.origin.addr)
		*known = read_origin(&call.origin);
	return *known;
}

/* Adds the entry as a scope within @parent. Returns 1 if it did, and 0 if the entry has no code. */
static int add_scope(struct walk *walk, Dwarf_Die *entry, uint32_t parent)
{
	struct scopes *scopes = walk->scopes;
	struct scope_range range = { .scope = (uint32_t)scopes->all.count };
	struct scope scope = { .parent = parent };
	size_t ranges_before = walk->ranges.count;
	struct origin origin;
	Dwarf_Addr base;

	for (ptrdiff_t next = dwarf_ranges(entry, 0, &base, &range.start, &range.end); next > 0;
	     next = dwarf_ranges(entry, next, &base, &range.start, &range.end)) {
		if (range.start >= range.end || !is_linked_code(walk->image, range.start))
			continue;
		if (vec_push(&walk->ranges, range) < 0 ||
		    (parent == SCOPE_NONE && vec_push(&scopes->functions, range) < 0))
			return -ENOMEM;
	}
	/* An inlined call may have no code left but that of the calls within it. */
	if (parent == SCOPE_NONE && walk->ranges.count == ranges_before)
		return 0;
	origin = parent == SCOPE_NONE ? read_origin(entry) : read_call(walk, entry, &scope);
	scope.name = origin.name;
	scope.declaration_line = origin.declaration_line;
	scopes->has_declaration_lines |= origin.declaration_line != 0;
	return vec_push(&scopes->all, scope) < 0 ? -ENOMEM : 1;
}

/*
 * Visits the children of @parent, which lie in the scope @within, and sets *@after to the byte
 * after them. dwarf_siblingof() would read each entry's children again, once for each level above
 * them, so it is only asked about entries that have none.
 */
static int walk_children(struct walk *walk, Dwarf_Die *parent, uint32_t within, unsigned depth,
			 uint8_t **after);

static int visit(struct walk *walk, Dwarf_Die *entry, uint32_t within, unsigned depth,
		 uint8_t **after)
{
	struct scopes *scopes = walk->scopes;
	uint32_t index = (uint32_t)scopes->all.count;
	int tag = dwarf_tag(entry), added = 0, ret;

	if (tag == DW_TAG_invalid)
		return -ENOEXEC;
	if (tag == DW_TAG_subprogram)
		within = SCOPE_NONE;
	if (tag == DW_TAG_subprogram || (tag == DW_TAG_inlined_subroutine && within != SCOPE_NONE))
		added = add_scope(walk, entry, within);
	if (added < 0)
		return added;
	ret = walk_children(walk, entry, added ? index : within, depth + 1, after);
	if (added)
		scopes->all.items[index].end = (uint32_t)scopes->all.count;
	return ret;
}

static int walk_children(struct walk *walk, Dwarf_Die *parent, uint32_t within, unsigned depth,
			 uint8_t **after)
{
	Dwarf_Die entry;
	int ret = dwarf_haschildren(parent) > 0 ? dwarf_child(parent, &entry) : 1;

	if (ret > 0) {
		entry.addr = NULL;
		ret = dwarf_siblingof(parent, &entry);
		*after = entry.addr;
		return ret < 0 ? -ENOEXEC : 0;
	}
	if (ret < 0)
		return -ENOEXEC;
	if (depth > SCOPES_MAX_DEPTH)
		return -ELOOP;
	for (;;) {
		ret = visit(walk, &entry, within, depth, after);
		if (ret < 0 || !*after || *after >= walk->unit_end) {
			*after = NULL;
			return ret;
		}
		if (!**after) {
			++*after;
			return 0;
		}
		entry = (Dwarf_Die){ .addr = *after, .cu = entry.cu };
	}
}

/* A heap of the ranges that hold an address, with the innermost scope's on top. */
VEC_STRUCT(range_heap, struct scope_range);

static int heap_push(struct range_heap *heap, struct scope_range range)
{
	size_t at = heap->count;

	if (vec_push(heap, range) < 0)
		return -ENOMEM;
	for (; at && heap->items[(at - 1) / 2].scope < range.scope; at = (at - 1) / 2)
		heap->items[at] = heap->items[(at - 1) / 2];
	heap->items[at] = range;
	return 0;
}

static void heap_pop(struct range_heap *heap)
{
	struct scope_range *items = heap->items, last = items[--heap->count];
	size_t at = 0;

	for (size_t child = 1; child < heap->count; at = child, child = 2 * at + 1) {
		child += child + 1 < heap->count && items[child + 1].scope > items[child].scope;
		if (items[child].scope <= last.scope)
			break;
		items[at] = items[child];
	}
	items[at] = last;
}

/* Sweeps over the ranges, which @order lists by start. */
static int make_spans(struct walk *walk, const struct sort_pair *order, struct range_heap *open)
{
	size_t next = 0, count = walk->ranges.count;

	while (next < count || open->count) {
		struct scope_span span = { MIN(next < count ? order[next].key : UINT64_MAX,
					       open->count ? open->items->end : UINT64_MAX),
					   SCOPE_NONE };

		while (open->count && open->items->end <= span.address)
			heap_pop(open);
		for (; next < count && order[next].key == span.address; next++)
			if (heap_push(open, walk->ranges.items[order[next].value]) < 0)
				return -ENOMEM;
		if (open->count)
			span.scope = open->items->scope;
		if (vec_push(&walk->scopes->spans, span) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int flatten_ranges(struct walk *walk)
{
	struct sort_pair *order = malloc((walk->ranges.count + 1) * sizeof(*order));
	struct range_heap open = { 0 };
	int ret;

	if (!order)
		return -ENOMEM;
	for (size_t i = 0; i < walk->ranges.count; i++)
		order[i] = (struct sort_pair){ walk->ranges.items[i].start, i };
	ret = sort_pairs(order, walk->ranges.count) < 0 ? -ENOMEM : make_spans(walk, order, &open);
	vec_free(&open);
	free(order);
	return ret;
}

static int compare_ranges(const void *a, const void *b)
{
	const struct scope_range *x = a, *y = b;

	return x->start != y->start ? COMPARE(x->start, y->start) : COMPARE(y->scope, x->scope);
}

int scopes_read(struct scopes *scopes, Dwarf_Die *unit, size_t unit_bytes,
		const struct image *image)
{
	struct walk walk = { scopes, image, .unit_end = (uint8_t *)unit->addr + unit_bytes };
	uint8_t *after;
	int ret = walk_children(&walk, unit, SCOPE_NONE, 0, &after);

	if (ret < 0)
		goto out;
	vec_sort(&scopes->functions, compare_ranges);
	ret = flatten_ranges(&walk);
out:
	vec_free(&walk.ranges);
	return ret;
}

void scopes_free(struct scopes *scopes)
{
	vec_free(&scopes->all);
	vec_free(&scopes->functions);
	vec_free(&scopes->spans);
}
