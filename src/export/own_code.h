/* own_code.h - tells two programs from two builds of one, where both are mostly the same library.
 *
 * Such programs match well by their profiles, since the library has nearly all the counts. What
 * differs is their own code: `main`, and all that it reaches before it comes to functions that both
 * have alike. Between two builds of one program that is the code that was edited, and most of its
 * blocks still match. Between two programs, few do. A build with other compiler flags, or with a
 * profile, changes most blocks too, but it keeps the names of its many functions.
 */
#pragma once

#include "binary/binary.h"

/* Below this share of matching own code, two binaries are different programs. */
#define OWN_CODE_MIN_PERCENT 40.0

/* The share of the own code of @old that is found again in @new, which has the same architecture.
 * Neither is BOLTed. It is 100 unless both have a `main`. 0 or -ENOMEM. */
int own_code_match(const struct binary *old, const struct binary *new, double *percent);
