/* address.h - TCP addresses as users write them: HOST, HOST:PORT, or [IPV6]:PORT. */
#pragma once

#include <netdb.h>

#include "base/diag.h"

/* The query port is the next one. */
#define ADDRESS_INGEST_PORT 7540

struct address {
	char host[256]; /* without brackets */
	unsigned port;
};

/* -EINVAL if @text is no address. */
int address_parse(const char *text, unsigned default_port, struct address *out, struct diag *diag);

/* Looks the host up. The caller calls freeaddrinfo(). -EHOSTUNREACH if it has no address. */
int address_resolve(const struct address *address, struct addrinfo **out, struct diag *diag);

/* Whether nothing but this machine can be behind any address of the list. */
bool address_is_loopback(const struct addrinfo *list);

/* Whether @host is an IP address, and not a name. */
bool address_is_numeric(const char *host);

/* Prepares a TCP socket, so that short messages leave at once and a dead peer is noticed. */
void address_tune_socket(int fd);
