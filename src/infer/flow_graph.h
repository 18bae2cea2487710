/* flow_graph.h - a routine's blocks, edges and calls, which inference gives counts to.
 *
 * A routine is a function together with its fragments, so a jump between them is an edge like any
 * other. The graph has two kinds of blocks that hold no code. The first block stands for the
 * callers, so that its count is the number of calls even if a loop leads back to the start. And all
 * indirect jumps through one table lead to one dispatch block, which leads to the table's targets.
 * That keeps the graph of an interpreter linear in its size.
 */
#pragma once

#include "binary/cfg.h"
#include "binary/insn.h"
#include "binary/operands.h"

#define FLOW_OUTSIDE UINT32_MAX

enum flow_block_flag {
	FLOW_HAS_NO_CODE = 1 << 0,
	FLOW_IN_FRAGMENT = 1 << 1,
	FLOW_IS_ENTERED = 1 << 2, /* from outside the routine, or by an exception */
	FLOW_RETURNS = 1 << 3,
	FLOW_DIES = 1 << 4, /* it traps, or calls a function such as abort() */
	FLOW_STORES = 1 << 5,
	FLOW_CALLS_INDIRECTLY = 1 << 6,
	FLOW_IS_PADDING = 1 << 7,
};

enum flow_edge_kind {
	FLOW_FALL_THROUGH,
	FLOW_CONDITIONAL, /* a conditional branch that is taken */
	FLOW_JUMP,
	FLOW_DISPATCH, /* from an indirect jump to its dispatch block */
	FLOW_CASE,     /* from a dispatch block to a target that llvm-bolt knows of too */
	FLOW_ASSUMED,  /* no profile may name it: llvm-bolt would call the function stale */
};

struct flow_block {
	uint32_t function;    /* FUNCTION_NONE if it has no code */
	uint32_t start, last; /* the offsets of its first and last instructions */
	uint32_t first_edge, edge_count;
	uint32_t first_call, call_count;
	uint32_t first_insn, insn_count;
	uint32_t predecessor_count;
	uint8_t flags;
	uint8_t ways_in; /* a bit for each enum flow_edge_kind that leads here */
	/* Of its conditional branch, if it has one. */
	uint8_t comparison; /* enum comparison */
	uint8_t question;   /* enum question */
	bool is_taken_on_no;

	double count;
	double arrivals; /* the part of the count that no edge brings */
};

struct flow_edge {
	uint32_t from, to; /* `to` may be FLOW_OUTSIDE */
	uint32_t offset;   /* of the instruction that leaves `from` */
	uint8_t kind;	   /* enum flow_edge_kind */
	double count;
};

/* A direct call, a direct jump out of the routine, or a known target of an indirect call. */
struct flow_call {
	uint32_t block, offset;
	uint32_t edge;	 /* for a jump, its edge; else FLOW_OUTSIDE */
	uint32_t callee; /* the function that starts at `target`, or FUNCTION_NONE */
	uint64_t target;
	double share; /* of the block's runs: 1, but for an indirect call */
};

struct flow_insn {
	uint32_t offset;
	uint8_t operation; /* enum operation */
};

struct flow_graph {
	const struct binary *binary;
	/* The callers, then the code of each member of the routine by address, then dispatch. */
	VEC(struct flow_block) blocks;
	VEC(struct flow_edge) edges; /* by `from`, a conditional branch before what follows it */
	VEC(struct flow_call) calls; /* the direct ones by block, then any others */
	VEC(struct flow_insn) insns; /* by block */
};

/* Fills in the zeroed @graph with the routine that starts with the function @head. If that cannot
 * be cut into blocks, the graph has only its first block. 0 or -ENOMEM; free it either way. */
int flow_graph_build(struct flow_graph *graph, const struct binary *binary, uint32_t head);
void flow_graph_free(struct flow_graph *graph);

/*
 * A loop without a way out would turn without end for each time that it is entered. Unless it leads
 * to a block in the bitmap @seen, it does not turn at all: most are a call that never returns and
 * the jump back that llvm-bolt puts after it. This makes its back edges lead outside. 0 or -ENOMEM.
 */
int flow_graph_cut_endless_loops(struct flow_graph *graph, const uint64_t *seen);

#define flow_edge_foreach(edge, graph, block) \
	for (struct flow_edge *edge = (graph)->edges.items + (block)->first_edge; \
	     (edge) < (graph)->edges.items + (block)->first_edge + (block)->edge_count; (edge)++)

/* Whether it ends in a conditional branch. The first of its two edges is the one that is taken. */
static inline bool flow_block_branches(const struct flow_block *block)
{
	return block->edge_count == 2 && !(block->flags & FLOW_HAS_NO_CODE);
}

static inline uint64_t flow_address(const struct flow_graph *graph, const struct flow_block *block,
				    uint32_t offset)
{
	return graph->binary->functions.items[block->function].address + offset;
}

static inline double flow_call_count(const struct flow_graph *graph, const struct flow_call *call)
{
	return call->edge == FLOW_OUTSIDE ? graph->blocks.items[call->block].count * call->share
					  : graph->edges.items[call->edge].count;
}
