/* count_lines.h - counts by address to counts by source line, by llvm-profgen's rules.
 *
 * Every instruction of a function that ran is looked up, so lines that did not run get a count of
 * 0, which tells the compiler that they are cold. An instruction adds its count times its bytes to
 * the total of each body in its inline stack. Its line gets its count times the duplication factor
 * in its discriminator, which undoes unrolling. A branch to a function's entry counts as a call at
 * the branch's line, and towards the callee's head. Functions of one name are one function.
 *
 * Two rules go further. A unit that does not say where its functions are declared is left out,
 * since its lines would get the wrong offsets. And GCC describes a C++ function that is local to
 * its file by its bare name, which overloads and methods share, so its own format takes the symbol.
 */
#pragma once

#include "base/arena.h"
#include "formats/address_counts.h"
#include "formats/line_profile.h"

/* Fills in the zeroed @root, on all cores, and settles it, and the zeroed @unplaced. The names are
 * borrowed from the binary and from @names. Free @root whatever the result. It fails as
 * debug_info_units() does. */
int count_lines(const struct address_counts *counts, unsigned style, struct arena *names,
		struct line_body *root, struct unplaced *unplaced, struct diag *diag);
