/* store_fixture.h - a scratch store, and short ways to fill and read it.
 *
 * With LBRD_TEST_POSTGRES set to a connection string, the store is in that database, which is
 * emptied first.
 */
#pragma once

#include "unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "store/internal.h"
#include "store/window.h"

struct fixture {
	char dir[32];
	struct store_options options;
	struct store *store;
	int64_t now;
};

static struct diag diag;
static const struct trace_key app = { .binary = { "aa11" } }, lib = { .binary = { "bb22" } };

#define assert_ok(call) \
	do { \
		if ((call) < 0) \
			fail_msg("%s: %s", #call, diag.text); \
	} while (0)

static inline void run_sql(struct fixture *f, const char *text)
{
	struct sql sql = sql_begin(f->store->db, SQL_REWRITE, &diag);

	sql_run(&sql, text);
	assert_ok(sql_end(&sql));
}

static inline int64_t ask_sql(struct fixture *f, const char *text)
{
	struct sql sql = sql_begin(f->store->db, SQL_LOOKUP, &diag);
	int64_t answer;

	sql_query(&sql, text);
	answer = sql_next_int(&sql);
	assert_ok(sql_end(&sql));
	return answer;
}

static inline void reopen(struct fixture *f)
{
	store_close(f->store);
	f->store = NULL;
	assert_ok(store_open(&f->options, &f->store, &diag));
}

static inline int set_up(void **state)
{
	struct fixture *f = malloc(sizeof(*f));

	assert_non_null(f);
	*f = (struct fixture){ .dir = "/tmp/lbrd-store.XXXXXX", .now = time(NULL) };
	assert_non_null(mkdtemp(f->dir));
	f->options = (struct store_options){ f->dir, getenv("LBRD_TEST_POSTGRES"), { 0 } };
	assert_ok(store_open(&f->options, &f->store, &diag));
	if (f->options.postgres)
		run_sql(f,
			"TRUNCATE runs, series, tokens, chunks, files, imports, names, programs, losses, events");
	reopen(f);
	*state = f;
	return 0;
}

static inline int tear_down(void **state)
{
	struct fixture *f = *state;

	store_close(f->store);
	path_remove_tree(f->dir);
	free(f);
	return 0;
}

static inline void set_policy(struct fixture *f, struct store_policy policy)
{
	store_set_policy(f->store, &policy);
}

/* Two rounds, since one may act on what the other found. */
static inline void maintain(struct fixture *f)
{
	for (int rounds = 0, ret; rounds < 2; rounds += ret == 0)
		assert_ok(ret = store_maintain(f->store, f->now, &diag));
}

/* Commits the traces at addresses @first and up, each with a count of 1. */
static inline int commit(struct fixture *f, const struct trace_key *key, const char *labels,
			 int64_t time, uint64_t first, size_t count,
			 const struct store_token *token)
{
	struct trace_list traces = { 0 };
	struct store_segment segment = {
		key, labels, time, time, 1, &traces, { 10 * count, count }
	};
	int ret;

	for (uint64_t at = first; at < first + count; at++)
		assert_int_equal(vec_push(&traces, (struct trace){ at, at + 1, at + 2, 1, 0, 0 }),
				 0);
	ret = store_commit(f->store,
			   &(struct store_flush){ .segments = &segment,
						  .segment_count = 1,
						  .tokens = token,
						  .token_count = !!token },
			   &diag);
	vec_free(&traces);
	return ret;
}

/* 1 and *digest if the token is stored, 0 if not, or an error. */
static inline int find_token(struct fixture *f, const struct store_token_key *key, uint64_t *digest)
{
	struct store_token_query query = { .token.key = *key }, *queries = &query;
	int ret = store_find_tokens(f->store, &queries, 1, &diag);

	*digest = query.token.digest;
	return ret < 0 ? ret : query.is_stored;
}

static inline void add(struct fixture *f, const struct trace_key *key, const char *labels,
		       int64_t time, size_t count)
{
	assert_ok(commit(f, key, labels, time, 1, count, NULL));
}

static inline int take_part(void *context, struct store_part *part, struct diag *why UNUSED)
{
	*(struct store_part *)context = *part;
	part->traces = (struct trace_set){ 0 };
	return 0;
}

/* Reads the selection as one part. */
static inline int read_whole(struct store *store, const struct store_selection *selection,
			     struct trace_set *out, struct store_totals *totals, struct diag *why)
{
	struct store_part whole = { 0 };
	int ret = store_read_parts(store, selection, 0, take_part, &whole, why);

	if (ret < 0) {
		trace_set_free(&whole.traces);
		return ret;
	}
	*out = whole.traces;
	*totals = whole.totals;
	return 0;
}

/* The totals of a read, checked against its traces. */
static inline struct store_totals read_totals(struct fixture *f, struct store_selection selection)
{
	struct store_totals totals = { 0 };
	struct trace_set set = { 0 };
	uint64_t count = 0;

	assert_ok(read_whole(f->store, &selection, &set, &totals, &diag));
	vec_foreach (group, &set)
		vec_foreach (trace, &(*group)->traces)
			count += trace->count;
	assert_int_equal(count, totals.count);
	assert_int_equal(totals.cpu.counts, count);
	assert_int_equal(totals.cpu.ns, 10 * count);
	trace_set_free(&set);
	return totals;
}

static inline uint64_t count_all(struct fixture *f)
{
	return read_totals(f, (struct store_selection){ 0 }).count;
}

static inline int add_file(struct fixture *f, const char *id, enum store_role role, uint32_t rank,
			   const char *contents)
{
	struct store_file_info info = { .role = role, .rank = rank, .name = contents };
	struct store_upload upload;
	int ret;

	snprintf(info.id.text, sizeof(info.id.text), "%s", id);
	info.soname = role == STORE_CODE ? "libx.so.1" : NULL;
	assert_ok(store_upload_open(f->store, &upload, &diag));
	assert_int_equal(file_write_all(upload.fd, contents, strlen(contents)), 0);
	assert_ok(ret = store_add_file(f->store, &upload, &info, &diag));
	store_upload_close(&upload);
	return ret;
}

static inline char *path_of(struct fixture *f, const struct id *id, enum store_role role)
{
	struct store_binary binary;
	char *path;

	assert_ok(store_find_binary(f->store, id, &binary, &diag));
	assert_ok(store_file_path(f->store, &binary, role, &path, &diag));
	return path;
}

static inline void assert_file(struct fixture *f, const struct id *id, enum store_role role,
			       const char *want)
{
	char *path = path_of(f, id, role), got[32] = "";
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	assert_int_equal(read(fd, got, sizeof(got) - 1), strlen(want));
	assert_string_equal(got, want);
	close(fd);
	free(path);
}

static inline size_t count_all_binaries(struct fixture *f)
{
	struct store_binary_list page;
	size_t count;

	assert_ok(store_page_binaries(f->store, &(struct id){ 0 }, &page, &diag));
	count = page.count;
	vec_free(&page);
	return count;
}

static inline size_t count_binaries(struct fixture *f, enum store_match match, const char *text)
{
	struct store_binary_list list;
	size_t count;

	assert_ok(store_list_binaries(f->store, match, text, &list, &diag));
	count = list.count;
	vec_free(&list);
	return count;
}

static inline int check(struct fixture *f)
{
	struct writer report = { 0 };
	int ret = store_check(f->store, &report, &diag);

	assert_int_equal(report.length > 0, ret == -EBADMSG);
	writer_free(&report);
	return ret;
}

#define STORE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
