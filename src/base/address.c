#include "base/address.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

enum {
	MAX_UNSENT_BYTES = 128 << 10,
	KEEPALIVE_IDLE_S = 60,
	KEEPALIVE_INTERVAL_S = 10,
};

static bool parse_port(const char *text, unsigned *out)
{
	char *end;
	unsigned long port = strtoul(text, &end, 10);

	*out = (unsigned)port;
	return isdigit((unsigned char)*text) && !*end && port > 0 && port <= UINT16_MAX;
}

int address_parse(const char *text, unsigned default_port, struct address *out, struct diag *diag)
{
	struct address address = { .port = default_port };
	bool has_brackets = *text == '[';
	const char *host = text + has_brackets;
	size_t length = strcspn(host, has_brackets ? "]" : ":");
	const char *rest = host + length + (host[length] == ']');

	if (!length || length >= sizeof(address.host) || (has_brackets && !host[length]) ||
	    (*rest && (*rest != ':' || !parse_port(rest + 1, &address.port))))
		return diag_fail(diag, -EINVAL, "'%.300s' is not HOST, HOST:PORT or [IPV6]:PORT",
				 text);
	memcpy(address.host, host, length);
	*out = address;
	return 0;
}

int address_resolve(const struct address *address, struct addrinfo **out, struct diag *diag)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	char port[16];
	int error;

	snprintf(port, sizeof(port), "%u", address->port);
	error = getaddrinfo(address->host, port, &hints, out);
	if (error)
		return diag_fail(diag, -EHOSTUNREACH, "cannot resolve %s: %s", address->host,
				 gai_strerror(error));
	return 0;
}

static bool is_loopback(const struct addrinfo *entry)
{
	const void *address = entry->ai_addr;

	if (entry->ai_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
	return entry->ai_family == AF_INET &&
	       ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 ==
		       IN_LOOPBACKNET;
}

bool address_is_loopback(const struct addrinfo *list)
{
	while (list && is_loopback(list))
		list = list->ai_next;
	return !list;
}

bool address_is_numeric(const char *host)
{
	struct in6_addr space;

	return inet_pton(AF_INET, host, &space) == 1 || inet_pton(AF_INET6, host, &space) == 1;
}

void address_tune_socket(int fd)
{
	static const struct {
		int level, name, value;
	} options[] = {
		{ IPPROTO_TCP, TCP_NODELAY, 1 },
		/* What waits to be sent is then still in the processor's cache when it goes. */
		{ IPPROTO_TCP, TCP_NOTSENT_LOWAT, MAX_UNSENT_BYTES },
		{ SOL_SOCKET, SO_KEEPALIVE, 1 },
		{ IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S },
		{ IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S },
	};

	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof(int));
}
