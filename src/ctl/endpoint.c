#include "ctl/endpoint.h"

#include "base/unix.h"

static const struct {
	const char *socket_name;
	const char *right;
} services[] = {
	[SERVICE_INGEST] = { "ingest.sock", "push to" },
	[SERVICE_QUERY] = { "query.sock", "read from" },
	[SERVICE_ADMIN] = { "admin.sock", "administer" },
};

/* An option, else the environment variable that stands in for it, else NULL. */
static const char *setting(const char *option, const char *variable)
{
	const char *value = option ? option : getenv(variable);

	return value && *value ? value : NULL;
}

static int explain(int error, const char *path, enum service service, struct diag *diag)
{
	if (error == -ENOENT || error == -ECONNREFUSED)
		return diag_fail(
			diag, error,
			"no lbrd is listening on %s; start it, or name its folder with --dir",
			path);
	if (error == -EACCES)
		return diag_fail(diag, error, "%s: permission denied: this user may not %s lbrd",
				 path, services[service].right);
	errno = -error;
	return diag_errno(diag, "cannot connect to %s", path);
}

static int connect_local(const char *dir, enum service service, struct channel *out,
			 struct diag *diag)
{
	char *path;
	int fd, ret;

	if (asprintf(&path, "%s/%s", dir, services[service].socket_name) < 0)
		return diag_nomem(diag);
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	ret = fd < 0 ? -errno : unix_connect(fd, path);
	if (ret < 0)
		ret = explain(ret, path, service, diag);
	else
		*out = (struct channel){ .fd = fd };
	if (ret < 0 && fd >= 0)
		close(fd);
	free(path);
	return ret;
}

/* The address of the ingest port, which leaves room for the query port after it. */
static int parse_server(const char *server, struct address *out, struct diag *diag)
{
	int ret = address_parse(server, ADDRESS_INGEST_PORT, out, diag);

	if (ret == 0 && out->port == UINT16_MAX)
		return diag_fail(diag, -EINVAL, "%s leaves no port for queries", server);
	return ret;
}

static int connect_remote(const struct endpoint *endpoint, const char *server, enum service service,
			  struct channel *out, struct diag *diag)
{
	const struct tls_files files = {
		.certificate = setting(endpoint->tls.certificate, "LBRD_TLS_CERT"),
		.key = setting(endpoint->tls.key, "LBRD_TLS_KEY"),
		.authorities = setting(endpoint->tls.authorities, "LBRD_TLS_CA"),
	};
	struct address address;
	int ret;

	if (parse_server(server, &address, diag) < 0)
		return diag_wrap(diag, -EDESTADDRREQ, "LBRD_SERVER");
	if (service == SERVICE_ADMIN)
		return diag_fail(
			diag, -EOPNOTSUPP,
			"this command works only on the daemon's own machine, not through %s",
			server);
	address.port += service == SERVICE_QUERY;
	ret = channel_open(&address, &files, out, diag);
	if (ret < 0)
		return diag_wrap(diag, ret, "cannot %s %s, port %u", services[service].right,
				 address.host, address.port);
	return 0;
}

int endpoint_check(const struct endpoint *endpoint, struct diag *diag)
{
	struct address address;

	if (endpoint->dir && endpoint->server)
		return diag_fail(diag, -EINVAL, "give --dir or --server, not both");
	return endpoint->server ? parse_server(endpoint->server, &address, diag) : 0;
}

/* An option goes before the environment, and there a folder before a server. */
const char *endpoint_server(const struct endpoint *endpoint)
{
	if (!endpoint->server && setting(endpoint->dir, "LBRD_DIR"))
		return NULL;
	return setting(endpoint->server, "LBRD_SERVER");
}

int endpoint_connect(const struct endpoint *endpoint, enum service service, struct channel *out,
		     struct diag *diag)
{
	const char *dir = setting(endpoint->dir, "LBRD_DIR");
	const char *server = endpoint_server(endpoint);

	if (server)
		return connect_remote(endpoint, server, service, out, diag);
	return connect_local(dir ? dir : ENDPOINT_DEFAULT_DIR, service, out, diag);
}
