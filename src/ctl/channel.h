/* channel.h - a blocking connection to the daemon, with or without TLS.
 *
 * The clients of both protocols read and write through it, so they need not know which kind they
 * have. TLS runs on the calling thread, and only one thread may use a channel at a time. The
 * process must ignore SIGPIPE.
 */
#pragma once

#include "base/address.h"
#include "base/tls.h"
#include "base/writer.h"

struct channel {
	int fd;	  /* -1 while it is closed */
	SSL *ssl; /* or NULL */
};

/*
 * Connects to a TCP port, and verifies that the server's certificate is for address->host. With
 * none of @files there is no TLS, and the host must be this machine.
 *
 *   -EACCES  one side does not accept the other's certificate
 *   -ENOKEY  the files cannot be used, or are needed
 */
int channel_open(const struct address *address, const struct tls_files *files, struct channel *out,
		 struct diag *diag);
void channel_close(struct channel *channel);

/* Makes a read or write fail once the daemon has been silent for @seconds. 0 means never. */
void channel_set_timeout(const struct channel *channel, int seconds);

/* Returns the number of bytes, 0 at the end, or a negative errno. */
ssize_t channel_read(struct channel *channel, void *data, size_t size);

/* Whether something has arrived for channel_read(). */
bool channel_has_input(const struct channel *channel);

/* Writes all of the bytes, and returns 0 or a negative errno. */
int channel_write(struct channel *channel, const void *data, size_t length);

/* Returns a writer that drains into @channel, which must outlive it. */
struct writer channel_writer(struct channel *channel);

/* Like sendfile(), but a failure is a negative errno. */
ssize_t channel_send_file(struct channel *channel, int fd, off_t *offset, size_t length);

/* Tells the daemon that nothing more will come. Its replies can still be read. */
void channel_end_writing(struct channel *channel);
