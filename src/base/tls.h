/* tls.h - the TLS settings that lbrd and lbrctl share: version 1.3, and a certificate each. */
#pragma once

#include <openssl/types.h>

#include "base/diag.h"

/* Paths of PEM files. */
struct tls_files {
	const char *certificate; /* ours, followed by its intermediates; or NULL */
	const char *key;	 /* NULL if it is in the certificate's file */
	const char *authorities; /* that may vouch for the peer; NULL for the system's */
	const char *revocations; /* a list from each of those; or NULL */
};

/* A context that demands a valid certificate of the peer. The caller calls SSL_CTX_free().
 * -ENOKEY if a file cannot be used. */
int tls_context_new(const struct tls_files *files, bool is_server, SSL_CTX **out,
		    struct diag *diag);

/* Describes a failed handshake from the thread's error queue, which it leaves as it is. Returns
 * -EACCES if one side does not accept the other, and -ECONNRESET if TLS itself found no fault. */
int tls_explain_failure(const SSL *ssl, struct diag *diag);
