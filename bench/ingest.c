/*
 * ingest.c - measures how fast lbrd acknowledges batches.
 *
 *	bench/ingest DIR|HOST:PORT FILE [SENDERS [SECONDS [LABEL_SETS]]]
 *
 * Each sender has one connection, on which it sends FILE as one batch with a fresh token, again and
 * again, without waiting for replies. The clock runs until the last OK has come, so only what is
 * on disk counts. Any other reply fails the run. The result is one line of JSON.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "ctl/endpoint.h"

#define BINARY_ID "be9c4be9c4be9c40"

struct load {
	struct endpoint endpoint;
	const char *records;
	size_t length;
	long senders, label_sets;
	int64_t start_us, end_us;
};

struct sender {
	const struct load *load;
	long index;
	struct channel channel;
	struct thread thread;
	char reply[700]; /* the line that is arriving */
	size_t reply_length;
	uint64_t sent, acknowledged;
	struct diag refusal; /* the first reply that is no OK; else empty */
};

/* Reads once, and counts the replies that have become whole. Returns false at their end. */
static bool read_replies(struct sender *sender)
{
	char data[4096];
	ssize_t got = channel_read(&sender->channel, data, sizeof(data));

	for (ssize_t i = 0; i < got; i++) {
		if (sender->reply_length < sizeof(sender->reply) - 1)
			sender->reply[sender->reply_length++] = data[i];
		if (data[i] != '\n')
			continue;
		sender->reply[sender->reply_length] = '\0';
		sender->reply_length = 0;
		if (starts_with(sender->reply, "OK"))
			sender->acknowledged++;
		else if (!*sender->refusal.text)
			diag_set(&sender->refusal, "%s", sender->reply);
	}
	return got > 0;
}

static void *send_batches(void *argument)
{
	struct sender *sender = argument;
	const struct load *load = sender->load;

	do {
		uint64_t number =
			sender->sent++ * (uint64_t)load->senders + (uint64_t)sender->index;
		char begin[160];
		int length = snprintf(begin, sizeof(begin),
				      "BEGIN binary=" BINARY_ID " id=%" PRId64 "-%" PRIu64
				      " label.set=%" PRIu64 "\n",
				      load->start_us, number, number % (uint64_t)load->label_sets);

		if (channel_write(&sender->channel, begin, (size_t)length) < 0 ||
		    channel_write(&sender->channel, load->records, load->length) < 0 ||
		    channel_write(&sender->channel, "END\n", 4) < 0)
			break;
		while (channel_has_input(&sender->channel) && read_replies(sender))
			;
	} while (clock_us() < load->end_us);
	channel_end_writing(&sender->channel);
	while (read_replies(sender))
		;
	channel_close(&sender->channel);
	return NULL;
}

static int start_sender(struct sender *sender, struct diag *diag)
{
	int ret = endpoint_connect(&sender->load->endpoint, SERVICE_INGEST, &sender->channel, diag);

	return ret < 0 ? ret : thread_start(&sender->thread, "sender", send_batches, sender, diag);
}

static int run_senders(const struct load *load, uint64_t *batches, struct diag *diag)
{
	struct sender *senders = calloc((size_t)load->senders, sizeof(*senders));
	long started = 0;
	int ret = senders ? 0 : diag_nomem(diag);

	for (; ret == 0 && started < load->senders; started++) {
		senders[started] = (struct sender){ .load = load, .index = started };
		ret = start_sender(&senders[started], diag);
	}
	while (started) {
		struct sender *sender = &senders[--started];

		thread_join(&sender->thread);
		*batches += sender->acknowledged;
		if (ret == 0 && sender->acknowledged != sender->sent)
			ret = diag_fail(diag, -EIO, "a batch was not acknowledged: %s",
					*sender->refusal.text ? sender->refusal.text : "no reply");
	}
	free(senders);
	return ret;
}

static int map_records(const char *path, struct load *load, uint64_t *lines, struct diag *diag)
{
	int fd = open(path, O_RDONLY);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return diag_errno(diag, "cannot open %s", path);
	load->length = (size_t)status.st_size;
	load->records = mmap(NULL, load->length, PROT_READ, MAP_PRIVATE, fd, 0);
	if (load->records == MAP_FAILED)
		return diag_errno(diag, "cannot map %s", path);
	close(fd);
	for (size_t i = 0; i < load->length; i++)
		*lines += load->records[i] == '\n';
	return 0;
}

int main(int argc, char **argv)
{
	struct load load = { .senders = argc > 3 ? strtol(argv[3], NULL, 10) : 4,
			     .label_sets = argc > 5 ? strtol(argv[5], NULL, 10) : 1 };
	double seconds = argc > 4 ? strtod(argv[4], NULL) : 3;
	uint64_t lines = 0, batches = 0;
	struct diag diag;
	int ret;

	if (argc < 3 || argc > 6 || load.senders < 1 || load.label_sets < 1) {
		fputs("Usage: ingest DIR|HOST:PORT FILE [SENDERS [SECONDS [LABEL_SETS]]]\n",
		      stderr);
		return 2;
	}
	signal(SIGPIPE, SIG_IGN);
	*(strchr(argv[1], '/') ? &load.endpoint.dir : &load.endpoint.server) = argv[1];
	ret = map_records(argv[2], &load, &lines, &diag);
	load.start_us = clock_us();
	load.end_us = load.start_us + (int64_t)(seconds * 1e6);
	if (ret < 0 || run_senders(&load, &batches, &diag) < 0) {
		fprintf(stderr, "ingest: %s\n", diag.text);
		return 1;
	}
	seconds = (double)(clock_us() - load.start_us) / 1e6;
	printf("{\"batches\": %" PRIu64 ", \"lines\": %" PRIu64
	       ", \"seconds\": %.3f, \"lines_per_second\": %.0f}\n",
	       batches, batches * lines, seconds, (double)(batches * lines) / seconds);
	return 0;
}
