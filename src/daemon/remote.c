#include "daemon/remote.h"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/relay.h"
#include "base/thread.h"
#include "daemon/listeners.h"
#include "daemon/metrics.h"

enum {
	/* Ingest and query, which come first in enum endpoint. */
	PORT_COUNT = ENDPOINT_QUERY + 1,
	HANDSHAKE_MS = 10 * 1000,
	STALL_MS = 120 * 1000,
	LINGER_MS = 2 * 1000,
	ACCEPT_PAUSE_US = 100 * 1000,
	STACK_BYTES = 512 << 10,
};

static const char *const port_names[PORT_COUNT] = {
	[ENDPOINT_INGEST] = "ingest",
	[ENDPOINT_QUERY] = "query",
};

struct remote {
	struct daemon *daemon;
	int listeners[PORT_COUNT];
	int stop_fd; /* readable once the daemon stops */
	struct thread acceptor;

	pthread_mutex_t lock; /* over the members below */
	pthread_cond_t closed;
	SSL_CTX *tls;			  /* NULL on loopback without certificates */
	uint64_t connections[PORT_COUNT]; /* apart, so that agents cannot lock readers out */
};

struct visitor {
	struct remote *remote;
	enum endpoint port;
	int fd;
	SSL *ssl;
	char host[INET6_ADDRSTRLEN];
	char unit[CONFIG_NAME_SIZE]; /* that its certificate must name */
	bool lacks_right;
};

/* Configuration */

static bool uses_tls(const struct remote_config *config)
{
	return *config->certificate;
}

static const char *address_of(const struct remote_config *config, enum endpoint port)
{
	return port == ENDPOINT_INGEST ? config->ingest : config->query;
}

/* Leaves *out NULL for a port that stays closed. */
static int resolve_port(const struct remote_config *config, enum endpoint port,
			struct addrinfo **out, struct diag *diag)
{
	const char *text = address_of(config, port);
	struct address address;
	int ret;

	*out = NULL;
	if (!*text)
		return 0;
	ret = address_parse(text, ADDRESS_INGEST_PORT + port, &address, diag);
	if (ret == 0 && !address_is_numeric(address.host))
		ret = diag_fail(diag, -EINVAL, "'%s' is not an IP address", address.host);
	if (ret == 0)
		ret = address_resolve(&address, out, diag);
	if (ret == 0 && !uses_tls(config) && !address_is_loopback(*out))
		ret = diag_fail(
			diag, -EINVAL,
			"%s is beyond loopback, which needs TLS: set certificate, key and client_ca",
			address.host);
	return ret < 0 ? diag_wrap(diag, ret, "[remote] %s", port_names[port]) : 0;
}

static bool names_unit(X509 *certificate, const char *unit)
{
	const X509_NAME *subject = X509_get_subject_name(certificate);

	for (int at = -1;
	     (at = X509_NAME_get_index_by_NID(subject, NID_organizationalUnitName, at)) >= 0;) {
		const ASN1_STRING *value =
			X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at));

		if ((size_t)ASN1_STRING_length(value) == strlen(unit) &&
		    memcmp(ASN1_STRING_get0_data(value), unit, strlen(unit)) == 0)
			return true;
	}
	return false;
}

/* Part of the handshake, so that a client without the right gets an alert. */
static int check_right(int is_valid, X509_STORE_CTX *chain)
{
	SSL *ssl = X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx());
	struct visitor *visitor = SSL_get_app_data(ssl);

	if (!is_valid || X509_STORE_CTX_get_error_depth(chain) > 0 ||
	    names_unit(X509_STORE_CTX_get0_cert(chain), visitor->unit))
		return is_valid;
	visitor->lacks_right = true;
	X509_STORE_CTX_set_error(chain, X509_V_ERR_CERT_REJECTED);
	return 0;
}

static int load_tls(const struct remote_config *config, SSL_CTX **out, struct diag *diag)
{
	const struct tls_files files = { config->certificate, *config->key ? config->key : NULL,
					 config->client_ca, *config->crl ? config->crl : NULL };
	int ret;

	*out = NULL;
	if (!uses_tls(config) && !*config->key && !*config->client_ca && !*config->crl)
		return 0;
	if (!uses_tls(config) || !*config->client_ca)
		return diag_fail(diag, -EINVAL,
				 "[remote] needs both certificate and client_ca for TLS");
	if (!*config->push_unit || !*config->read_unit)
		return diag_fail(diag, -EINVAL, "[remote] push_unit and read_unit cannot be empty");
	ret = tls_context_new(&files, true, out, diag);
	if (ret < 0)
		return diag_wrap(diag, ret, "[remote]");
	SSL_CTX_set_verify(*out, SSL_CTX_get_verify_mode(*out), check_right);
	return 0;
}

int remote_check(const struct config *config, struct diag *diag)
{
	SSL_CTX *tls;
	int ret = load_tls(&config->remote, &tls, diag);

	SSL_CTX_free(tls);
	for (enum endpoint port = 0; ret == 0 && (int)port < PORT_COUNT; port++) {
		struct addrinfo *address;

		ret = resolve_port(&config->remote, port, &address, diag);
		if (address)
			freeaddrinfo(address);
	}
	return ret;
}

int remote_reload(struct daemon *daemon, const struct config *config, struct diag *diag)
{
	struct remote *remote = daemon->remote;
	SSL_CTX *tls;
	int ret;

	if (!remote)
		return 0;
	if (uses_tls(&config->remote) != uses_tls(&daemon->initial.remote))
		return diag_fail(diag, -EINVAL, "[remote] turning TLS on or off needs a restart");
	ret = load_tls(&config->remote, &tls, diag);
	if (ret < 0)
		return ret;
	pthread_mutex_lock(&remote->lock);
	SSL_CTX_free(remote->tls);
	remote->tls = tls;
	pthread_mutex_unlock(&remote->lock);
	return 0;
}

/* A connection's thread */

static int authenticate(struct visitor *visitor, struct diag *diag)
{
	struct remote *remote = visitor->remote;
	int ret;

	pthread_mutex_lock(&remote->lock);
	visitor->ssl = SSL_new(remote->tls);
	pthread_mutex_unlock(&remote->lock);
	if (!visitor->ssl || !SSL_set_fd(visitor->ssl, visitor->fd) ||
	    !SSL_set_app_data(visitor->ssl, visitor))
		return diag_nomem(diag);
	SSL_set_accept_state(visitor->ssl);
	ret = tls_handshake(visitor->ssl, clock_ms() + HANDSHAKE_MS, remote->stop_fd, diag);
	if (visitor->lacks_right)
		return diag_fail(diag, -EACCES, "its certificate does not have OU=%s",
				 visitor->unit);
	return ret;
}

static int carry(const struct visitor *visitor, struct diag *diag)
{
	struct relay relay = { .remote_fd = visitor->fd,
			       .ssl = visitor->ssl,
			       .local_fd = listeners_connect(visitor->remote->daemon, visitor->port,
							     diag),
			       .cancel_fd = visitor->remote->stop_fd,
			       .stall_ms = STALL_MS };

	if (relay.local_fd < 0)
		return relay.local_fd;
	relay_run(&relay);
	close(relay.local_fd);
	return 0;
}

/* Closing with unread data would reset the connection, and the client could lose our last words. */
static void linger(const struct visitor *visitor)
{
	struct pollfd fds[] = { { visitor->fd, POLLIN, 0 },
				{ visitor->remote->stop_fd, POLLIN, 0 } };
	int64_t deadline_ms = clock_ms() + LINGER_MS, left_ms;

	shutdown(visitor->fd, SHUT_WR);
	while ((left_ms = deadline_ms - clock_ms()) > 0 &&
	       poll(fds, ARRAY_SIZE(fds), (int)left_ms) > 0 && !fds[1].revents &&
	       recv(visitor->fd, NULL, INT_MAX, MSG_TRUNC) > 0)
		;
}

static void dismiss(struct visitor *visitor)
{
	struct remote *remote = visitor->remote;
	enum endpoint port = visitor->port;

	close(visitor->fd);
	free(visitor);
	metric_add(METRIC_REMOTE_CONNECTIONS, -1);
	pthread_mutex_lock(&remote->lock);
	remote->connections[port]--;
	pthread_cond_signal(&remote->closed);
	pthread_mutex_unlock(&remote->lock);
}

static void *attend(void *argument)
{
	struct visitor *visitor = argument;
	struct diag diag;
	int ret = 0;

	relay_tune(visitor->fd);
	if (uses_tls(&visitor->remote->daemon->initial.remote))
		ret = authenticate(visitor, &diag);
	if (ret == 0)
		ret = carry(visitor, &diag);
	/* A load balancer's probe connects and hangs up. */
	if (ret < 0 && ret != -ECONNRESET) {
		metric_add(METRIC_REMOTE_REFUSED, 1);
		log_warn("refused %s on the %s port: %s", visitor->host, port_names[visitor->port],
			 diag.text);
	}
	linger(visitor);
	SSL_free(visitor->ssl);
	OPENSSL_thread_stop();
	dismiss(visitor);
	return NULL;
}

/* The accepting thread */

static bool start_thread(struct visitor *visitor)
{
	pthread_attr_t attributes;
	pthread_t thread;
	int error;

	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	error = pthread_create(&thread, &attributes, attend, visitor);
	pthread_attr_destroy(&attributes);
	return !error;
}

static void admit(struct visitor *visitor)
{
	struct remote *remote = visitor->remote;
	struct config config;
	bool has_room;

	daemon_config(remote->daemon, &config);
	memcpy(visitor->unit,
	       visitor->port == ENDPOINT_INGEST ? config.remote.push_unit : config.remote.read_unit,
	       sizeof(visitor->unit));
	metric_add(METRIC_REMOTE_CONNECTIONS, 1);
	pthread_mutex_lock(&remote->lock);
	has_room = ++remote->connections[visitor->port] <= config.remote.max_connections;
	pthread_mutex_unlock(&remote->lock);
	if (has_room && start_thread(visitor))
		return;
	metric_add(METRIC_REMOTE_REFUSED, 1);
	log_warn("refused %s: %s", visitor->host,
		 has_room ? "no thread can be started" : "[remote] max_connections is reached");
	dismiss(visitor);
}

static void accept_one(struct remote *remote, enum endpoint port)
{
	struct sockaddr_storage peer;
	socklen_t length = sizeof(peer);
	struct visitor *visitor = calloc(1, sizeof(*visitor));
	int fd = visitor ? accept4(remote->listeners[port], (struct sockaddr *)&peer, &length,
				   SOCK_NONBLOCK | SOCK_CLOEXEC)
			 : -1;
	struct diag diag;

	if (fd < 0) {
		if (errno != EAGAIN && errno != ECONNABORTED) {
			diag_set_errno(&diag, "cannot accept on the %s port", port_names[port]);
			log_warn("%s", diag.text);
			usleep(ACCEPT_PAUSE_US);
		}
		free(visitor);
		return;
	}
	*visitor = (struct visitor){ .remote = remote, .port = port, .fd = fd };
	getnameinfo((struct sockaddr *)&peer, length, visitor->host, sizeof(visitor->host), NULL, 0,
		    NI_NUMERICHOST);
	admit(visitor);
}

static void *accept_all(void *argument)
{
	struct remote *remote = argument;
	struct pollfd fds[PORT_COUNT + 1] = { [PORT_COUNT] = { remote->stop_fd, POLLIN, 0 } };

	for (int port = 0; port < PORT_COUNT; port++)
		fds[port] = (struct pollfd){ remote->listeners[port], POLLIN, 0 };
	while (!fds[PORT_COUNT].revents)
		if (poll(fds, ARRAY_SIZE(fds), -1) > 0)
			for (int port = 0; port < PORT_COUNT; port++)
				if (fds[port].revents)
					accept_one(remote, port);
	return NULL;
}

/* Starting and stopping */

static int open_port(struct remote *remote, enum endpoint port, struct diag *diag)
{
	const struct remote_config *config = &remote->daemon->initial.remote;
	int *fd = &remote->listeners[port];
	struct addrinfo *address;
	int ret = resolve_port(config, port, &address, diag);

	if (!address)
		return ret;
	if (ret == 0 &&
	    ((*fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) <
		     0 ||
	     setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	     bind(*fd, address->ai_addr, address->ai_addrlen) < 0 || listen(*fd, SOMAXCONN) < 0))
		ret = diag_errno(diag, "cannot listen on %s", address_of(config, port));
	if (ret == 0)
		log_info("%s port: %s, %s", port_names[port], address_of(config, port),
			 uses_tls(config) ? "with TLS" : "open to every user of this machine");
	freeaddrinfo(address);
	return ret;
}

int remote_start(struct daemon *daemon, struct diag *diag)
{
	const struct remote_config *config = &daemon->initial.remote;
	struct remote *remote;
	int ret;

	if (!*config->ingest && !*config->query)
		return 0;
	daemon->remote = remote = malloc(sizeof(*remote));
	if (!remote)
		return diag_nomem(diag);
	*remote = (struct remote){ .daemon = daemon,
				   .listeners = { -1, -1 },
				   .stop_fd = eventfd(0, EFD_CLOEXEC),
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .closed = PTHREAD_COND_INITIALIZER };
	if (remote->stop_fd < 0)
		return diag_errno(diag, "cannot start the TCP ports");
	ret = load_tls(config, &remote->tls, diag);
	for (int port = 0; ret == 0 && port < PORT_COUNT; port++)
		ret = open_port(remote, port, diag);
	return ret < 0 ? ret : thread_start(&remote->acceptor, "remote", accept_all, remote, diag);
}

void remote_stop(struct daemon *daemon)
{
	struct remote *remote = daemon->remote;

	if (!remote)
		return;
	eventfd_write(remote->stop_fd, 1);
	thread_join(&remote->acceptor);
	pthread_mutex_lock(&remote->lock);
	while (remote->connections[ENDPOINT_INGEST] || remote->connections[ENDPOINT_QUERY])
		pthread_cond_wait(&remote->closed, &remote->lock);
	pthread_mutex_unlock(&remote->lock);
	for (int port = 0; port < PORT_COUNT; port++)
		if (remote->listeners[port] >= 0)
			close(remote->listeners[port]);
	if (remote->stop_fd >= 0)
		close(remote->stop_fd);
	SSL_CTX_free(remote->tls);
	free(remote);
	daemon->remote = NULL;
}
