/* protocol.h - what the daemon and its clients must agree on beyond the records. */
#pragma once

#include "base/diag.h"

/* What the daemon offers, each on a socket of its own. */
enum service {
	SERVICE_INGEST,
	SERVICE_QUERY,
	SERVICE_ADMIN,
	SERVICE_COUNT
};

/* The reply to a batch whose token is stored. */
#define PROTOCOL_REPEATED "OK stored already"

/* Follows RETRY if only this request is put off, and for longer than is worth waiting. */
#define PROTOCOL_LATER "later"

enum {
	PROTOCOL_MAX_NAMES = 64,
	PROTOCOL_MAX_LOSSES = 32,
	PROTOCOL_MAX_SEGMENT_BYTES = 16384,
	PROTOCOL_TOKEN_SIZE = 256
};

/* A token is 1 to @max_length ASCII characters other than space and controls. */
static inline int protocol_check_token(const char *token, size_t length, size_t max_length,
				       struct diag *diag)
{
	size_t good = 0;

	while (good < length && token[good] > ' ' && token[good] < 0x7f)
		good++;
	if (!length || good < length || length > max_length)
		return diag_fail(diag, -EINVAL,
				 "a token is 1 to %zu printable ASCII characters, without spaces",
				 max_length);
	return 0;
}
