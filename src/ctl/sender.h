/* sender.h - the client of the ingest protocol.
 *
 * It connects when it has to. After RETRY or a broken connection it waits, for longer each time,
 * and sends the same request again; a batch has a token, so that cannot count it twice.
 *
 * Every call fails with -EINVAL if the daemon answers ERROR, -EAGAIN if it still answers RETRY or
 * breaks off when patience runs out, -EDQUOT if it puts off only this request, or as
 * endpoint_connect() does.
 */
#pragma once

#include "binary/image.h"
#include "ctl/endpoint.h"
#include "trace/labels.h"
#include "trace/set.h"

enum {
	SENDER_PATIENCE_S = 30,
	/* Leaves room for the number of a batch. */
	SENDER_TOKEN_MAX = PROTOCOL_TOKEN_SIZE - 24,
};

struct sender {
	const struct endpoint *endpoint;
	int64_t patience_s; /* for one request; 0 tries it once */
	struct channel channel;
	bool has_connected;
	bool has_lost_reply; /* so the daemon may have stored more than it said */
	/* If set, takes the batches that the daemon cannot: the first such, and all after it. */
	int (*keep)(void *keeper, const void *text, size_t length, struct diag *diag);
	void *keeper;
	struct diag outage; /* why they go there; empty until then */
	char reply[1024];   /* the latest, without its line feed */
};

/* A name under which a binary was seen, or its program. */
struct binary_name {
	struct id id;
	const char *field; /* of BEGIN: "name", "soname" or "program" */
	char text[NAME_MAX + 1];
};

VEC_STRUCT(binary_names, struct binary_name);

/* Adds the names of the file at @path, and @program. Any of the three may be NULL. 0 or -ENOMEM. */
int binary_names_add(struct binary_names *names, const struct id *id, const char *path,
		     const struct image *image, const char *program);

/* Samples of a recording that were kept for a binary, against which its losses are weighed. */
struct kept_samples {
	struct id id;
	double samples;
};

/* The code that ran under an id, which a daemon that was away could not compare with its own. */
struct unchecked_code {
	struct id id;
	uint64_t hash;
};

/* What the batches of one push have in common. */
struct push_header {
	const char *token;
	struct labels labels;
	bool has_time;
	int64_t time;
	uint64_t weight; /* 0 means 1 */
	struct binary_names names;
	VEC(struct kept_samples) kept; /* those of one binary are summed */
	VEC(struct unchecked_code) unchecked;
};

struct push_totals {
	uint64_t batches, traces;
	uint64_t repeated; /* of those batches, how many were stored already */
	uint64_t kept;	   /* further batches, which went to keep() */
	uint64_t put_off;  /* further ones, which the daemon put off and nothing kept */
	struct diag why;   /* the latest was kept or put off */
};

struct sender sender_for(const struct endpoint *endpoint);
void sender_close(struct sender *sender);

/* Sends what keep() was given. -ESTALE if its counts turn out to be of other code than the
 * daemon's. */
int sender_send_kept(struct sender *sender, const char *text, size_t length, struct diag *diag);

/* Sends a batch, or has it kept. One that is put off is only counted. */
int sender_deliver(struct sender *sender, const void *text, size_t length,
		   struct push_totals *totals, struct diag *diag);

/* Tells the daemon the @names of the binary @id, which it must know by a file or by traces. */
int sender_name(struct sender *sender, const struct id *id, const struct binary_names *names,
		struct diag *diag);

/*
 * Sorts the groups of @set, which all name their binary, and sends each as one or more batches.
 * The daemon keeps tokens apart by binary. So each binary's first batch has the header's token and
 * its others TOKEN+1, TOKEN+2 and so on, whichever other binaries the set holds. @totals counts
 * what was stored, after a failure too.
 */
int sender_push(struct sender *sender, const struct push_header *header, struct trace_set *set,
		struct push_totals *totals, struct diag *diag);

/* Returns 1 if the daemon has any file of the binary @id, and 0 if it has none. */
int sender_knows(struct sender *sender, const struct id *id, struct diag *diag);

/* Uploads the ELF file at @path, open as @image, unless the daemon has all that it would add to
 * @id. 1 if it did, 0 if there was no need, and -ESTALE if the daemon has other code as @id. */
int sender_upload(struct sender *sender, const char *path, const struct image *image,
		  const struct id *id, struct diag *diag);

/* The same for a file that is not open, and that is to be known as @name. -EINVAL if it is no
 * ELF file. */
int sender_upload_named(struct sender *sender, const char *path, const char *name,
			const struct id *id, struct diag *diag);

/* Whether keep() takes over after this failure, which @diag describes. */
bool sender_gives_up(struct sender *sender, int error, const struct diag *diag);

/* As sender_upload(), on a connection of its own. */
int sender_offer(const struct endpoint *endpoint, const char *path, const struct image *image,
		 const struct id *id, struct diag *diag);
