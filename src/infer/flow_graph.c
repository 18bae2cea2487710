#include "infer/flow_graph.h"

#include "binary/arch.h"

/* A function of the routine that has blocks. */
struct member {
	uint32_t function, first_block;
	const struct cfg *cfg;
};

/* The targets that some indirect jumps share. */
struct dispatch {
	const struct member *member;
	const struct block *block; /* one of those that end in such a jump */
};

struct builder {
	struct flow_graph *graph;
	VEC(struct member) members;
	VEC(struct dispatch) dispatches;
	uint32_t first_dispatch; /* the index of the first block after the code */
	bool is_out_of_memory;
};

static const char *const fatal_functions[] = {
	"abort",       "exit",		"_exit",	  "__assert_fail",   "__stack_chk_fail",
	"__cxa_throw", "__cxa_rethrow", "_Unwind_Resume", "_ZSt9terminatev",
};

static bool never_returns(const struct function *function)
{
	size_t length = strcspn(function->name, "@/");

	for (size_t i = 0; i < ARRAY_SIZE(fatal_functions); i++)
		if (starts_with(function->name, fatal_functions[i]) &&
		    strlen(fatal_functions[i]) == length)
			return true;
	return starts_with(function->name, "_ZSt") && strstr(function->name, "__throw_");
}

static uint32_t block_at(const struct builder *builder, uint64_t address)
{
	vec_foreach (member, &builder->members) {
		const struct function *function =
			&builder->graph->binary->functions.items[member->function];

		if (function_holds(function, address))
			return member->first_block +
			       cfg_block_at(member->cfg, (uint32_t)(address - function->address));
	}
	return FLOW_OUTSIDE;
}

static void add_edge(struct builder *builder, uint32_t from, uint32_t to, uint32_t offset,
		     enum flow_edge_kind kind)
{
	struct flow_graph *graph = builder->graph;
	struct flow_block *block = &graph->blocks.items[from];

	if (!block->edge_count)
		block->first_edge = (uint32_t)graph->edges.count;
	if (vec_push(&graph->edges, (struct flow_edge){ from, to, offset, kind, 0 }) < 0) {
		builder->is_out_of_memory = true;
		return;
	}
	block->edge_count++;
	if (to == FLOW_OUTSIDE || to >= builder->first_dispatch)
		return;
	graph->blocks.items[to].predecessor_count++;
	graph->blocks.items[to].ways_in |= 1 << kind;
}

static void add_call(struct builder *builder, struct flow_call call)
{
	struct flow_graph *graph = builder->graph;
	struct flow_block *block = &graph->blocks.items[call.block];
	uint32_t callee = binary_function_at(graph->binary, call.target);

	if (callee == FUNCTION_NONE)
		return;
	if (call.edge == FLOW_OUTSIDE && never_returns(&graph->binary->functions.items[callee]))
		block->flags |= FLOW_DIES;
	if (graph->binary->functions.items[callee].address == call.target)
		call.callee = callee;
	else if (callee == block->function)
		return; /* a call that only pushes an address, or a jump into the padding */
	if (vec_push(&graph->calls, call) < 0)
		builder->is_out_of_memory = true;
	else
		block->call_count++;
}

static void add_direct_branch(struct builder *builder, uint32_t index, uint32_t offset,
			      const struct insn *insn)
{
	struct flow_call call = { index, offset, FLOW_OUTSIDE, FUNCTION_NONE, insn->target, 1 };
	uint32_t to = FLOW_OUTSIDE;

	if (insn->kind != INSN_CALL) {
		to = block_at(builder, insn->target);
		call.edge = (uint32_t)builder->graph->edges.count;
		add_edge(builder, index, to, offset,
			 insn->kind == INSN_JUMP ? FLOW_JUMP : FLOW_CONDITIONAL);
	}
	if (to == FLOW_OUTSIDE)
		add_call(builder, call);
}

static bool has_same_targets(const struct dispatch *a, const struct dispatch *b)
{
	if (!a->block->successor_count && !b->block->successor_count)
		return true;
	return a->member == b->member && a->block->first_successor == b->block->first_successor &&
	       a->block->successor_count == b->block->successor_count;
}

static void add_indirect_jump(struct builder *builder, uint32_t index, uint32_t offset,
			      struct dispatch dispatch)
{
	uint32_t at = 0;

	while (at < builder->dispatches.count &&
	       !has_same_targets(&builder->dispatches.items[at], &dispatch))
		at++;
	if (at == builder->dispatches.count && vec_push(&builder->dispatches, dispatch) < 0)
		builder->is_out_of_memory = true;
	else
		add_edge(builder, index, builder->first_dispatch + at, offset, FLOW_DISPATCH);
}

static void note_condition(struct flow_block *block, const struct arch *arch, const uint8_t *code,
			   const struct insn *insn)
{
	struct instruction instruction = { .length = insn->length, .kind = insn->kind };
	struct token token;

	memcpy(instruction.bytes, code, insn->length);
	token = arch->describe_condition(&instruction);
	block->question = token.question;
	block->is_taken_on_no = token.is_inverse;
}

static enum operation operation_of_branch(enum insn_kind kind)
{
	if (insn_is_call(kind))
		return OPERATION_CALL;
	return kind == INSN_CONDITIONAL ? OPERATION_CONDITIONAL : OPERATION_JUMP;
}

/* Returns whether execution can go on after the instruction. */
static bool read_insn(struct builder *builder, struct dispatch source, uint32_t index,
		      uint32_t offset)
{
	struct flow_graph *graph = builder->graph;
	struct flow_block *block = &graph->blocks.items[index];
	const struct arch *arch = graph->binary->image->arch;
	const uint8_t *code = graph->binary->functions.items[block->function].code + offset;
	struct insn insn = insn_decode(arch, code, flow_address(graph, block, offset));
	struct work work = arch->classify(code);

	if (insn_is_branch(insn.kind))
		work.operation = operation_of_branch(insn.kind);
	builder->is_out_of_memory |=
		vec_push(&graph->insns, (struct flow_insn){ offset, work.operation }) < 0;
	if (work.comparison != COMPARISON_NONE)
		block->comparison = work.comparison;
	if (work.operation != OPERATION_NOP)
		block->flags &= ~FLOW_IS_PADDING;
	block->flags |= (work.operation == OPERATION_STORE ? FLOW_STORES : 0) |
			(insn.kind == INSN_INDIRECT_CALL ? FLOW_CALLS_INDIRECTLY : 0) |
			(insn.kind == INSN_RETURN ? FLOW_RETURNS : 0) |
			(insn.kind == INSN_TRAP ? FLOW_DIES : 0);
	if (insn.kind == INSN_CONDITIONAL)
		note_condition(block, arch, code, &insn);
	if (insn_is_direct(insn.kind))
		add_direct_branch(builder, index, offset, &insn);
	if (insn.kind == INSN_INDIRECT_JUMP)
		add_indirect_jump(builder, index, offset, source);
	return !insn_is_barrier(insn.kind);
}

static void read_block(struct builder *builder, const struct member *member, uint32_t number)
{
	struct flow_graph *graph = builder->graph;
	const struct block *source = &member->cfg->blocks[number];
	uint32_t index = member->first_block + number;
	struct flow_block *block = &graph->blocks.items[index];
	bool goes_on = true;

	block->function = member->function;
	block->start = source->start;
	block->last = source->last;
	block->first_call = (uint32_t)graph->calls.count;
	block->first_insn = (uint32_t)graph->insns.count;
	block->flags = FLOW_IS_PADDING | (member > builder->members.items ? FLOW_IN_FRAGMENT : 0) |
		       (source->flags & (BLOCK_ENTRY | BLOCK_LANDING_PAD) ? FLOW_IS_ENTERED : 0);
	for (size_t at = source->start; goes_on && at <= source->last;
	     at = bitmap_next(member->cfg->instructions, at + 1, member->cfg->size))
		goes_on = read_insn(builder, (struct dispatch){ member, source }, index,
				    (uint32_t)at);
	block->insn_count = (uint32_t)graph->insns.count - block->first_insn;
	if (goes_on && (source->flags & BLOCK_FALLS_THROUGH))
		add_edge(builder, index, index + 1, source->last, FLOW_FALL_THROUGH);
}

static void add_cases(struct builder *builder, uint32_t index, const struct dispatch *dispatch)
{
	const uint32_t *successors = dispatch->member->cfg->successors;

	for (uint32_t i = 0; i < dispatch->block->successor_count; i++)
		add_edge(builder, index,
			 dispatch->member->first_block +
				 successors[dispatch->block->first_successor + i],
			 0, FLOW_CASE);
}

/* A jump without a known table is a tail call, or leads to code that nothing else leads to. */
static void assume_cases(struct builder *builder, uint32_t index)
{
	const struct flow_block *blocks = builder->graph->blocks.items;

	add_edge(builder, index, FLOW_OUTSIDE, 0, FLOW_ASSUMED);
	for (uint32_t i = 1; i < builder->first_dispatch; i++) {
		uint32_t padding =
			(blocks[i - 1].flags & FLOW_IS_PADDING) && !blocks[i - 1].predecessor_count;

		if (blocks[i].predecessor_count <= padding &&
		    !(blocks[i].flags & (FLOW_IS_PADDING | FLOW_IS_ENTERED)))
			add_edge(builder, index, i, 0, FLOW_ASSUMED);
	}
}

static int add_blocks(struct flow_graph *graph, size_t count)
{
	if (vec_reserve(&graph->blocks, count) < 0)
		return -ENOMEM;
	while (count--)
		graph->blocks.items[graph->blocks.count++] =
			(struct flow_block){ .function = FUNCTION_NONE, .flags = FLOW_HAS_NO_CODE };
	return 0;
}

static int list_members(struct builder *builder, uint32_t head)
{
	struct flow_graph *graph = builder->graph;

	routine_foreach (function, graph->binary, head) {
		struct member member = { function, (uint32_t)graph->blocks.count,
					 binary_cfg(graph->binary, function) };

		if (!member.cfg)
			return -ENOMEM;
		if (!member.cfg->block_count && function == head)
			return 0;
		if (!member.cfg->block_count)
			continue;
		if (vec_push(&builder->members, member) < 0 ||
		    add_blocks(graph, member.cfg->block_count) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int build(struct builder *builder, uint32_t head)
{
	struct flow_graph *graph = builder->graph;

	if (add_blocks(graph, 1) < 0 || list_members(builder, head) < 0)
		return -ENOMEM;
	builder->first_dispatch = (uint32_t)graph->blocks.count;
	add_edge(builder, 0, builder->members.count ? 1 : FLOW_OUTSIDE, 0, FLOW_ASSUMED);
	vec_foreach (member, &builder->members)
		for (uint32_t i = 0; i < member->cfg->block_count; i++)
			read_block(builder, member, i);
	if (add_blocks(graph, builder->dispatches.count) < 0)
		return -ENOMEM;
	for (uint32_t i = 0; i < builder->dispatches.count; i++)
		add_cases(builder, builder->first_dispatch + i, &builder->dispatches.items[i]);
	for (uint32_t i = builder->first_dispatch; i < graph->blocks.count; i++)
		if (!graph->blocks.items[i].edge_count)
			assume_cases(builder, i);
	return builder->is_out_of_memory ? -ENOMEM : 0;
}

int flow_graph_build(struct flow_graph *graph, const struct binary *binary, uint32_t head)
{
	struct builder builder = { .graph = graph };
	int ret;

	graph->binary = binary;
	ret = build(&builder, head);
	vec_free(&builder.members);
	vec_free(&builder.dispatches);
	return ret;
}

static bool is_last(const struct flow_graph *graph, const struct flow_block *block)
{
	flow_edge_foreach (edge, graph, block)
		if (edge->to == FLOW_OUTSIDE)
			return true;
	return !block->edge_count;
}

/* Adds to the bitmap @goals every block that leads to one of them. 0 or -ENOMEM. */
static int add_ancestors(const struct flow_graph *graph, uint64_t *goals)
{
	size_t count = graph->blocks.count, depth = 0;
	/* The edges into each block form a list, whose links are indices plus one. */
	uint32_t *first = calloc(2 * count + graph->edges.count, sizeof(*first)), *stack, *next;

	if (!first)
		return -ENOMEM;
	stack = first + count;
	next = stack + count;
	for (uint32_t i = 0; i < graph->edges.count; i++) {
		uint32_t to = graph->edges.items[i].to;

		if (to == FLOW_OUTSIDE)
			continue;
		next[i] = first[to];
		first[to] = i + 1;
	}
	for (uint32_t i = 0; i < count; i++)
		if (bitmap_has(goals, i))
			stack[depth++] = i;
	while (depth) {
		for (uint32_t link = first[stack[--depth]]; link; link = next[link - 1]) {
			uint32_t from = graph->edges.items[link - 1].from;

			if (bitmap_has(goals, from))
				continue;
			bitmap_add(goals, from);
			stack[depth++] = from;
		}
	}
	free(first);
	return 0;
}

int flow_graph_cut_endless_loops(struct flow_graph *graph, const uint64_t *seen)
{
	uint64_t *is_free = bitmap_new(graph->blocks.count);
	int ret;

	if (!is_free)
		return -ENOMEM;
	for (size_t i = 0; i < graph->blocks.count; i++)
		if (bitmap_has(seen, i) || is_last(graph, &graph->blocks.items[i]))
			bitmap_add(is_free, i);
	ret = add_ancestors(graph, is_free);
	vec_foreach (edge, &graph->edges) {
		if (ret < 0 || edge->to > edge->from || bitmap_has(is_free, edge->from))
			continue;
		edge->to = FLOW_OUTSIDE;
		edge->kind = FLOW_ASSUMED;
	}
	free(is_free);
	return ret;
}

void flow_graph_free(struct flow_graph *graph)
{
	vec_free(&graph->blocks);
	vec_free(&graph->edges);
	vec_free(&graph->calls);
	vec_free(&graph->insns);
}
