/* diag.h - why a call failed, in words for the user.
 *
 * The code that knows the cause describes it, callers may add where it happened, and the code
 * that decides what happens next reports it once. The text is one line without control
 * characters, whatever a symbol, label or path held.
 */
#pragma once

#include "base/util.h"

struct diag {
	char text[768];
};

/* Describes the failure and yields @error, a negative errno. */
#define diag_fail(diag, error, ...) (diag_set(diag, __VA_ARGS__), (error))
#define diag_nomem(diag) diag_fail(diag, -ENOMEM, "out of memory")

/* Like diag_fail() for a failed system call: appends strerror(errno) and yields -errno. */
#define diag_errno(diag, ...) diag_negative(diag_set_errno(diag, __VA_ARGS__))

/* Puts "context: " before the description and yields @error. */
#define diag_wrap(diag, error, ...) (diag_prepend(diag, __VA_ARGS__), (error))

void diag_set(struct diag *diag, const char *format, ...) PRINTF_LIKE(2, 3);
int diag_set_errno(struct diag *diag, const char *format, ...) PRINTF_LIKE(2, 3);
void diag_prepend(struct diag *diag, const char *format, ...) PRINTF_LIKE(2, 3);

static inline int diag_negative(int error)
{
	return error < 0 ? error : -EIO;
}
