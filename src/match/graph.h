/* graph.h - routines as alignment sees them: what each block of a flow graph does, and its partner.
 *
 * A node is a block that holds code. An arc is an edge, except that a jump through a table has an
 * arc to each of its cases. An old graph may hold several routines, which no arc joins.
 */
#pragma once

#include "infer/flow_graph.h"
#include "match/pairing.h"
#include "match/token.h"

#define NODE_NONE UINT32_MAX

enum {
	SIGNATURE_WORDS = 8
};

enum shape {
	SHAPE_EXIT,	/* no arcs */
	SHAPE_STRAIGHT, /* one arc */
	SHAPE_DECISION, /* two arcs: for yes, then for no */
	SHAPE_SWITCH,	/* a jump table's arcs, by node */
};

enum node_flag {
	NODE_START = 1 << 0, /* of its routine */
	NODE_ENTRY = 1 << 1,
	NODE_LANDING_PAD = 1 << 2,
	NODE_UNKNOWN_JUMP = 1 << 3,
	NODE_COLD = 1 << 4,    /* the compiler thought so: it traps, or lies in a fragment */
	NODE_TRIVIAL = 1 << 5, /* it only shuffles registers on the way to another node */
};

/* Consecutive items in one of the graph's vecs. */
struct slice {
	uint32_t first, count;
};

#define slice_foreach(item, vec, slice) \
	for (__auto_type item = (slice).count ? (vec).items + (slice).first : NULL; \
	     (item) && (item) < (vec).items + (slice).first + (slice).count; (item)++)

struct node {
	struct place place;
	uint32_t bytes;
	struct slice arcs, sites, keys;
	struct slice sources; /* the arcs that land here from nodes that are not trivial */
	uint32_t landing;     /* the first node from here on that is not trivial */
	uint32_t fork;	      /* the first node from here on that is not straight */
	uint8_t shape, flags;

	/* A set of bits, a few for each token and label. */
	uint64_t signature[SIGNATURE_WORDS];
	uint32_t signature_bits;
	/* Of a decision: the instruction that decides it, and the one before that. */
	uint32_t tests[2][LEVEL_COUNT];
	uint8_t question;

	/* Set by alignment. An old node knows only of an exclusive partner. */
	uint32_t partner;
	bool is_exclusive; /* else the partner is merely alike, and its count does not apply */
	bool is_ambiguous; /* another old node is as much alike */
	bool has_lent;	   /* of an old node: it is some new node's partner, if not exclusively */
	bool is_crossed;   /* this one's yes is the partner's no */
	float confidence;  /* from 0 to 1 */
	float trust;	   /* of an old decision: how far a new one has taken over its odds */

	double count;
	double arrivals; /* the part of the count that no arc brings */
};

struct arc {
	uint32_t from, to; /* `to` is NODE_NONE for a conditional tail call */
	uint32_t offset;   /* of the instruction that a profile names as the source */
	uint32_t edge; /* in the routine's flow graph; for a case, the one out of its dispatch */
	bool is_taken;
	double count, mispreds;
};

/* A call, a tail call or an indirect jump. */
struct call_site {
	uint32_t node, offset;
	uint8_t kind;	      /* enum insn_kind */
	bool is_carried;      /* of an old one: some new site has taken its targets */
	struct place callee;  /* of a direct one */
	uint64_t label;	      /* the callee's, or a hash of an indirect one's operand */
	struct slice targets; /* where the profile saw it go, other than along arcs */
	double count;	      /* of those */
};

struct target {
	struct place place;
	uint32_t node; /* if it is in the same routine and the site is no call */
	double count, mispreds;
};

struct member {
	uint32_t function, first_node;
	const struct cfg *cfg;
};

struct graph {
	VEC(struct node) nodes; /* routine by routine, each from its start */
	VEC(struct arc) arcs;
	VEC(uint32_t) sources;
	VEC(struct call_site) sites; /* by node and offset */
	VEC(struct target) targets;
	VEC(uint64_t) keys;	    /* nodes that share one are worth comparing */
	VEC(struct member) members; /* of the routine added last */
};

/*
 * Adds the routine of @flow, whose block 1 becomes the first new node. Without @memo the nodes get
 * no keys, signatures or labels, and cannot be aligned. 0 or -ENOMEM.
 */
int graph_add(struct graph *graph, const struct flow_graph *flow, const struct pairing *pairing,
	      enum side side, struct token_memo *memo);

/* Of a node that has keys: equal for the same code between the same neighbours. */
uint64_t graph_fingerprint(const struct graph *graph, uint32_t index);

/* The node that holds @place in the routine added last, or NODE_NONE. */
uint32_t graph_node_at(const struct graph *graph, struct place place);

/* The arc between two nodes, or NULL. */
struct arc *graph_arc(const struct graph *graph, uint32_t from, uint32_t to);

/* The node that @arc leads to once trivial ones are passed, or NODE_NONE. */
static inline uint32_t graph_landing(const struct graph *graph, const struct arc *arc)
{
	return arc->to == NODE_NONE ? NODE_NONE : graph->nodes.items[arc->to].landing;
}

/* Empties the graph, and keeps its memory. */
void graph_clear(struct graph *graph);
void graph_free(struct graph *graph);
