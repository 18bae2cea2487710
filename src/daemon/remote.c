#include "daemon/remote.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/address.h"
#include "base/log.h"
#include "base/tls.h"
#include "daemon/metrics.h"

enum {
	/* Ingest and query, which come first in enum service. */
	PORT_COUNT = SERVICE_QUERY + 1,
};

static const char *const port_names[PORT_COUNT] = {
	[SERVICE_INGEST] = "ingest",
	[SERVICE_QUERY] = "query",
};

/* Each port has its own count, so that agents cannot lock readers out. */
struct port {
	struct daemon *daemon;
	enum service id;
	int listener;
	atomic_uint connections;
};

struct remote {
	struct port ports[PORT_COUNT];
	pthread_mutex_t tls_lock;
	SSL_CTX *tls; /* NULL on loopback without certificates */
};

/* Judging clients */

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

static const char *required_unit(const struct port *port, struct config *config)
{
	daemon_config(port->daemon, config);
	return port->id == SERVICE_INGEST ? config->remote.push_unit : config->remote.read_unit;
}

/* This is part of the handshake, so that a client without the right gets an alert. */
static int check_right(int is_valid, X509_STORE_CTX *chain)
{
	SSL *ssl = X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx());
	struct config config;

	if (!is_valid || X509_STORE_CTX_get_error_depth(chain) > 0)
		return is_valid;
	if (names_unit(X509_STORE_CTX_get0_cert(chain),
		       required_unit(SSL_get_app_data(ssl), &config)))
		return 1;
	X509_STORE_CTX_set_error(chain, X509_V_ERR_CERT_REJECTED);
	return 0;
}

/* OpenSSL calls this at each step of a handshake, whichever loop drives it. */
static void report_failed_handshake(const SSL *ssl, int where, int result)
{
	const struct port *port = SSL_get_app_data(ssl);
	struct config config;
	struct diag diag;

	if (where != SSL_CB_ACCEPT_EXIT || result > 0)
		return;
	/* Either it goes on later, or this was a load balancer's probe, which just hangs up. */
	if (tls_explain_failure(ssl, &diag) == -ECONNRESET)
		return;
	if (SSL_get_verify_result(ssl) == X509_V_ERR_CERT_REJECTED)
		diag_set(&diag, "its certificate does not have OU=%s",
			 required_unit(port, &config));
	remote_refuse(port->id, SSL_get_fd(ssl), diag.text);
}

void remote_refuse(enum service port, int fd, const char *cause)
{
	struct sockaddr_storage peer;
	socklen_t length = sizeof(peer);
	char host[NI_MAXHOST] = "a client that has left";

	if (getpeername(fd, (struct sockaddr *)&peer, &length) == 0)
		getnameinfo((struct sockaddr *)&peer, length, host, sizeof(host), NULL, 0,
			    NI_NUMERICHOST);
	log_warn("refused %s on the %s port: %s", host, port_names[port], cause);
	metric_add(METRIC_REMOTE_REFUSED, 1);
}

int remote_admit(struct daemon *daemon, enum service port, int fd)
{
	atomic_uint *connections = &daemon->remote->ports[port].connections;
	struct config config;

	daemon_config(daemon, &config);
	if (atomic_fetch_add(connections, 1) >= config.remote.max_connections) {
		atomic_fetch_sub(connections, 1);
		remote_refuse(port, fd, "[remote] max_connections is reached");
		return -EBUSY;
	}
	metric_add(METRIC_REMOTE_CONNECTIONS, 1);
	address_tune_socket(fd);
	return 0;
}

void remote_release(struct daemon *daemon, enum service port)
{
	atomic_fetch_sub(&daemon->remote->ports[port].connections, 1);
	metric_add(METRIC_REMOTE_CONNECTIONS, -1);
}

static bool uses_tls(const struct remote_config *config)
{
	return *config->certificate;
}

int remote_tls_new(struct daemon *daemon, enum service port, int fd, SSL **out)
{
	struct remote *remote = daemon->remote;
	SSL *ssl;

	*out = NULL;
	if (!uses_tls(&daemon->initial.remote))
		return 0;
	pthread_mutex_lock(&remote->tls_lock);
	ssl = SSL_new(remote->tls);
	pthread_mutex_unlock(&remote->tls_lock);
	if (!ssl || !SSL_set_app_data(ssl, &remote->ports[port]) ||
	    (fd >= 0 && !SSL_set_fd(ssl, fd))) {
		SSL_free(ssl);
		ERR_clear_error();
		return -ENOMEM;
	}
	SSL_set_accept_state(ssl);
	*out = ssl;
	return 0;
}

/* Configuration */

static const char *address_of(const struct remote_config *config, enum service port)
{
	return port == SERVICE_INGEST ? config->ingest : config->query;
}

static int resolve_address(const struct remote_config *config, enum service port,
			   struct addrinfo **out, struct diag *diag)
{
	struct address address;
	int ret =
		address_parse(address_of(config, port), ADDRESS_INGEST_PORT + port, &address, diag);

	if (ret < 0)
		return ret;
	if (!address_is_numeric(address.host))
		return diag_fail(diag, -EINVAL, "'%s' is not an IP address", address.host);
	ret = address_resolve(&address, out, diag);
	if (ret < 0)
		return ret;
	if (uses_tls(config) || address_is_loopback(*out))
		return 0;
	freeaddrinfo(*out);
	return diag_fail(
		diag, -EINVAL,
		"%s is beyond loopback, which needs TLS: set certificate, key and client_ca",
		address.host);
}

/* Leaves *out NULL if the ports run without TLS. */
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
	SSL_CTX_set_info_callback(*out, report_failed_handshake);
	return 0;
}

int remote_check(const struct config *config, struct diag *diag)
{
	SSL_CTX *tls;
	int ret = load_tls(&config->remote, &tls, diag);

	if (ret < 0)
		return ret;
	SSL_CTX_free(tls);
	for (int port = 0; port < PORT_COUNT; port++) {
		struct addrinfo *address;

		if (!*address_of(&config->remote, port))
			continue;
		ret = resolve_address(&config->remote, port, &address, diag);
		if (ret < 0)
			return diag_wrap(diag, ret, "[remote] %s", port_names[port]);
		freeaddrinfo(address);
	}
	return 0;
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
	pthread_mutex_lock(&remote->tls_lock);
	SSL_CTX_free(remote->tls);
	remote->tls = tls;
	pthread_mutex_unlock(&remote->tls_lock);
	return 0;
}

/* Starting and stopping */

static int listen_on(const struct addrinfo *address, int *fd)
{
	*fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (*fd < 0 || setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(*fd, address->ai_addr, address->ai_addrlen) < 0)
		return -1;
	return listen(*fd, SOMAXCONN);
}

static int open_port(struct port *port, struct diag *diag)
{
	const struct remote_config *config = &port->daemon->initial.remote;
	const char *text = address_of(config, port->id);
	struct addrinfo *address;
	int ret;

	if (!*text)
		return 0;
	ret = resolve_address(config, port->id, &address, diag);
	if (ret < 0)
		return ret;
	if (listen_on(address, &port->listener) < 0)
		ret = diag_errno(diag, "cannot listen on %s", text);
	else
		log_info("%s port: %s, %s", port_names[port->id], text,
			 uses_tls(config) ? "with TLS" : "open to every user of this machine");
	freeaddrinfo(address);
	return ret;
}

int remote_start(struct daemon *daemon, struct diag *diag)
{
	const struct remote_config *config = &daemon->initial.remote;
	struct remote *remote;

	if (!*config->ingest && !*config->query)
		return 0;
	remote = calloc(1, sizeof(*remote));
	if (!remote)
		return diag_nomem(diag);
	daemon->remote = remote;
	pthread_mutex_init(&remote->tls_lock, NULL);
	for (int port = 0; port < PORT_COUNT; port++)
		remote->ports[port] = (struct port){ .daemon = daemon, .id = port, .listener = -1 };
	for (int port = 0; port < PORT_COUNT; port++) {
		int ret = open_port(&remote->ports[port], diag);

		if (ret < 0)
			return ret;
	}
	return load_tls(config, &remote->tls, diag);
}

int remote_listener(struct daemon *daemon, enum service port)
{
	return daemon->remote ? daemon->remote->ports[port].listener : -1;
}

void remote_stop(struct daemon *daemon)
{
	struct remote *remote = daemon->remote;

	if (!remote)
		return;
	for (int port = 0; port < PORT_COUNT; port++)
		if (remote->ports[port].listener >= 0)
			close(remote->ports[port].listener);
	SSL_CTX_free(remote->tls);
	free(remote);
	daemon->remote = NULL;
}
