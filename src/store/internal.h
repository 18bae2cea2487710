/* internal.h - the store's state, for the files of this folder alone. */
#pragma once

#include "store/sql.h"
#include "store/store.h"

#define STORE_BINARIES_FOLDER "binaries"

/* See quota.h. */
struct quota {
	pthread_mutex_t lock; /* a leaf */
	struct quota_counts {
		struct quota_entry *binaries, *label_sets;
	} counts;
	atomic_bool is_loaded;
};

/* See events.h. */
struct pending_events {
	pthread_mutex_t lock;		 /* a leaf */
	struct pending_event *tables[2]; /* the second is of refusals */
	int64_t written_ms;		 /* only store_maintain() uses this */
};

struct due_series {
	int64_t id;
	uint64_t rows;
};

/* Where store_maintain() has got to. Only its caller's thread touches this. */
struct round {
	VEC(struct due_series) series; /* still to be compacted */
	size_t series_at_once;
	int64_t last_segment; /* segments up to this id have been seen */
	int64_t last_full_time;
	bool is_full; /* it takes all series, not only those with new segments */
	bool is_busy; /* there were new segments */
	unsigned step;
};

struct store {
	struct sql_db *db;
	enum sql_use use;
	/* In PostgreSQL. Binaries are then in the database, and files_dir only caches them. */
	bool is_shared;
	int lock_fd; /* or -1 */
	char *files_dir, *temp_dir;

	pthread_mutex_t policy_lock; /* a leaf */
	struct store_policy policy;

	struct quota quota;
	struct pending_events events;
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
int store_attach(const struct store_options *options, enum sql_use use, struct store **out,
		 struct diag *diag);

static inline struct store_policy store_policy(struct store *store)
{
	struct store_policy policy;

	pthread_mutex_lock(&store->policy_lock);
	policy = store->policy;
	pthread_mutex_unlock(&store->policy_lock);
	return policy;
}

/* The bounds, in order, of all ids as text. */
#define FIRST_ID ""
#define LAST_ID "g"

/* The values for `binary_id BETWEEN`, that select the binaries of @selection. */
#define SELECTED_IDS(selection) \
	sql_text((selection)->binary ? (selection)->binary->text : FIRST_ID), \
		sql_text(last_selected_id(selection))

static inline const char *last_selected_id(const struct store_selection *selection)
{
	if (selection->last_binary)
		return selection->last_binary->text;
	return selection->binary ? selection->binary->text : LAST_ID;
}

static inline int64_t selected_until(const struct store_selection *selection)
{
	return selection->until ? selection->until : INT64_MAX;
}
