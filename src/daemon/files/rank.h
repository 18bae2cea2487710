/* rank.h - what the stored files of a binary hold, known without opening them.
 *
 * The store keeps a rank and a hash of the code with each file, and lets a companion give way to
 * one of higher rank. From the highest bits down, a rank says whether the file was seen to fit the
 * code, whether it has BAT, how many symbols the binary has with it, and what its other parts are.
 * So the fullest symbols win in any order of arrival, and a debug file that came first and turns
 * out not to fit gives way to any that does.
 *
 * Threads: any.
 */
#pragma once

#include "binary/parts.h"
#include "store/store.h"

/* The rank of a file as the code, or as a debug file that waits for its code. */
uint32_t rank_alone(const struct contents *file, enum store_role role);

/* Its rank as a companion that fits the code of @binary, or 0 if it would not be worth keeping. */
uint32_t rank_as_companion(const struct store_binary *binary, const struct contents *file);

/* What the code and a companion that fits it hold together. */
struct contents rank_contents(const struct store_binary *binary);

/* A mask of enum part, which includes those of a companion that has not been checked. */
unsigned rank_all_parts(const struct store_binary *binary);

/* Ranks the files of @binary, here and in the store, if format 1 stored them. With
 * @checks_companion it also does so if the companion came before the code. Then it reads the files:
 * call it outside an event loop. */
int rank_review(struct store *store, struct store_binary *binary, bool checks_companion,
		struct diag *diag);
