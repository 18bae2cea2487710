/* random.h - bytes that nobody can guess, from the kernel. */
#pragma once

#include "base/diag.h"

enum {
	RANDOM_TEXT_SIZE = 33
};

/* @length is 256 at most. */
static inline int random_bytes(void *out, size_t length, struct diag *diag)
{
	return getentropy(out, length) < 0 ? diag_errno(diag, "cannot get random bytes") : 0;
}

/* 32 hex digits, for a token or a nonce. */
static inline int random_text(char out[static RANDOM_TEXT_SIZE], struct diag *diag)
{
	uint64_t words[2];
	int ret = random_bytes(words, sizeof(words), diag);

	if (ret == 0)
		snprintf(out, RANDOM_TEXT_SIZE, "%016" PRIx64 "%016" PRIx64, words[0], words[1]);
	return ret;
}
