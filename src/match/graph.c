#include "match/graph.h"

#include "base/hash.h"

enum {
	/* How far a chain of trivial or straight nodes is followed. It may be a loop. */
	MAX_CHAIN = 8,
	MAX_LABEL_KEYS = 4,
	BITS_PER_LABEL = 6,
	LOOKAHEAD = 16, /* instructions */
};

/* Reads one block after another. */
struct reader {
	struct graph *graph;
	const struct flow_graph *flow;
	uint32_t first_node;
	const struct pairing *pairing;
	enum side side;
	uint32_t head;
	struct token_memo *memo;
	struct walk walk;
	/* A ring of the member's next instructions, by their index in the flow graph. */
	struct instruction ahead[LOOKAHEAD];
	uint32_t next_insn, end_insn;
	bool is_out_of_memory;
};

/* What the instructions of the block so far add up to. */
struct reading {
	struct node *node;
	uint32_t index;
	uint32_t next_call, end_call; /* of the flow graph's */
	uint64_t hashes[LEVEL_COUNT];
	uint32_t previous[LEVEL_COUNT];
	bool has_substance;
};

uint32_t graph_node_at(const struct graph *graph, struct place place)
{
	vec_foreach (member, &graph->members)
		if (member->function == place.function && place.offset < member->cfg->size)
			return member->first_node + cfg_block_at(member->cfg, place.offset);
	return NODE_NONE;
}

struct arc *graph_arc(const struct graph *graph, uint32_t from, uint32_t to)
{
	const struct node *node = &graph->nodes.items[from];
	struct slice arcs = node->arcs;

	if (node->shape == SHAPE_SWITCH) {
		size_t below = count_up_to(graph->arcs.items + arcs.first, arcs.count, to, to);

		arcs = (struct slice){ arcs.first + (uint32_t)below - 1, below > 0 };
	}
	slice_foreach (arc, graph->arcs, arcs)
		if (arc->to == to)
			return arc;
	return NULL;
}

static void add_key(struct reader *reader, struct node *node, uint64_t key)
{
	if (vec_push(&reader->graph->keys, key) < 0)
		reader->is_out_of_memory = true;
	else
		node->keys.count++;
}

static void add_arc(struct reader *reader, struct reading *reading, const struct flow_edge *edge,
		    uint32_t offset)
{
	struct arc arc = {
		.from = reading->index,
		.to = edge->to == FLOW_OUTSIDE ? NODE_NONE : reader->first_node + edge->to - 1,
		.offset = offset,
		.edge = (uint32_t)(edge - reader->flow->edges.items),
		.is_taken = edge->kind != FLOW_FALL_THROUGH,
	};

	if (vec_push(&reader->graph->arcs, arc) < 0)
		reader->is_out_of_memory = true;
	else
		reading->node->arcs.count++;
}

static void add_site(struct reader *reader, struct reading *reading,
		     const struct instruction *instruction, struct place callee, uint64_t label)
{
	struct call_site site = { .node = reading->index,
				  .offset = instruction->offset,
				  .kind = instruction->kind,
				  .callee = callee,
				  .label = label };

	if (vec_push(&reader->graph->sites, site) < 0)
		reader->is_out_of_memory = true;
	else
		reading->node->sites.count++;
}

static void sign(struct node *node, uint64_t hash)
{
	size_t bit = hash % (64 * SIGNATURE_WORDS);

	node->signature_bits += !bitmap_has(node->signature, bit);
	bitmap_add(node->signature, bit);
}

static void read_token(struct reader *reader, struct reading *reading, struct token token,
		       uint64_t label)
{
	struct node *node = reading->node;

	if (token.role == ROLE_NONE)
		return;
	for (int i = 0; label && i < BITS_PER_LABEL; i++)
		sign(node, label >> 10 * i);
	if (label && node->keys.count < MAX_LABEL_KEYS)
		add_key(reader, node, label);
	for (int level = token.role == ROLE_SHUFFLE ? LEVEL_EXACT : 0; level < LEVEL_COUNT;
	     level++) {
		token.hashes[level] += level == LEVEL_OPCODE ? 0 : (uint32_t)label;
		sign(node, token.hashes[level]);
		/* A sum, because schedulers reorder instructions. */
		reading->hashes[level] += token.hashes[level];
	}
	if (token.role == ROLE_SHUFFLE)
		return;
	if (token.role == ROLE_COMPUTE) {
		memcpy(node->tests[0], token.hashes, sizeof(token.hashes));
		memcpy(node->tests[1], reading->previous, sizeof(token.hashes));
	}
	memcpy(reading->previous, token.hashes, sizeof(token.hashes));
	reading->has_substance = true;
}

static void read_instruction(struct reader *reader, struct reading *reading,
			     const struct instruction *instruction)
{
	const struct function *function = reader->walk.function;
	struct token token = { .role = ROLE_MOVE };
	uint64_t label = 0;

	if (reader->memo) {
		token = token_of(reader->memo, reader->walk.binary->image->arch, instruction);
		if (instruction->kind == INSN_CALL ||
		    instruction->reference - function->address >= function->max_size)
			label = pairing_reference_label(reader->pairing, reader->side, reader->head,
							instruction);
	}
	if (instruction->kind != INSN_JUMP || label)
		read_token(reader, reading, token, label);
	if (reading->next_call < reading->end_call &&
	    reader->flow->calls.items[reading->next_call].offset == instruction->offset) {
		reading->next_call++;
		add_site(reader, reading, instruction,
			 code_place(reader->walk.binary, instruction->reference), label);
	}
	if (instruction->kind == INSN_INDIRECT_CALL || instruction->kind == INSN_INDIRECT_JUMP)
		add_site(reader, reading, instruction, (struct place){ PLACE_EXTERNAL, 0 },
			 label + token.hashes[LEVEL_FIELDS]);
	reading->node->flags |= instruction->kind == INSN_TRAP ? NODE_COLD : 0;
}

static void read_edges(struct reader *reader, struct reading *reading,
		       const struct flow_block *block)
{
	const struct flow_graph *flow = reader->flow;

	flow_edge_foreach (edge, flow, block) {
		if (edge->kind == FLOW_DISPATCH) {
			if (!(reading->node->flags & NODE_UNKNOWN_JUMP))
				flow_edge_foreach (onward, flow, &flow->blocks.items[edge->to])
					if (onward->kind == FLOW_CASE)
						add_arc(reader, reading, onward, edge->offset);
		} else if (edge->kind != FLOW_JUMP || edge->to != FLOW_OUTSIDE) {
			add_arc(reader, reading, edge, edge->offset);
		}
	}
}

static void finish_node(struct reader *reader, struct reading *reading,
			const struct flow_block *block)
{
	struct node *node = reading->node;
	struct arc *arcs = node->arcs.count ? &reader->graph->arcs.items[node->arcs.first] : NULL;

	if (node->arcs.count == 2 && reader->flow->edges.items[arcs->edge].kind == FLOW_CONDITIONAL)
		node->shape = SHAPE_DECISION;
	else
		node->shape = node->arcs.count > 1 ? SHAPE_SWITCH : (uint8_t)node->arcs.count;
	if (node->shape == SHAPE_DECISION && block->is_taken_on_no) {
		struct arc taken = arcs[0];

		arcs[0] = arcs[1];
		arcs[1] = taken;
	}
	if (arcs && node->arcs.count == 1 && arcs->to != NODE_NONE && !reading->has_substance &&
	    !(node->flags & (NODE_START | NODE_LANDING_PAD)))
		node->flags |= NODE_TRIVIAL;
	if (!reader->memo)
		return;
	if (node->shape == SHAPE_DECISION)
		add_key(reader, node,
			hash_number(node->tests[0][LEVEL_FIELDS], node->tests[1][LEVEL_FIELDS]));
	for (int level = 0; level < LEVEL_COUNT; level++)
		add_key(reader, node, hash_number(reading->hashes[level], (uint64_t)level));
	add_key(reader, node, 0); /* for its context */
}

/* Decodes some instructions past @index too, so that their tokens are at hand in time. */
static const struct instruction *instruction_at(struct reader *reader, uint32_t index)
{
	for (; reader->next_insn < MIN(index + LOOKAHEAD, reader->end_insn); reader->next_insn++) {
		struct instruction *instruction = &reader->ahead[reader->next_insn % LOOKAHEAD];

		reader->walk.offset = reader->flow->insns.items[reader->next_insn].offset;
		code_next(&reader->walk, instruction);
		if (reader->memo)
			token_prefetch(reader->memo, instruction);
	}
	return &reader->ahead[index % LOOKAHEAD];
}

static void read_block(struct reader *reader, const struct member *member, uint32_t number)
{
	struct graph *graph = reader->graph;
	uint32_t index = member->first_node + number;
	const struct flow_block *block =
		&reader->flow->blocks.items[index - reader->first_node + 1];
	uint8_t flags = member->cfg->blocks[number].flags;
	struct reading reading = { .node = &graph->nodes.items[index],
				   .index = index,
				   .next_call = block->first_call,
				   .end_call = block->first_call + block->call_count };

	*reading.node = (struct node){
		.place = { member->function, block->start },
		.bytes = cfg_block_bytes(member->cfg, number),
		.arcs.first = (uint32_t)graph->arcs.count,
		.sites.first = (uint32_t)graph->sites.count,
		.keys.first = (uint32_t)graph->keys.count,
		.flags = (index == reader->first_node ? NODE_START : 0) |
			 (block->flags & FLOW_IN_FRAGMENT ? NODE_COLD : 0) |
			 (flags & BLOCK_ENTRY ? NODE_ENTRY : 0) |
			 (flags & BLOCK_LANDING_PAD ? NODE_LANDING_PAD : 0) |
			 (flags & BLOCK_ENDS_IN_UNKNOWN_JUMP ? NODE_UNKNOWN_JUMP : 0),
		.question = block->question,
		.partner = NODE_NONE,
	};
	for (uint32_t i = 0; i < block->insn_count; i++)
		read_instruction(reader, &reading, instruction_at(reader, block->first_insn + i));
	read_edges(reader, &reading, block);
	finish_node(reader, &reading, block);
}

static uint32_t follow_chain(const struct graph *graph, uint32_t index, bool only_trivial)
{
	for (int i = 0; i < MAX_CHAIN; i++) {
		const struct node *node = &graph->nodes.items[index];

		if (node->shape != SHAPE_STRAIGHT ||
		    (only_trivial && !(node->flags & NODE_TRIVIAL)) ||
		    graph->arcs.items[node->arcs.first].to == NODE_NONE)
			break;
		index = graph->arcs.items[node->arcs.first].to;
	}
	return index;
}

/* The node that has @arc among its sources, or NULL. */
static struct node *fed_by(const struct graph *graph, const struct arc *arc)
{
	if (arc->to == NODE_NONE || (graph->nodes.items[arc->from].flags & NODE_TRIVIAL))
		return NULL;
	return &graph->nodes.items[graph_landing(graph, arc)];
}

static int link_sources(struct graph *graph, struct slice nodes, struct slice arcs)
{
	if (vec_reserve(&graph->sources, arcs.count) < 0)
		return -ENOMEM;
	for (uint32_t i = nodes.first; i < nodes.first + nodes.count; i++) {
		graph->nodes.items[i].landing = follow_chain(graph, i, true);
		graph->nodes.items[i].fork = follow_chain(graph, i, false);
	}
	slice_foreach (arc, graph->arcs, arcs)
		if (fed_by(graph, arc))
			fed_by(graph, arc)->sources.count++;
	slice_foreach (node, graph->nodes, nodes) {
		graph->sources.count += node->sources.count;
		node->sources =
			(struct slice){ (uint32_t)graph->sources.count - node->sources.count, 0 };
	}
	slice_foreach (arc, graph->arcs, arcs) {
		struct node *node = fed_by(graph, arc);

		if (node)
			graph->sources.items[node->sources.first + node->sources.count++] =
				(uint32_t)(arc - graph->arcs.items);
	}
	return 0;
}

/* A node's keys end with its hash at each level, and then that of its context. */
static uint64_t *context_key(const struct graph *graph, uint32_t index)
{
	const struct slice *keys = &graph->nodes.items[index].keys;

	return &graph->keys.items[keys->first + keys->count - 1];
}

uint64_t graph_fingerprint(const struct graph *graph, uint32_t index)
{
	const uint64_t *context = context_key(graph, index);

	return *context + context[LEVEL_FIELDS - LEVEL_COUNT];
}

/* Blends each node's hash with those of its predecessors and successors. */
static void blend_contexts(struct graph *graph, struct slice arcs)
{
	const int own = LEVEL_CONSTANTS - LEVEL_COUNT;

	slice_foreach (arc, graph->arcs, arcs) {
		uint64_t *from, *to;

		if (!fed_by(graph, arc))
			continue;
		from = context_key(graph, arc->from);
		to = context_key(graph, graph_landing(graph, arc));
		*from += hash_number(from[own], to[own]);
		*to += ~hash_number(from[own], to[own]);
	}
}

/* Also makes room for their nodes. */
static int list_members(struct graph *graph, const struct flow_graph *flow)
{
	size_t next = 1;

	graph->members.count = 0;
	while (next < flow->blocks.count && flow->blocks.items[next].function != FUNCTION_NONE) {
		uint32_t function = flow->blocks.items[next].function;
		struct member member = { function, (uint32_t)(graph->nodes.count + next - 1),
					 binary_cfg(flow->binary, function) };

		if (!member.cfg || vec_push(&graph->members, member) < 0)
			return -ENOMEM;
		next += member.cfg->block_count;
	}
	if (vec_reserve(&graph->nodes, next - 1) < 0)
		return -ENOMEM;
	graph->nodes.count += next - 1;
	return 0;
}

int graph_add(struct graph *graph, const struct flow_graph *flow, const struct pairing *pairing,
	      enum side side, struct token_memo *memo)
{
	const struct binary *binary = flow->binary;
	struct slice nodes = { (uint32_t)graph->nodes.count, 0 };
	struct slice arcs = { (uint32_t)graph->arcs.count, 0 };
	struct reader reader = { .graph = graph,
				 .flow = flow,
				 .first_node = nodes.first,
				 .pairing = pairing,
				 .side = side,
				 .memo = memo };

	if (list_members(graph, flow) < 0)
		return -ENOMEM;
	vec_foreach (member, &graph->members) {
		const struct flow_block *last =
			&flow->blocks.items[member->first_node - nodes.first +
					    member->cfg->block_count];

		reader.head = graph->members.items->function;
		reader.end_insn = last->first_insn + last->insn_count;
		reader.walk = (struct walk){
			binary, &binary->functions.items[member->function], 0, { 0 }
		};
		for (uint32_t i = 0; i < member->cfg->block_count; i++)
			read_block(&reader, member, i);
	}
	nodes.count = (uint32_t)graph->nodes.count - nodes.first;
	arcs.count = (uint32_t)graph->arcs.count - arcs.first;
	if (reader.is_out_of_memory || link_sources(graph, nodes, arcs) < 0)
		return -ENOMEM;
	if (memo)
		blend_contexts(graph, arcs);
	return 0;
}

void graph_clear(struct graph *graph)
{
	graph->nodes.count = graph->arcs.count = graph->sources.count = graph->sites.count = 0;
	graph->targets.count = graph->keys.count = graph->members.count = 0;
}

void graph_free(struct graph *graph)
{
	vec_free(&graph->nodes);
	vec_free(&graph->arcs);
	vec_free(&graph->sources);
	vec_free(&graph->sites);
	vec_free(&graph->targets);
	vec_free(&graph->keys);
	vec_free(&graph->members);
}
