#include "ctl/tunnel.h"

#include <fcntl.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/relay.h"

enum {
	CONNECT_MS = 10 * 1000,
	HANDSHAKE_MS = 30 * 1000,
};

/* -1 and errno on failure. */
static int connect_to(const struct addrinfo *address)
{
	struct pollfd peer = { socket(address->ai_family,
				      SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
			       POLLOUT, 0 };
	int error = ETIMEDOUT;

	if (peer.fd < 0)
		return -1;
	if (connect(peer.fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS)
		error = errno;
	else if (poll(&peer, 1, CONNECT_MS) > 0)
		getsockopt(peer.fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	if (!error)
		return peer.fd;
	close(peer.fd);
	errno = error;
	return -1;
}

static int connect_tcp(const struct address *address, bool uses_tls, int *fd, struct diag *diag)
{
	struct addrinfo *list;
	int ret = address_resolve(address, &list, diag);

	if (ret < 0)
		return ret;
	if (!uses_tls && !address_is_loopback(list))
		ret = diag_fail(
			diag, -ENOKEY,
			"another machine needs TLS: give --tls-cert, --tls-key and --tls-ca");
	for (const struct addrinfo *each = list; ret == 0 && each && *fd < 0; each = each->ai_next)
		*fd = connect_to(each);
	if (ret == 0 && *fd < 0)
		ret = diag_errno(diag, "no connection");
	if (ret == 0)
		relay_tune(*fd);
	freeaddrinfo(list);
	return ret;
}

static int prepare_tls(const char *host, const struct tls_files *files, SSL **out,
		       struct diag *diag)
{
	SSL_CTX *context;
	int ret = tls_context_new(files, false, &context, diag);

	if (ret < 0)
		return ret;
	*out = SSL_new(context);
	SSL_CTX_free(context);
	/* SSL_set1_host() takes an IP address too, but the name that is sent must not be one. */
	if (!*out || !SSL_set1_host(*out, host) ||
	    (!address_is_numeric(host) && !SSL_set_tlsext_host_name(*out, host)))
		return diag_nomem(diag);
	/* Otherwise an agent whose common name is the server's could pose as the server. */
	SSL_set_hostflags(*out, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT |
					X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	SSL_set_connect_state(*out);
	return 0;
}

static int shake_hands(const struct relay *relay, struct diag *diag)
{
	if (!SSL_set_fd(relay->ssl, relay->remote_fd))
		return diag_nomem(diag);
	return tls_handshake(relay->ssl, clock_ms() + HANDSHAKE_MS, -1, diag);
}

static void free_relay(struct relay *relay)
{
	SSL_free(relay->ssl);
	if (relay->remote_fd >= 0)
		close(relay->remote_fd);
	if (relay->local_fd >= 0)
		close(relay->local_fd);
	free(relay);
}

static void *run_relay(void *relay)
{
	relay_run(relay);
	free_relay(relay);
	return NULL;
}

/* On success the thread owns @relay. It takes no signals, which are meant for the caller. */
static int start_relay(struct relay *relay, int *fd, struct diag *diag)
{
	sigset_t all, before;
	pthread_t thread;
	int pair[2], error;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return diag_errno(diag, "cannot make a socket");
	relay->local_fd = pair[1];
	fcntl(relay->local_fd, F_SETFL, O_NONBLOCK);
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	error = pthread_create(&thread, NULL, run_relay, relay);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (error) {
		close(pair[0]);
		errno = error;
		return diag_errno(diag, "cannot start a thread");
	}
	pthread_detach(thread);
	*fd = pair[0];
	return 0;
}

int tunnel_open(const struct address *address, const struct tls_files *files, int *fd,
		struct diag *diag)
{
	bool uses_tls = files->certificate || files->key || files->authorities;
	struct relay *relay = malloc(sizeof(*relay));
	int ret;

	if (!relay)
		return diag_nomem(diag);
	*relay = (struct relay){ .remote_fd = -1, .local_fd = -1, .cancel_fd = -1, .stall_ms = -1 };
	ret = uses_tls ? prepare_tls(address->host, files, &relay->ssl, diag) : 0;
	if (ret == 0)
		ret = connect_tcp(address, uses_tls, &relay->remote_fd, diag);
	if (ret == 0 && uses_tls)
		ret = shake_hands(relay, diag);
	if (ret == 0)
		ret = start_relay(relay, fd, diag);
	if (ret != 0)
		free_relay(relay);
	return ret;
}
