#include "binary/cfg.h"

#include "binary/jump_tables.h"

/* How an instruction leaves its block. */
enum ending {
	ENDING_NONE,
	ENDING_CONDITIONAL,
	ENDING_CONDITIONAL_TAIL_CALL,
	ENDING_JUMP,
	ENDING_INDIRECT_JUMP,
	ENDING_RETURN,
	ENDING_STOP, /* a tail call or a trap */
};

struct builder {
	const struct binary *binary;
	const struct references *references;
	const struct function *function;
	VEC(struct listing) members; /* the function's own comes first */
	struct jump_tables tables;
	/* Bitmaps of offsets, in one allocation. */
	uint64_t *starts, *entries, *landing_pads;
	uint64_t *addressed;	 /* what an indirect jump without a table may reach */
	uint64_t *blocks_before; /* for each word of `starts`: the blocks that start before it */
	VEC(struct block) blocks;
	VEC(uint32_t) successors;
	/* Stand-ins that hold the successors which indirect jumps share. */
	struct block *any_in_table; /* by table */
	struct block any_addressed;
	bool is_addressed_linked;
};

static const struct listing *own_listing(const struct builder *builder)
{
	return builder->members.items;
}

static inline enum ending ending_of(const struct function *function, const struct insn_found *insn)
{
	bool is_inside = function_holds(function, insn->target);

	/* A branch to the padding stands for __builtin_unreachable(), and BOLT makes it a nop. */
	if (insn_is_direct(insn->kind) && insn->target == function->address + function->size &&
	    function->size < function->max_size)
		return ENDING_NONE;
	switch (insn->kind) {
	case INSN_CONDITIONAL:
		return is_inside ? ENDING_CONDITIONAL : ENDING_CONDITIONAL_TAIL_CALL;
	case INSN_JUMP:
		return is_inside ? ENDING_JUMP : ENDING_STOP;
	case INSN_INDIRECT_JUMP:
		return ENDING_INDIRECT_JUMP;
	case INSN_RETURN:
		return ENDING_RETURN;
	case INSN_TRAP:
		return ENDING_STOP;
	default:
		return ENDING_NONE;
	}
}

/* Starts a block at @address, and adds it to @also, if an instruction of the function is there. */
static inline bool label(struct builder *builder, uint64_t address, uint64_t *also)
{
	uint64_t offset = address - builder->function->address;

	if (offset >= builder->function->size || !bitmap_has(own_listing(builder)->starts, offset))
		return false;
	bitmap_add(builder->starts, offset);
	bitmap_add(also, offset);
	return true;
}

static void label_landing_pad(void *context, uint64_t pad)
{
	struct builder *builder = context;

	label(builder, pad, builder->landing_pads);
}

static void label_referenced(struct builder *builder)
{
	const struct references *references = builder->references;

	for (size_t i = references_from(references, builder->function->address);
	     i < references->count && function_holds(builder->function, references->items[i].key);
	     i++)
		label(builder, references->items[i].key,
		      references->items[i].value == REFERENCE_ENTRY ? builder->entries
								    : builder->addressed);
}

/* False if a branch goes into the middle of an instruction: the decoding cannot be trusted. */
static bool place_labels(struct builder *builder)
{
	const struct function *function = builder->function;

	if (!label(builder, function->address, builder->entries))
		return false;
	vec_foreach (insn, &own_listing(builder)->branches)
		if (insn_is_direct(insn->kind) && function_holds(function, insn->target) &&
		    !label(builder, insn->target, builder->starts))
			return false;
	label_referenced(builder);
	vec_foreach (member, &builder->members) {
		const struct function *part = member->function;

		if (part->lsda)
			unwind_landing_pads(image_section_at(builder->binary->image, part->lsda),
					    (struct frame){ part->address, part->size, part->lsda },
					    label_landing_pad, builder);
	}
	vec_foreach (table, &builder->tables.tables) {
		uint64_t *also = table->owner == function ? builder->addressed : builder->entries;

		for (size_t i = 0; i < table->target_count; i++)
			label(builder, builder->tables.targets.items[table->first_target + i],
			      also);
	}
	return true;
}

/* Starts a block after each ending, but for a jump that joins the block before it. */
static void cut_after_endings(struct builder *builder)
{
	const struct listing *listing = own_listing(builder);
	const struct function *function = builder->function;

	vec_foreach (insn, &listing->branches) {
		enum ending ending = ending_of(function, insn);
		size_t next;

		if (ending == ENDING_NONE)
			continue;
		next = bitmap_next(listing->starts, insn->offset + 1, function->size);
		if ((ending == ENDING_CONDITIONAL || ending == ENDING_STOP) &&
		    insn + 1 < listing->branches.items + listing->branches.count &&
		    insn[1].offset == next && ending_of(function, insn + 1) == ENDING_JUMP)
			continue;
		bitmap_add(builder->starts, next);
	}
}

/* How many blocks start at or before @offset. */
static uint32_t blocks_up_to(const struct builder *builder, size_t offset)
{
	return (uint32_t)builder->blocks_before[offset / 64] +
	       bits_set(builder->starts[offset / 64] << (63 - offset % 64));
}

static int make_blocks(struct builder *builder)
{
	size_t size = builder->function->size, words = bitmap_words(size);

	for (size_t i = 1; i < words; i++)
		builder->blocks_before[i] =
			builder->blocks_before[i - 1] + bits_set(builder->starts[i - 1]);
	if (vec_reserve(&builder->blocks, blocks_up_to(builder, size)) < 0 ||
	    vec_reserve(&builder->successors, 2 * builder->blocks.capacity) < 0)
		return -ENOMEM;
	for (size_t start = 0, end; start < size; start = end) {
		struct block block = { .start = (uint32_t)start };

		end = bitmap_next(builder->starts, start + 1, size);
		block.last = (uint32_t)bitmap_previous(own_listing(builder)->starts, end);
		block.flags = (bitmap_has(builder->entries, start) ? BLOCK_ENTRY : 0) |
			      (bitmap_has(builder->landing_pads, start) ? BLOCK_LANDING_PAD : 0);
		builder->blocks.items[builder->blocks.count++] = block;
	}
	return 0;
}

/* A block's successors are added together, and an offset past the end is none. */
static int add_successor(struct builder *builder, struct block *block, uint64_t offset)
{
	uint32_t index;

	if (offset >= builder->function->size)
		return 0;
	index = blocks_up_to(builder, offset) - 1;
	if (!block->successor_count)
		block->first_successor = (uint32_t)builder->successors.count;
	else if (builder->successors.items[builder->successors.count - 1] == index)
		return 0;
	block->successor_count++;
	return vec_push(&builder->successors, index);
}

static int add_successors(struct builder *builder, struct block *block, const uint64_t *offsets)
{
	size_t size = builder->function->size;

	for (size_t at = bitmap_next(offsets, 0, size); at < size;
	     at = bitmap_next(offsets, at + 1, size))
		if (add_successor(builder, block, at) < 0)
			return -ENOMEM;
	return 0;
}

static void share_successors(struct block *block, const struct block *shared)
{
	block->first_successor = shared->first_successor;
	block->successor_count = shared->successor_count;
}

/* Gives each table of the function its successors. */
static int link_tables(struct builder *builder)
{
	const struct jump_tables *tables = &builder->tables;

	if (!tables->jumps.count)
		return 0;
	builder->any_in_table = calloc(tables->tables.count, sizeof(*builder->any_in_table));
	if (!builder->any_in_table)
		return -ENOMEM;
	for (size_t i = 0; i < tables->tables.count; i++) {
		const struct jump_table *table = &tables->tables.items[i];

		for (size_t k = 0; table->owner == builder->function && k < table->target_count;
		     k++)
			if (add_successor(builder, &builder->any_in_table[i],
					  tables->targets.items[table->first_target + k] -
						  builder->function->address) < 0)
				return -ENOMEM;
	}
	return 0;
}

/* An indirect jump in a block that pops the stack is a tail call. */
static bool may_jump_within_function(const struct builder *builder, const struct block *block)
{
	const struct arch *arch = builder->binary->image->arch;

	if (!builder->binary->has_relocations || !arch->pops_stack)
		return false;
	for (size_t at = block->start; at < block->last;
	     at = bitmap_next(own_listing(builder)->starts, at + 1, block->last))
		if (arch->pops_stack(builder->function->code + at))
			return false;
	return true;
}

/* The match of the indirect jump at @offset, if its table has targets; or NULL. */
static const struct table_jump *table_jump_at(const struct jump_tables *tables, uint32_t offset)
{
	size_t below = count_up_to(tables->jumps.items, tables->jumps.count, offset, offset);
	const struct table_jump *jump = below ? &tables->jumps.items[below - 1] : NULL;

	return jump && jump->offset == offset && tables->tables.items[jump->table].target_count
		       ? jump
		       : NULL;
}

static int follow_indirect_jump(struct builder *builder, struct block *block, uint32_t offset)
{
	const struct table_jump *jump = table_jump_at(&builder->tables, offset);
	struct block *shared = &builder->any_addressed;

	if (jump) {
		block->flags |= jump->load < block->start ? BLOCK_GUESSES_TABLE : 0;
		share_successors(block, &builder->any_in_table[jump->table]);
		return 0;
	}
	block->flags |= BLOCK_ENDS_IN_UNKNOWN_JUMP;
	if (!may_jump_within_function(builder, block))
		return 0;
	if (!builder->is_addressed_linked &&
	    add_successors(builder, shared, builder->addressed) < 0)
		return -ENOMEM;
	builder->is_addressed_linked = true;
	share_successors(block, shared);
	return 0;
}

/* Takes the branches of @block from *@next on. */
static int link_block(struct builder *builder, struct block *block, size_t *next)
{
	const struct listing *listing = own_listing(builder);
	const struct function *function = builder->function;
	bool is_last = block + 1 == builder->blocks.items + builder->blocks.count;
	bool goes_on = !is_last;

	for (; *next < listing->branches.count &&
	       listing->branches.items[*next].offset <= block->last;
	     ++*next) {
		const struct insn_found *insn = &listing->branches.items[*next];
		enum ending ending = ending_of(function, insn);

		if (insn->offset == block->last &&
		    (insn_is_call(insn->kind) || ending == ENDING_CONDITIONAL_TAIL_CALL))
			block->flags |= BLOCK_ENDS_IN_CALL;
		if ((ending == ENDING_CONDITIONAL || ending == ENDING_JUMP) &&
		    add_successor(builder, block, insn->target - function->address) < 0)
			return -ENOMEM;
		if (ending == ENDING_INDIRECT_JUMP &&
		    follow_indirect_jump(builder, block, insn->offset) < 0)
			return -ENOMEM;
		goes_on &= ending < ENDING_JUMP;
	}
	return goes_on ? add_successor(builder, block, block[1].start) : 0;
}

static struct cfg *pack(const struct builder *builder, size_t *bytes)
{
	size_t bitmap_bytes = bitmap_words(builder->function->size) * sizeof(uint64_t);
	size_t block_bytes = builder->blocks.count * sizeof(struct block);
	size_t successor_bytes = builder->successors.count * sizeof(uint32_t);
	struct block *blocks;
	struct cfg *cfg;

	*bytes = sizeof(*cfg) + bitmap_bytes + block_bytes + successor_bytes;
	cfg = malloc(*bytes);
	if (!cfg)
		return NULL;
	blocks = mempcpy(cfg + 1, own_listing(builder)->starts, bitmap_bytes);
	*cfg = (struct cfg){
		.block_count = (uint32_t)builder->blocks.count,
		.size = builder->function->size,
		.blocks = blocks,
		.successors = mempcpy(blocks, builder->blocks.items, block_bytes),
		.instructions = (const uint64_t *)(cfg + 1),
	};
	if (successor_bytes)
		memcpy(blocks + cfg->block_count, builder->successors.items, successor_bytes);
	for (uint32_t i = 0; i < cfg->block_count; i++)
		blocks[i].flags |= cfg_has_edge(cfg, i, i + 1) ? BLOCK_FALLS_THROUGH : 0;
	return cfg;
}

static int read_routine(struct builder *builder)
{
	const struct binary *binary = builder->binary;

	routine_foreach (index, binary, function_index(binary, builder->function)) {
		const struct function *member = &binary->functions.items[index];

		if (!function_is_analysable(member))
			continue;
		if (vec_push(&builder->members, (struct listing){ 0 }) < 0)
			return -ENOMEM;
		if (listing_read(&builder->members.items[builder->members.count - 1], binary,
				 member) < 0)
			return -ENOMEM;
	}
	if (!binary->image->arch->match_jump_table)
		return 0;
	return jump_tables_find(binary, builder->references, builder->members.items,
				builder->members.count, &builder->tables);
}

/* Leaves no blocks if the function cannot be decoded. */
static int build(struct builder *builder)
{
	size_t words = bitmap_words(builder->function->size), next_branch = 0;

	builder->references = references_of(builder->binary);
	builder->starts = calloc(5 * words, sizeof(uint64_t));
	if (!builder->references || !builder->starts || read_routine(builder) < 0)
		return -ENOMEM;
	builder->entries = builder->starts + words;
	builder->landing_pads = builder->starts + 2 * words;
	builder->addressed = builder->starts + 3 * words;
	builder->blocks_before = builder->starts + 4 * words;
	if (!own_listing(builder)->is_whole || !place_labels(builder))
		return 0;
	cut_after_endings(builder);
	if (make_blocks(builder) < 0 || link_tables(builder) < 0)
		return -ENOMEM;
	vec_foreach (block, &builder->blocks)
		if (link_block(builder, block, &next_branch) < 0)
			return -ENOMEM;
	return 0;
}

struct cfg *cfg_build(const struct binary *binary, const struct function *function, size_t *bytes)
{
	struct builder builder = { .binary = binary, .function = function };
	struct cfg *cfg = NULL;

	*bytes = sizeof(*cfg);
	if (!function_is_analysable(function) || build(&builder) == 0)
		cfg = builder.blocks.count ? pack(&builder, bytes) : calloc(1, sizeof(*cfg));
	vec_foreach (listing, &builder.members)
		listing_free(listing);
	vec_free(&builder.members);
	jump_tables_free(&builder.tables);
	free(builder.starts);
	free(builder.any_in_table);
	vec_free(&builder.blocks);
	vec_free(&builder.successors);
	return cfg;
}
