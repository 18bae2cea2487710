/* store.h - all state that outlives the daemon: traces, batch tokens and binaries.
 *
 * It is kept in SQLite, or in a PostgreSQL database that several daemons share. A "series" is
 * the traces of one binary, label set, kind, event and rate; it is stored as immutable segments,
 * each in one time window. Times are Unix seconds, and a label set is its canonical text
 * (trace/labels.h), "" if it is empty.
 *
 * Threads: any thread may make any call, except that store_close() comes last. Each call works
 * on one snapshot or in one transaction. Calls that only read wait for no other, except
 * briefly when SQLite's log must be emptied (wal_limit.h).
 *
 * Errors that any call may give:
 *   -ENOSPC   the disk is full
 *   -EAGAIN   the database is away or busy
 *   -EIO      it failed in another way
 *   -EBADMSG  what is stored is damaged
 * The store recovers from the first three by itself once the cause is gone.
 */
#pragma once

#include "base/writer.h"
#include "trace/labels.h"
#include "trace/set.h"

struct store;

/* What may change while the store is open. 0 means no limit. */
struct store_policy {
	int64_t max_age_s;	     /* retention of traces, and of binaries that have none */
	uint64_t max_bytes;	     /* retention by size: traces and binaries together */
	int64_t token_lifetime_s;    /* how long a resent batch is recognised */
	uint64_t max_label_sets;     /* of one binary */
	uint64_t max_binaries;	     /* that have traces */
	uint64_t binary_cache_bytes; /* local copies of the binaries that are in PostgreSQL */
	/* Label keys that windows of an hour or more do without, separated by commas or spaces. */
	char drop_labels[4096];
};

struct store_options {
	const char *dir;      /* must exist; the store holds flock(2) on it while it is open */
	const char *postgres; /* a libpq connection string; NULL or "" for SQLite in @dir */
	struct store_policy policy;
};

/*
 * Succeeds even if the disk is full or the database is away; other calls then fail until it is
 * back. Open the store before touching anything else in @dir, such as stale sockets.
 *
 *   -EBUSY    another daemon has @dir
 *   -ENOTSUP  the store is of a newer format, and was left untouched
 */
int store_open(const struct store_options *options, struct store **out, struct diag *diag);
void store_close(struct store *store);

/* Finds what is wrong with @options without touching the folder or the database. */
int store_check_options(const struct store_options *options, struct diag *diag);

/* Copies *policy. */
void store_set_policy(struct store *store, const struct store_policy *policy);

/* Whether calls wait for a network. If not, a look-up takes microseconds and waits for no writer.
 */
bool store_is_remote(const struct store *store);

/* For a stop: calls that wait for the network fail, but ingest's get a few seconds to finish. */
void store_interrupt(struct store *store);

/* Ingest */

enum {
	STORE_WINDOW_S = 300,
	STORE_NAME_SIZE = 256,
	STORE_REASON_SIZE = 32,
};

enum store_name_kind {
	STORE_FILE_NAME,
	STORE_SONAME,
	STORE_PROGRAM, /* a binary has one: the latest that was given */
};

struct store_name {
	struct id binary; /* first, so that it is the key */
	enum store_name_kind kind;
	char text[STORE_NAME_SIZE];
};

VEC_STRUCT(store_name_list, struct store_name);

/* The reason under which the samples that were not lost are counted. */
#define STORE_KEPT "kept"

/* Samples that hosts took and could not deliver. */
struct store_loss {
	struct id binary;	    /* empty if the host could not tell */
	char name[STORE_NAME_SIZE]; /* of the file; or empty */
	char labels[LABELS_TEXT_SIZE];
	char reason[STORE_REASON_SIZE];
	int64_t time;
	uint64_t samples;
};

VEC_STRUCT(store_loss_list, struct store_loss);

/* Traces of one series whose times fall in one aligned window of STORE_WINDOW_S. */
struct store_segment {
	const struct trace_key *key;
	const char *labels;
	int64_t first_time, last_time; /* of its batches; not negative */
	uint64_t batches;
	const struct trace_list *traces; /* normal */
	struct cpu_time cpu;
};

/* Stands for a token together with the binary and label set that it belongs to. */
struct store_token_key {
	uint8_t bytes[16];
};

struct store_token {
	struct store_token_key key;
	uint64_t digest;  /* of the batch's records */
	bool is_optional; /* a commit leaves it out if its key is taken */
};

struct store_flush {
	const struct store_segment
		*segments; /* in any order; several may share a series and window */
	size_t segment_count;
	const struct store_token *tokens;
	size_t token_count;
	/* The store may reorder these two. Names stick only to binaries with traces or a file. */
	struct store_name_list names;
	struct store_loss_list losses;
};

#define STORE_IN_DOUBT (-ECONNABORTED)

/*
 * Stores all of the flush or none of it. After 0 it is on disk.
 *
 *   -EEXIST         nothing is stored, since one of the tokens was there already
 *   STORE_IN_DOUBT  it may or may not be stored; only its tokens can tell, later
 *   any other       nothing is stored; try again later
 */
int store_commit(struct store *store, struct store_flush *flush, struct diag *diag);

/* @binary may be empty, for a batch whose records name their own binaries. */
struct store_token_key store_token_key(const struct id *binary, const char *labels,
				       const char *token);

struct store_token_query {
	struct store_token token; /* the caller gives the key, and gets the digest */
	bool is_stored;
};

/* Answers all @queries with one round trip. It reorders the pointers. */
int store_find_tokens(struct store *store, struct store_token_query **queries, size_t count,
		      struct diag *diag);

/* Counts a batch's binary and label set against the policy's limits, or gives -EDQUOT. Call it
 * before accepting the batch: a flush that checked them would have to fail other senders' batches
 * too. It is answered from memory, so what other daemons accept counts only later. */
int store_take_quota(struct store *store, const struct id *binary, const char *labels,
		     struct diag *diag);

/* Reading */

/* Zeroed, it selects everything. */
struct store_selection {
	const struct id *binary; /* exactly this id; NULL for all */
	const char *labels;	 /* the label sets that hold all of these; NULL for all */
	int64_t since, until;	 /* the windows that overlap [since, until); until 0 is no end */
	const struct id *last_binary; /* widens `binary` to all ids from that to this; or NULL */
};

/* All zero if there is nothing. */
struct store_totals {
	int64_t since, until;	       /* the true span: the outer bounds of the windows */
	int64_t first_time, last_time; /* of the batches in them */
	uint64_t batches;
	uint64_t count;	 /* the sum of all counts */
	uint64_t traces; /* as stored: one that is in two segments counts twice */
	uint64_t segments, bytes;
	struct cpu_time cpu;
};

void store_totals_add(struct store_totals *sum, const struct store_totals *part);

enum store_split {
	STORE_BY_LABELS = 1 << 0,
	STORE_BY_WINDOW = 1 << 1,
};

struct store_part {
	const char *labels; /* NULL unless split by labels */
	struct store_totals totals;
	struct trace_set traces; /* the visitor may take it, and leave it zeroed */
};

/* Sums the selection to a normal list for each binary, kind, event and rate, and hands over one
 * part at a time, ordered by labels and then by time. Selecting nothing is no error.
 * @split is a sum of enum store_split. A negative result of @visit ends the call with it. */
int store_read_parts(struct store *store, const struct store_selection *selection, unsigned split,
		     int (*visit)(void *context, struct store_part *part, struct diag *diag),
		     void *context, struct diag *diag);

struct store_series {
	int64_t id; /* of its row; only the store uses it */
	struct trace_key key;
	char *labels;
	struct store_totals totals;
};

/* Adds the totals of @series to a sum over kinds. In no such sum, here or of a window or a part,
 * does `count` include outcomes, since they come from samples that are counted already. */
void store_series_add_to(struct store_totals *sum, const struct store_series *series);

/* A vec, ordered by binary, labels, kind and event. */
VEC_STRUCT(store_series_list, struct store_series);

/* The series that have traces in the selection, with the totals of those, and with those that
 * differ only in their rate as one. Reads no segment. */
int store_list_series(struct store *store, const struct store_selection *selection,
		      struct store_series_list *out, struct diag *diag);
void store_series_list_free(struct store_series_list *list);

/* The stretch of @list that is @binary's, borrowed. For asking in the order of ids: *@next starts
 * at 0, and is the first series not yet looked at. */
struct store_series_list store_series_of(const struct store_series_list *list,
					 const struct id *binary, size_t *next);

/* A vec: each window's totals over the selected series, by `since` and then `until`. */
VEC_STRUCT(store_timeline, struct store_totals);

int store_list_windows(struct store *store, const struct store_selection *selection,
		       struct store_timeline *out, struct diag *diag);

/* The same for each of @count binaries, whose @ids are in order, and for all of the selection in
 * out[count]. Start with zeroed timelines, and free them whatever the result. */
int store_list_windows_of(struct store *store, const struct store_selection *selection,
			  const struct id *ids, size_t count, struct store_timeline *out,
			  struct diag *diag);

/* Both the series and the timelines, as above, of only those binaries, in a few round trips. */
int store_survey(struct store *store, const struct store_selection *selection, const struct id *ids,
		 size_t count, struct store_series_list *series, struct store_timeline *timelines,
		 struct diag *diag);

/* Binaries */

enum store_role {
	STORE_CODE,	 /* never replaced */
	STORE_COMPANION, /* a debug or less stripped file; gives way to one of higher rank */
	STORE_ROLES,
};

struct store_file {
	uint64_t bytes;	    /* 0 if there is no such file */
	uint64_t hash;	    /* of its contents */
	uint32_t rank;	    /* whatever the caller said: more is richer */
	uint64_t code_hash; /* likewise; 0 in a file that format 1 stored */
	int64_t added;
};

struct store_binary {
	struct id id;
	/* As given with the code or, while there is none, as first seen; else "". */
	char name[STORE_NAME_SIZE], soname[STORE_NAME_SIZE];
	char program[STORE_NAME_SIZE]; /* "" unless one was given */
	struct store_file files[STORE_ROLES];
	bool has_traces;
};

/* A vec, ordered by id. */
VEC_STRUCT(store_binary_list, struct store_binary);

enum store_match {
	STORE_MATCH_ID,
	STORE_MATCH_BUILD_ID, /* the id itself and, if it is a bare build-id, its variants */
	STORE_MATCH_NAME,     /* any file name or SONAME that it was seen under */
	STORE_MATCH_PROGRAM,  /* its program or, if it was given none, as STORE_MATCH_NAME */
};

/* The binaries that have a file or traces and that @text matches. Cheap. */
int store_list_binaries(struct store *store, enum store_match match, const char *text,
			struct store_binary_list *out, struct diag *diag);

/* What STORE_MATCH_BUILD_ID gives for all of @count bare build-ids, with one round trip. It may
 * overwrite @ids. */
int store_list_families(struct store *store, struct id *ids, size_t count,
			struct store_binary_list *out, struct diag *diag);

/* NULL if @list lacks it. */
struct store_binary *store_binary_in(const struct store_binary_list *list, const struct id *id);

/* The binaries whose ids follow @after, a few thousand at most; none at the end. Start with an
 * empty id, and go on from the last one. */
int store_page_binaries(struct store *store, const struct id *after, struct store_binary_list *out,
			struct diag *diag);

/* All names of @binary, or of every binary if that is NULL, by binary, kind and text. */
int store_list_names(struct store *store, const struct id *binary, struct store_name_list *out,
		     struct diag *diag);

/* -ENOENT if it has neither a file nor traces. */
int store_find_binary(struct store *store, const struct id *id, struct store_binary *out,
		      struct diag *diag);

/* A local path to a file that @binary has; the caller frees it. What a path holds never
 * changes, but it may be deleted: open it at once. The file is downloaded if need be, and read to
 * check it unless that was done lately: call this outside an event loop. */
int store_file_path(struct store *store, const struct store_binary *binary, enum store_role role,
		    char **out, struct diag *diag);

/* The path that store_file_path() will give, for work that can begin during its check. Nothing that
 * is read there counts unless that check passes. NULL if the check may replace the file, as with
 * PostgreSQL, or without memory. The caller frees it. */
char *store_unchecked_path(struct store *store, const struct store_binary *binary,
			   enum store_role role);

/* A temporary file in the store's folder. The caller fills and checks it, may offer it with
 * store_add_file(), and always ends with store_upload_close(). */
struct store_upload {
	int fd;
	char *path; /* NULL if it is not open */
};

int store_upload_open(struct store *store, struct store_upload *out, struct diag *diag);
void store_upload_close(struct store_upload *upload);

struct store_file_info {
	struct id id;
	enum store_role role;
	uint32_t rank;
	const char *name, *soname; /* or NULL; cut to STORE_NAME_SIZE and made printable */
	uint64_t code_hash;
};

/* Records the rank and code_hash that the caller has set for a file of @binary, unless that file
 * has been replaced since. */
int store_describe_file(struct store *store, const struct store_binary *binary,
			enum store_role role, struct diag *diag);

/* 1 once the file is on disk; 0 if the role is taken, which leaves the upload free to be
 * offered for the other. Reads and syncs the whole file: call it outside an event loop. */
int store_add_file(struct store *store, struct store_upload *upload,
		   const struct store_file_info *info, struct diag *diag);

/* What went wrong, and what arrived */

/* The sums for each binary, name, label set and reason, over the selected hours of the last 30
 * days. `time` is the start of the latest. */
int store_list_losses(struct store *store, const struct store_selection *selection,
		      struct store_loss_list *out, struct diag *diag);

enum store_outcome {
	STORE_ARRIVED,
	STORE_REPEATED,
	STORE_UPLOADED,
	STORE_DEFERRED, /* this and the next are refusals */
	STORE_REFUSED,
};

/* Requests of one minute that were alike and ended alike. */
struct store_event {
	int64_t time; /* of the latest */
	enum store_outcome outcome;
	struct id binary; /* empty if there is none to name */
	char labels[LABELS_TEXT_SIZE];
	char reason[STORE_NAME_SIZE]; /* of a refusal */
	uint64_t requests;
};

VEC_STRUCT(store_event_list, struct store_event);

/* Notes one request in memory, from where store_maintain() stores it within about a second. Of a
 * flood of unlike requests, some go unnoted. */
void store_log_event(struct store *store, enum store_outcome outcome, const struct id *binary,
		     const char *labels, const char *reason);

/* Up to @limit refusals, or as many other events, the newest first. */
int store_list_events(struct store *store, const struct store_selection *selection, bool refusals,
		      size_t limit, struct store_event_list *out, struct diag *diag);

/* Administration */

struct store_deleted {
	struct store_totals traces;
	uint64_t files, file_bytes;
};

/* Deletes the selected windows that lie wholly inside [since, until). A selection of a binary
 * and nothing else deletes its files too. Tokens stay. Works on a full disk. */
int store_forget(struct store *store, const struct store_selection *selection,
		 struct store_deleted *out, struct diag *diag);

/* What the retention of @options would delete as of now. It changes nothing, and works beside a
 * daemon. *until is the time up to which it deletes, or 0. -ENOENT if there is no store yet. */
int store_preview_retention(const struct store_options *options, struct store_deleted *out,
			    int64_t *until, struct diag *diag);

/* Does a bounded share of compaction, roll-up, retention and token expiry as of @now. 1 if
 * more is due at once, 0 if not, or an error. Call it from one thread. */
int store_maintain(struct store *store, int64_t now, struct diag *diag);

/* A removed file keeps its space on the disk for as long as it is open. So the thread that removes
 * local files calls @notify afterwards, with no lock held; NULL for no call. Set this while no
 * other thread uses the store. */
void store_on_files_removed(struct store *store, void (*notify)(void *context), void *context);

/* Writes one snapshot as a tar archive of a SQLite store's folder, and flushes. */
int store_backup(struct store *store, struct writer *out, struct diag *diag);

/* Reads everything. Writes a line to @report for each fault, and gives -EBADMSG if any. Damage to
 * what can be made again is mended instead. */
int store_check(struct store *store, struct writer *report, struct diag *diag);

/* Adds the SQLite store in the options' folder, which must not be open, to their PostgreSQL
 * database, as far as that lacks it. -EEXIST, after all else is added, for a binary of which that
 * cannot be told. The SQLite store keeps all that it has. */
int store_migrate(const struct store_options *options, struct diag *diag);

struct store_status {
	const char *backend; /* "sqlite" or "postgresql" */
	uint64_t database_bytes;
	uint64_t binaries, files, file_bytes;
	uint64_t series, segments, segment_bytes;
	uint64_t tokens;
};

/* Counts rows: call it outside an event loop. */
int store_status(struct store *store, struct store_status *out, struct diag *diag);
