#include "daemon/ingest/transport.h"

#include <event2/event.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

int transport_open(struct transport *transport, struct daemon *daemon, int fd, bool is_remote)
{
	int ret = is_remote ? remote_admit(daemon, SERVICE_INGEST, fd) : 0;

	if (ret < 0) {
		close(fd);
		return ret;
	}
	*transport = (struct transport){ .daemon = daemon,
					 .fd = fd,
					 .is_remote = is_remote,
					 .read_waits_for = EV_READ,
					 .write_waits_for = EV_WRITE };
	ret = is_remote ? remote_tls_new(daemon, SERVICE_INGEST, fd, &transport->ssl) : 0;
	if (ret < 0)
		transport_close(transport);
	return ret;
}

void transport_close(struct transport *transport)
{
	SSL_free(transport->ssl);
	if (transport->is_remote)
		remote_release(transport->daemon, SERVICE_INGEST);
	close(transport->fd);
}

/* Judges a call to OpenSSL that failed: -EAGAIN if it must wait, else 0. */
static int tls_outcome(struct transport *transport, int result, short *waits_for)
{
	int error = SSL_get_error(transport->ssl, result);

	if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) {
		*waits_for = error == SSL_ERROR_WANT_READ ? EV_READ : EV_WRITE;
		return -EAGAIN;
	}
	/* The error queue is the thread's, and would spoil the next connection's result. */
	ERR_clear_error();
	transport->is_write_closed |= error != SSL_ERROR_ZERO_RETURN;
	return 0;
}

static ssize_t plain_outcome(ssize_t result)
{
	if (result >= 0)
		return result;
	return errno == EAGAIN || errno == EINTR ? -EAGAIN : 0;
}

int transport_handshake(struct transport *transport)
{
	int result = SSL_do_handshake(transport->ssl);

	if (result == 1) {
		transport->has_input = true;
		return 0;
	}
	if (tls_outcome(transport, result, &transport->read_waits_for) == -EAGAIN)
		return -EAGAIN;
	transport->is_write_closed = true;
	return -ECONNRESET;
}

ssize_t transport_read(struct transport *transport, char *buffer, size_t room)
{
	size_t length = 0;

	if (!transport->ssl)
		return plain_outcome(read(transport->fd, buffer, room));
	transport->read_waits_for = EV_READ;
	transport->has_input = true;
	/* Each call gives at most one TLS record, of 16 KiB. */
	while (length < room) {
		int got = SSL_read(transport->ssl, buffer + length, (int)(room - length));

		if (got <= 0) {
			int ret = tls_outcome(transport, got, &transport->read_waits_for);

			transport->has_input = ret != -EAGAIN;
			return length ? (ssize_t)length : ret;
		}
		length += (size_t)got;
	}
	return (ssize_t)length;
}

ssize_t transport_write(struct transport *transport, const char *data, size_t length)
{
	int sent;

	if (transport->is_write_closed)
		return 0;
	if (!transport->ssl)
		return plain_outcome(send(transport->fd, data, length, MSG_NOSIGNAL));
	transport->write_waits_for = EV_WRITE;
	sent = SSL_write(transport->ssl, data, (int)length);
	if (sent > 0)
		return sent;
	if (tls_outcome(transport, sent, &transport->write_waits_for) == -EAGAIN)
		return -EAGAIN;
	transport->is_write_closed = true;
	return 0;
}

void transport_end_writing(struct transport *transport)
{
	/* Replies end in a line feed, so a client can do without TLS's own mark of the end. */
	if (transport->ssl && !transport->is_write_closed && SSL_is_init_finished(transport->ssl)) {
		SSL_shutdown(transport->ssl);
		ERR_clear_error();
	}
	shutdown(transport->fd, SHUT_WR);
}

bool transport_discard_input(struct transport *transport)
{
	char unwanted[64 << 10];

	return plain_outcome(read(transport->fd, unwanted, sizeof(unwanted))) != 0;
}
