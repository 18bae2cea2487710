/* sketch.h - what is known of the routines that no key could pair: their code in outline, their
 * data, and their callers and callees. */
#pragma once

#include "base/sort.h"
#include "match/pairing.h"

#define SKETCH_NONE UINT32_MAX

enum {
	SKETCH_BINS = 128
};

struct sketch {
	uint32_t function;
	enum side side;
	uint64_t loose_hash;	    /* of its opcodes, in any order */
	uint16_t bins[SKETCH_BINS]; /* how often each opcode and constant occurs */
};

/* A call, a tail call or the taking of an address, of which at least one end has a sketch. */
struct link {
	uint32_t from, to; /* heads */
	uint32_t offset;
	enum side side;
};

/* A vec (base/vec.h) of hashes and indices of sketches. */
struct trait_list {
	struct sort_pair *items;
	size_t count, capacity;
};

struct sketchbook {
	VEC(struct sketch) sketches;
	uint32_t *sketch_of[SIDE_COUNT]; /* by function; or SKETCH_NONE */
	VEC(struct link) links;
	struct trait_list data; /* the labels of the data that each refers to */
};

/* Fills in the zeroed @book, on all cores. 0 or -ENOMEM; free it either way. */
int sketchbook_make(struct sketchbook *book, const struct pairing *pairing);
void sketchbook_free(struct sketchbook *book);

/* From 0 to 1. */
double sketch_similarity(const struct sketch *a, const struct sketch *b);
