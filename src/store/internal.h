/* internal.h - the store's state, for the files of this folder alone. */
#pragma once

#include "store/sql.h"
#include "store/store.h"

#define STORE_BINARIES_FOLDER "binaries"

/* The label sets of each binary, stored or on their way, as the policy's limits count them. */
struct quota {
	pthread_mutex_t lock; /* held across look-ups in the database */
	void *binaries;	      /* a tsearch(3) tree */
	uint64_t binary_count;
	bool has_count;
};

/* Where store_maintain() has got to. Only its caller's thread touches this. */
struct round {
	VEC(int64_t) series;  /* still to be compacted */
	int64_t last_segment; /* segments up to this id have been seen */
	int64_t last_full_time;
	bool is_full; /* it takes all series, not only those with new segments */
	bool is_busy; /* there were new segments */
	unsigned step;
};

struct store {
	struct sql_db *db;
	/* In PostgreSQL. Binaries are then in the database, and files_dir only caches them. */
	bool is_shared;
	int lock_fd; /* or -1 */
	char *files_dir, *temp_dir;

	pthread_mutex_t policy_lock; /* a leaf */
	struct store_policy policy;

	struct quota quota;
	struct round round;
	atomic_bool wants_full_round;
	void (*on_files_removed)(void *context);
	void *on_files_removed_context;
	_Atomic uint64_t sound_files[256]; /* files.c's fingerprints, by the file's hash */
};

static inline bool store_is_shared(const struct store_options *options)
{
	return options->postgres && options->postgres[0];
}

/* store_open() without the lock on the folder, and without clearing temporary files. */
int store_attach(const struct store_options *options, struct store **out, struct diag *diag);

struct store_policy store_policy(struct store *store);

/* Forgets what was counted against the limits, so that it is read afresh. */
void store_reset_quota(struct store *store);

/* The bounds, in order, of all ids as text. */
#define FIRST_ID ""
#define LAST_ID "g"
