/* cfg.h - the basic blocks of a function, cut where BOLT cuts them.
 *
 * A call does not end a block, and a conditional branch shares its block with a jump that follows.
 * Threads: read-only.
 */
#pragma once

#include "base/sort.h"
#include "binary/binary.h"

enum block_flag {
	BLOCK_ENTRY = 1, /* the function's start, or reached from outside it */
	BLOCK_LANDING_PAD = 2,
	BLOCK_FALLS_THROUGH = 4,	 /* the next block is a successor */
	BLOCK_ENDS_IN_CALL = 8,		 /* or in a conditional tail call */
	BLOCK_ENDS_IN_UNKNOWN_JUMP = 16, /* an indirect jump without a jump table */
	/* The address of its jump table is loaded in another block. BOLT takes the nearest load
	 * before the jump, which need not be the one that execution passes. */
	BLOCK_GUESSES_TABLE = 32,
};

struct block {
	uint32_t start; /* it reaches to the next block's, or to the function's size */
	uint32_t last;	/* the offset of its last instruction */
	/* Distinct blocks of this function: a taken branch's target before the fall-through, a
	 * table's targets by address. */
	uint32_t first_successor, successor_count;
	uint8_t flags;
};

struct cfg {
	/* 0 for a PLT function and for one that cannot be decoded. Nothing else is set then. */
	uint32_t block_count;
	uint32_t size; /* the function's */
	const struct block *blocks;
	const uint32_t *successors;
	const uint64_t *instructions; /* a bitmap of the offsets at which one starts */
};

/* The index of the block that holds @offset. */
static inline uint32_t cfg_block_at(const struct cfg *cfg, uint32_t offset)
{
	return (uint32_t)count_up_to(cfg->blocks + 1, cfg->block_count - 1, start, offset);
}

static inline uint32_t cfg_block_bytes(const struct cfg *cfg, uint32_t index)
{
	return (index + 1 < cfg->block_count ? cfg->blocks[index + 1].start : cfg->size) -
	       cfg->blocks[index].start;
}

static inline bool cfg_has_edge(const struct cfg *cfg, uint32_t from, uint32_t to)
{
	const struct block *block = &cfg->blocks[from];
	const uint32_t *successors = cfg->successors + block->first_successor;
	uint32_t left = block->successor_count;

	/* More than two are a table's, and so in order. */
	while (left > 2) {
		successors += successors[left / 2] <= to ? left / 2 : 0;
		left -= left / 2;
	}
	return left && (successors[0] == to || successors[left - 1] == to);
}
