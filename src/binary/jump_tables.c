#include "binary/jump_tables.h"

/* A mention of a table in the code. */
struct use {
	struct jump_table table;
	struct table_jump jump;
	bool is_jump;
};

struct search {
	const struct binary *binary;
	const struct references *references;
	const struct listing *members;
	size_t member_count;
	struct jump_tables *out;
	VEC(struct use) uses;
};

static const struct section *data_section_at(const struct binary *binary, uint64_t address)
{
	const struct section *section = image_section_at(binary->image, address);

	return section && section->bytes && !section_is_code(section) ? section : NULL;
}

static int add_jump(struct search *search, struct table_search *jumps,
		    const struct insn_found *insn)
{
	struct table_match match = { insn->target, insn->offset, 8 };
	struct use use = { .is_jump = true };

	if (!insn->target &&
	    search->binary->image->arch->match_jump_table(jumps, insn->offset, &match) < 0)
		return -ENOMEM;
	if (!data_section_at(search->binary, match.table))
		return 0;
	use.table = (struct jump_table){ .address = match.table,
					 .owner = jumps->listing->function,
					 .entry_bytes = match.entry_bytes,
					 .is_fixed = insn->target };
	use.jump = (struct table_jump){ .offset = insn->offset, .load = match.load };
	return vec_push(&search->uses, use);
}

static int add_matched(struct search *search, const struct listing *listing)
{
	struct table_search jumps = { .listing = listing };
	int ret = 0;

	vec_foreach (insn, &listing->branches) {
		ret = insn->kind == INSN_INDIRECT_JUMP ? add_jump(search, &jumps, insn) : 0;
		if (ret < 0)
			break;
	}
	free(jumps.writes);
	return ret;
}

/* Given relocations, BOLT takes a PIC table whether or not it recognises the jump. */
static int add_referenced(struct search *search, const struct listing *listing)
{
	vec_foreach (address, &listing->loaded_addresses) {
		struct use use = { .table = { .address = *address,
					      .owner = listing->function,
					      .entry_bytes = 4 } };

		if (references_first(search->references, REFERENCE_TABLE, *address, *address + 1) ==
			    *address &&
		    vec_push(&search->uses, use) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Where a table ends at the latest: bounds checks in the code are not read. */
static uint64_t table_limit(const struct search *search, const struct jump_table *table,
			    const struct section *section)
{
	const struct jump_table *end = search->out->tables.items + search->out->tables.count;
	const struct binary *binary = search->binary;
	size_t first = symbols_from(binary, table->address);
	uint64_t limit = section->address + section->size;

	if (table->is_fixed)
		return section->flags & SHF_WRITE ? table->address
						  : table->address + MIN(limit - table->address, 8);
	if (first < binary->symbols.count &&
	    binary->symbols.items[first].address == table->address &&
	    binary->symbols.items[first].size)
		limit = table->address +
			MIN(limit - table->address, binary->symbols.items[first].size);
	limit = references_first(search->references, REFERENCE_TABLE, table->address + 1, limit);
	for (const struct jump_table *next = table; next < end; next++)
		if (next->address != table->address && !next->is_fixed)
			return MIN(limit, next->address);
	return limit;
}

static bool is_instruction(const struct search *search, uint64_t address)
{
	for (size_t i = 0; i < search->member_count; i++) {
		const struct listing *listing = &search->members[i];

		if (function_holds(listing->function, address))
			return bitmap_has(listing->starts, address - listing->function->address);
	}
	return false;
}

static int compare_targets(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int read_targets(struct search *search, struct jump_table *table)
{
	const struct section *section = data_section_at(search->binary, table->address);
	uint64_t limit = table_limit(search, table, section), start = table->owner->address;
	size_t ordinary = 0, special = table->is_fixed;
	bool is_pic = table->entry_bytes == 4;

	table->first_target = search->out->targets.count;
	for (uint64_t at = table->address; limit - at >= table->entry_bytes;
	     at += table->entry_bytes) {
		const uint8_t *entry = section_bytes_at(section, at);
		uint64_t target = is_pic ? table->address + (uint64_t)(int32_t)load_u32(entry)
					 : load_u64(entry);

		if (target == start + table->owner->size) { /* an unreachable case */
			special = 1;
			continue;
		}
		if (!is_instruction(search, target))
			break;
		if (vec_push(&search->out->targets, target) < 0)
			return -ENOMEM;
		special |= target == start;
		ordinary += target != start;
	}
	/* Anything less may be an array of function pointers. */
	if (ordinary + special < 2)
		search->out->targets.count = table->first_target;
	table->target_count = search->out->targets.count - table->first_target;
	if (table->target_count)
		qsort(search->out->targets.items + table->first_target, table->target_count,
		      sizeof(uint64_t), compare_targets);
	return 0;
}

static int compare_uses(const void *left, const void *right)
{
	const struct jump_table *a = &((const struct use *)left)->table;
	const struct jump_table *b = &((const struct use *)right)->table;

	if (a->address != b->address)
		return COMPARE(a->address, b->address);
	if (a->owner != b->owner)
		return COMPARE(a->owner->address, b->owner->address);
	if (a->entry_bytes != b->entry_bytes)
		return COMPARE(a->entry_bytes, b->entry_bytes);
	return COMPARE(a->is_fixed, b->is_fixed);
}

DEFINE_RISING_ORDER(compare_jumps, struct table_jump, offset)

/* Finds the uses of tables in the whole routine, and makes one table of equal ones. */
static int list_tables(struct search *search)
{
	struct jump_tables *out = search->out;

	for (size_t i = 0; i < search->member_count; i++) {
		if (add_matched(search, &search->members[i]) < 0)
			return -ENOMEM;
		if (search->binary->has_relocations &&
		    add_referenced(search, &search->members[i]) < 0)
			return -ENOMEM;
	}
	vec_sort(&search->uses, compare_uses);
	vec_foreach (use, &search->uses) {
		if ((use == search->uses.items || compare_uses(use - 1, use)) &&
		    vec_push(&out->tables, use->table) < 0)
			return -ENOMEM;
		use->jump.table = out->tables.count - 1;
		if (use->is_jump && use->table.owner == search->members->function &&
		    vec_push(&out->jumps, use->jump) < 0)
			return -ENOMEM;
	}
	vec_sort(&out->jumps, compare_jumps);
	return 0;
}

int jump_tables_find(const struct binary *binary, const struct references *references,
		     const struct listing *members, size_t member_count, struct jump_tables *out)
{
	struct search search = { binary, references, members, member_count, out, { 0 } };
	int ret = list_tables(&search);

	vec_free(&search.uses);
	if (ret < 0)
		return ret;
	vec_foreach (table, &out->tables)
		if (read_targets(&search, table) < 0)
			return -ENOMEM;
	return 0;
}

void jump_tables_free(struct jump_tables *tables)
{
	vec_free(&tables->tables);
	vec_free(&tables->targets);
	vec_free(&tables->jumps);
}
