/* token.h - an instruction as hashes of rising strictness, from capstone's decoding.
 *
 * Threads: one at a time for each memo.
 */
#pragma once

#include "match/code.h"

/* Programs repeat few distinct instructions, and capstone is slow. A memo serves one
 * architecture, and is freed with free(). NULL when out of memory. */
struct token_memo *token_memo_new(void);

/* Most of the time of token_of() is a cache miss, unless this has been called a little earlier. */
void token_prefetch(const struct token_memo *memo, const struct instruction *instruction);

struct token token_of(struct token_memo *memo, const struct arch *arch,
		      const struct instruction *instruction);
