/* Sends the input to a running ingest side, on a scratch store, and checks the replies' form. */
#include "fuzz.h"

#include <assert.h>
#include <event2/thread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unix.h"
#include "daemon/ingest/ingest.h"
#include "daemon/listeners.h"
#include "daemon/metrics.h"

enum {
	/* Its replies fit in the daemon's buffer, so all can be written before any is read. */
	MAX_INPUT_BYTES = 20000
};

static struct daemon server = { .config_lock = PTHREAD_MUTEX_INITIALIZER };
static char dir[] = "/tmp/lbrd-fuzz.XXXXXX";
static char socket_path[sizeof(dir) + sizeof("/ingest.sock")];

static void stop(void)
{
	ingest_stop(&server);
	listeners_stop(&server);
	store_close(server.store);
	path_remove_tree(dir);
}

static void start(void)
{
	struct store_options options;
	struct diag diag;

	signal(SIGPIPE, SIG_IGN);
	log_set_level(LOG_LEVEL_ERROR);
	if (!mkdtemp(dir) || evthread_use_pthreads() < 0 ||
	    config_load(&(struct config_source){ .dir = dir }, &server.initial, &diag) < 0)
		abort();
	server.current = server.initial;
	options = config_store_options(&server.initial);
	if (store_open(&options, &server.store, &diag) < 0 || listeners_start(&server, &diag) < 0 ||
	    ingest_start(&server, &diag) < 0)
		abort();
	snprintf(socket_path, sizeof(socket_path), "%s/ingest.sock", dir);
	atexit(stop);
}

static void check_replies(const char *at)
{
	while (*at) {
		assert(starts_with(at, "OK ") || starts_with(at, "ERROR "));
		for (size_t step; (step = text_printable_length(at));)
			at += step;
		assert(*at == '\n');
		at++;
	}
}

/* No mutation would keep a checksum true, so each segment whose request ends with a space is given
 * one. @text has a NUL after it. */
static void seal_segments(char *text, size_t size)
{
	static const char request[] = "SEGMENT ";
	const char *end = text + size;

	for (char *at = memmem(text, size, request, strlen(request)); at;
	     at = memmem(at, (size_t)(end - at), request, strlen(request))) {
		uint64_t checksum;
		size_t bytes;

		at += strlen(request);
		bytes = strtoul(at + strcspn(at, " "), &at, 10);
		if (!starts_with(at, " \n") || bytes < sizeof(checksum) ||
		    bytes > (size_t)(end - at) - 2)
			continue;
		checksum = XXH3_64bits(at + 2, bytes - sizeof(checksum));
		memcpy(at + 2 + bytes - sizeof(checksum), &checksum, sizeof(checksum));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct writer replies = { 0 };
	static char input[MAX_INPUT_BYTES + 1];
	char buffer[4096];
	int fd;

	if (!server.ingest)
		start();
	fd = socket(AF_UNIX, SOCK_STREAM, 0);
	if (unix_connect(fd, socket_path) < 0)
		abort();
	size = MIN(size, MAX_INPUT_BYTES);
	*(char *)mempcpy(input, data, size) = '\0';
	seal_segments(input, size);
	/* This fails if a bad request makes the daemon close the connection. */
	file_write_all(fd, input, size);
	shutdown(fd, SHUT_WR);
	/* libFuzzer's timer interrupts reads. */
	for (ssize_t got; (got = read(fd, buffer, sizeof(buffer))) > 0 || (got && errno == EINTR);)
		writer_bytes(&replies, buffer, (size_t)MAX(got, 0));
	close(fd);
	check_replies(writer_string(&replies));
	writer_free(&replies);
	assert(metric_get(METRIC_BATCHES_OPEN) == 0 && metric_get(METRIC_BATCH_MEMORY) == 0 &&
	       metric_get(METRIC_MAP_MEMORY) == 0);
	return 0;
}
