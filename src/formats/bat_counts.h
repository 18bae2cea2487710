/* bat_counts.h - a BOLTed binary's counts by address, as its original would have had them.
 *
 * DWARF describes the compiler's code, but BAT maps only the starts of blocks and their branches.
 * That is enough, since all instructions between two branches run equally often: the count at each
 * entry of BAT goes to the original's instructions from that entry up to the next branch.
 *
 * BOLT deletes padding, and the jumps that its layout makes needless. In the original these run
 * whenever control passes from the block before them to the block after, so they get that count.
 */
#pragma once

#include "formats/address_counts.h"

/* Appends to the lists of @out, whose binary is the original, in no order. Of the branches, only
 * those between functions are kept. @bolted needs its executions. 0 or -ENOMEM. */
int bat_counts_translate(const struct address_counts *bolted, struct address_counts *out);
