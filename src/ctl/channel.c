#include "ctl/channel.h"

#include <netinet/tcp.h>
#include <sys/sendfile.h>

#include "base/file.h"
#include "base/openssl.h"

enum {
	CONNECT_S = 10,
	HANDSHAKE_S = 30,
	FILE_BLOCK_BYTES = 64 << 10,
};

void channel_set_timeout(const struct channel *channel, int seconds)
{
	const struct timeval timeout = { .tv_sec = seconds };

	setsockopt(channel->fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(channel->fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
}

static int connect_to(struct channel *channel, const struct addrinfo *address)
{
	int ret;

	channel->fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (channel->fd < 0)
		return -errno;
	address_tune_socket(channel->fd);
	channel_set_timeout(channel, CONNECT_S);
	if (connect(channel->fd, address->ai_addr, address->ai_addrlen) == 0)
		return 0;
	ret = errno == EINPROGRESS || errno == EINTR ? -ETIMEDOUT : -errno;
	close(channel->fd);
	channel->fd = -1;
	return ret;
}

static int connect_tcp(struct channel *channel, const struct address *address, struct diag *diag)
{
	struct addrinfo *list;
	int ret = address_resolve(address, &list, diag);

	if (ret < 0)
		return ret;
	if (!channel->ssl && !address_is_loopback(list)) {
		freeaddrinfo(list);
		return diag_fail(
			diag, -ENOKEY,
			"another machine needs TLS: give --tls-cert, --tls-key and --tls-ca");
	}
	for (const struct addrinfo *each = list; each && channel->fd < 0; each = each->ai_next)
		ret = connect_to(channel, each);
	freeaddrinfo(list);
	errno = -ret;
	return ret < 0 ? diag_errno(diag, "no connection") : 0;
}

static int prepare_tls(const char *host, const struct tls_files *files, SSL **out,
		       struct diag *diag)
{
	SSL_CTX *context;
	int ret = tls_context_new(files, false, &context, diag);

	if (ret < 0)
		return ret;
	*out = openssl.SSL_new(context);
	openssl.SSL_CTX_free(context);
	/* SSL_set1_host() takes an IP address too, but the name that is sent must not be one. */
	if (!*out || !openssl.SSL_set1_host(*out, host) ||
	    (!address_is_numeric(host) && !openssl.SSL_set_tlsext_host_name(*out, host)))
		return diag_nomem(diag);
	/* Otherwise an agent whose common name is the server's could pose as the server. */
	openssl.SSL_set_hostflags(*out, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT |
						X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	openssl.SSL_set_connect_state(*out);
	return 0;
}

/* The negative errno behind a call of OpenSSL that has just returned @result, or 0 at the end. */
static int tls_error(const struct channel *channel, int result)
{
	int cause = errno;

	switch (openssl.SSL_get_error(channel->ssl, result)) {
	case SSL_ERROR_ZERO_RETURN:
		return 0;
	case SSL_ERROR_WANT_READ:
	case SSL_ERROR_WANT_WRITE:
		return cause == EINTR ? -EINTR : -ETIMEDOUT;
	default:
		return -ECONNRESET;
	}
}

/* In TLS 1.3 a client is done before the server has seen its certificate. So this also waits for
 * the server's answer, which is a session ticket or an alert. */
static int shake_hands(struct channel *channel, struct diag *diag)
{
	int ret;

	if (!openssl.SSL_set_fd(channel->ssl, channel->fd))
		return diag_nomem(diag);
	channel_set_timeout(channel, HANDSHAKE_S);
	openssl.SSL_clear_mode(channel->ssl, SSL_MODE_AUTO_RETRY | SSL_MODE_ENABLE_PARTIAL_WRITE);
	do {
		char byte;

		errno = 0;
		ret = openssl.SSL_peek(channel->ssl, &byte, 1);
		if (ret > 0 ||
		    (openssl.SSL_is_init_finished(channel->ssl) &&
		     openssl.SSL_SESSION_has_ticket(openssl.SSL_get_session(channel->ssl)))) {
			openssl.SSL_set_mode(channel->ssl, SSL_MODE_AUTO_RETRY);
			return 0;
		}
		ret = tls_error(channel, ret);
	} while (ret == -EINTR);
	if (ret == -ETIMEDOUT)
		return diag_fail(diag, ret, "the TLS handshake took too long");
	return tls_explain_failure(channel->ssl, diag);
}

int channel_open(const struct address *address, const struct tls_files *files, struct channel *out,
		 struct diag *diag)
{
	struct channel channel = { .fd = -1 };
	int ret = 0;

	if (files->certificate || files->key || files->authorities)
		ret = prepare_tls(address->host, files, &channel.ssl, diag);
	if (ret < 0)
		goto out;
	ret = connect_tcp(&channel, address, diag);
	if (ret < 0)
		goto out;
	ret = channel.ssl ? shake_hands(&channel, diag) : 0;
	if (ret < 0)
		goto out;
	channel_set_timeout(&channel, 0);
	*out = channel;
	return 0;
out:
	channel_close(&channel);
	return ret;
}

void channel_close(struct channel *channel)
{
	if (channel->ssl) {
		openssl.ERR_clear_error();
		openssl.SSL_free(channel->ssl);
	}
	if (channel->fd >= 0)
		close(channel->fd);
	*channel = (struct channel){ .fd = -1 };
}

ssize_t channel_read(struct channel *channel, void *data, size_t size)
{
	ssize_t got;

	if (!channel->ssl) {
		got = TEMP_FAILURE_RETRY(read(channel->fd, data, size));
		return got < 0 ? -errno : got;
	}
	do {
		got = openssl.SSL_read(channel->ssl, data, (int)MIN(size, INT_MAX));
		if (got <= 0)
			got = tls_error(channel, (int)got);
	} while (got == -EINTR);
	return got;
}

bool channel_has_input(const struct channel *channel)
{
	return (channel->ssl && openssl.SSL_has_pending(channel->ssl)) ||
	       poll(&(struct pollfd){ channel->fd, POLLIN, 0 }, 1, 0) > 0;
}

int channel_write(struct channel *channel, const void *data, size_t length)
{
	size_t written;
	int ret;

	if (!channel->ssl)
		return file_write_all(channel->fd, data, length);
	/* OpenSSL writes each record of 16 KiB by itself. The cork joins them into full packets. */
	setsockopt(channel->fd, IPPROTO_TCP, TCP_CORK, &(int){ 1 }, sizeof(int));
	do {
		ret = openssl.SSL_write_ex(channel->ssl, data, length, &written);
	} while (!ret && tls_error(channel, ret) == -EINTR);
	setsockopt(channel->fd, IPPROTO_TCP, TCP_CORK, &(int){ 0 }, sizeof(int));
	return ret ? 0 : -EPIPE;
}

static int drain(void *channel, const void *data, size_t length)
{
	return channel_write(channel, data, length);
}

struct writer channel_writer(struct channel *channel)
{
	return (struct writer){ .drain = drain, .context = channel };
}

ssize_t channel_send_file(struct channel *channel, int fd, off_t *offset, size_t length)
{
	char block[FILE_BLOCK_BYTES];
	ssize_t got = channel->ssl ? pread(fd, block, MIN(length, sizeof(block)), *offset)
				   : sendfile(channel->fd, fd, offset, length);

	if (got < 0)
		return -errno;
	if (!channel->ssl || !got)
		return got;
	*offset += got;
	return channel_write(channel, block, (size_t)got) < 0 ? -EPIPE : got;
}

void channel_end_writing(struct channel *channel)
{
	if (channel->ssl)
		openssl.SSL_shutdown(channel->ssl);
	shutdown(channel->fd, SHUT_WR);
}
