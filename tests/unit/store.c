/* The store's interface. e2e/test_postgres.py runs these tests again on PostgreSQL. */
#include "store_fixture.h"

#include "store/wal_limit.h"

static void a_stored_token_stops_its_whole_flush(void **state)
{
	struct fixture *f = *state;
	struct store_token token = { .key = store_token_key(&app.binary, "", "t"),
				     .digest = UINT64_MAX - 1 };
	struct store_token_key other = store_token_key(&app.binary, "a=b", "t");
	uint64_t digest = 0;

	assert_int_equal(find_token(f, &token.key, &digest), 0);
	assert_ok(commit(f, &app, "", f->now, 1, 3, &token));
	assert_int_equal(commit(f, &app, "", f->now, 1, 3, &token), -EEXIST);
	reopen(f);
	assert_int_equal(find_token(f, &token.key, &digest), 1);
	assert_int_equal(digest, token.digest);
	assert_int_equal(find_token(f, &other, &digest), 0);
	assert_int_equal(count_all(f), 3);

	set_policy(f, (struct store_policy){ .token_lifetime_s = WEEK_S });
	f->now += WEEK_S - HOUR_S;
	maintain(f);
	assert_int_equal(find_token(f, &token.key, &digest), 1);
	f->now += 2 * HOUR_S;
	maintain(f);
	assert_int_equal(find_token(f, &token.key, &digest), 0);
}

enum {
	MODEL_BATCHES = 240,
	MODEL_ADDRESSES = 64
};

struct batch {
	const char *labels;
	int64_t time;
	uint64_t first, count; /* no traces once it is forgotten */
};

static bool selects(const struct store_selection *selection, const struct batch *batch)
{
	return (!selection->labels || strstr(batch->labels, selection->labels)) &&
	       batch->time >= selection->since &&
	       (!selection->until || batch->time < selection->until);
}

static void assert_as_model(struct fixture *f, const struct store_selection *selection,
			    const struct batch *batches, size_t count)
{
	uint64_t want[MODEL_ADDRESSES] = { 0 }, got[MODEL_ADDRESSES] = { 0 };
	struct trace_set set = { 0 };
	struct store_totals totals;

	for (const struct batch *batch = batches; batch < batches + count; batch++)
		for (uint64_t i = 0; i < batch->count && selects(selection, batch); i++)
			want[batch->first + i]++;
	assert_ok(read_whole(f->store, selection, &set, &totals, &diag));
	vec_foreach (group, &set)
		vec_foreach (trace, &(*group)->traces)
			got[trace->branch] = trace->count;
	assert_memory_equal(got, want, sizeof(want));
	trace_set_free(&set);
}

/* Whole days, which no window straddles. */
static struct store_selection random_selection(uint64_t *seed, int64_t now)
{
	int64_t since = window_around(now, DAY_S).since - (int64_t)(random_next(seed) % 10) * DAY_S;

	return (struct store_selection){
		.labels = random_next(seed) % 2 ? "zone=a" : NULL,
		.since = random_next(seed) % 2 ? since : 0,
		.until = random_next(seed) % 2 ? since + DAY_S : 0,
	};
}

static void no_history_of_maintenance_changes_a_sum(void **state)
{
	static const char *const labels[] = { "", "zone=a", "rack=1 zone=a", "rack=2 zone=b" };
	static const int64_t ages_s[] = { HOUR_S, DAY_S, 3 * DAY_S, 40 * DAY_S };
	struct batch batches[MODEL_BATCHES];
	struct fixture *f = *state;
	uint64_t seed = 1;

	set_policy(f, (struct store_policy){ .drop_labels = "rack" });
	for (size_t i = 0; i < MODEL_BATCHES; i++) {
		struct store_selection selection = random_selection(&seed, f->now);
		struct batch *batch = &batches[i];
		struct store_deleted deleted;

		batch->labels = labels[random_next(&seed) % ARRAY_SIZE(labels)];
		batch->time = f->now - (int64_t)(random_next(&seed) % (uint64_t)ages_s[i % 4]);
		batch->first = random_next(&seed) % (MODEL_ADDRESSES / 2);
		batch->count = 1 + random_next(&seed) % (MODEL_ADDRESSES / 2);
		assert_ok(commit(f, &app, batch->labels, batch->time, batch->first, batch->count,
				 NULL));
		for (uint64_t steps = random_next(&seed) % 8; steps > 0; steps--)
			assert_ok(store_maintain(f->store, f->now, &diag));
		f->now += i % 10 ? 60 : 9 * HOUR_S;
		if (i % 16 == 15 && selection.since && selection.until) {
			assert_ok(store_forget(f->store, &selection, &deleted, &diag));
			for (size_t k = 0; k <= i; k++)
				batches[k].count *= !selects(&selection, &batches[k]);
		}
		assert_as_model(f, &selection, batches, i + 1);
		assert_as_model(f, &(struct store_selection){ 0 }, batches, i + 1);
	}
	assert_true(ask_sql(f, "SELECT count(*) FROM runs WHERE tier > 0") > 0);
	assert_ok(check(f));
}

static void windows_widen_with_age_and_lose_the_configured_labels(void **state)
{
	struct fixture *f = *state;
	int64_t day = window_around(f->now, DAY_S).until;
	struct store_selection selection = { .since = day + 310, .until = day + 320 };
	struct store_series_list series;
	struct store_totals totals;

	set_policy(f, (struct store_policy){ .drop_labels = "host, rack" });
	for (int64_t i = 0; i < 6; i++)
		add(f, &app, i % 2 ? "rack=1 zone=a" : "rack=2 zone=a", day + i / 2 * 300 + i, 10);
	add(f, &app, "zone=a", day + 2 * HOUR_S, 10);
	f->now = day + DAY_S;
	maintain(f);
	totals = read_totals(f, selection);
	assert_int_equal(totals.count, 20);
	assert_int_equal(totals.since, day + 300);
	assert_int_equal(totals.until, day + 600);
	assert_int_equal(totals.first_time, day + 302);
	assert_int_equal(totals.last_time, day + 303);

	f->now += HOUR_S;
	maintain(f);
	totals = read_totals(f, selection);
	assert_int_equal(totals.count, 60);
	assert_int_equal(totals.until - totals.since, HOUR_S);
	assert_int_equal(totals.segments, 1);
	assert_ok(store_list_series(f->store, &(struct store_selection){ 0 }, &series, &diag));
	assert_int_equal(series.count, 1);
	assert_string_equal(series.items[0].labels, "zone=a");
	assert_int_equal(series.items[0].totals.batches, 7);
	store_series_list_free(&series);

	f->now += WEEK_S;
	maintain(f);
	totals = read_totals(f, selection);
	assert_int_equal(totals.count, 70);
	assert_int_equal(totals.until - totals.since, DAY_S);
	assert_int_equal(ask_sql(f, "SELECT count(*) FROM runs"), 1);
}

static int describe_part(void *text, struct store_part *part, struct diag *unused)
{
	(void)unused;
	writer_printf(text, "[%s %zu %d]", part->labels ? part->labels : "*", part->traces.count,
		      (int)part->totals.count);
	return 0;
}

static void a_read_splits_by_labels_and_by_window(void **state)
{
	static const char *const want[] = {
		"[* 2 15]",
		"[a=1 2 11][a=2 1 4]",
		"[* 2 9][* 1 6]",
		"[a=1 2 9][a=1 1 2][a=2 1 4]",
	};
	const struct trace_key samples = { app.binary, TRACE_SAMPLES, 0, "cycles\xff" };
	const struct store_selection selection = { .binary = &app.binary };
	struct fixture *f = *state;
	struct store_timeline timeline;

	add(f, &app, "a=1", f->now - 600, 1);
	add(f, &app, "a=1", f->now, 2);
	add(f, &app, "a=2", f->now, 4);
	add(f, &samples, "a=1", f->now - 600, 8);
	add(f, &lib, "a=1", f->now, 16);
	for (unsigned split = 0; split < ARRAY_SIZE(want); split++) {
		struct writer text = { 0 };

		assert_ok(
			store_read_parts(f->store, &selection, split, describe_part, &text, &diag));
		assert_string_equal(writer_string(&text), want[split]);
		writer_free(&text);
	}
	assert_ok(store_list_windows(f->store, &(struct store_selection){ 0 }, &timeline, &diag));
	assert_int_equal(timeline.count, 2);
	assert_int_equal(timeline.items[1].count, 22);
	vec_free(&timeline);
}

/* With every window's data destroyed, only a read of the sum can succeed. */
static void a_long_history_is_read_from_its_sum(void **state)
{
	struct fixture *f = *state;
	int64_t end = window_around(f->now - HOUR_S, 32 * DAY_S).since;

	for (int64_t i = 1; i <= 40; i++)
		add(f, &app, "", end - i * i * 1500, 5);
	maintain(f);
	run_sql(f, "UPDATE runs SET data = 'x' WHERE tier = 0");
	assert_int_equal(count_all(f), 200);
}

static void damage_is_reported_and_never_read(void **state)
{
	struct fixture *f = *state;
	struct store_selection all = { 0 };
	struct trace_set set = { 0 };
	struct store_deleted deleted;
	struct store_totals totals;

	for (int64_t i = 1; i <= 5; i++)
		add(f, &app, "", f->now - i * HOUR_S, 5);
	maintain(f);
	assert_ok(check(f));
	run_sql(f, "UPDATE runs SET data = substr(data, 2) WHERE tier > 0");
	assert_int_equal(count_all(f), 25);
	assert_ok(check(f));
	assert_int_equal(ask_sql(f, "SELECT count(*) FROM runs"), 5);
	maintain(f);
	assert_true(ask_sql(f, "SELECT count(*) FROM runs") > 5);

	run_sql(f, "UPDATE runs SET data = substr(data, 2) WHERE tier > 0");
	run_sql(f, "UPDATE runs SET data = substr(data, 2) WHERE id = (SELECT min(id) FROM runs)");
	assert_int_equal(read_whole(f->store, &all, &set, &totals, &diag), -EBADMSG);
	assert_non_null(strstr(diag.text, "binary aa11"));
	assert_int_equal(set.count, 0);
	all.since = f->now - HOUR_S - STORE_WINDOW_S;
	assert_ok(store_forget(f->store, &all, &deleted, &diag));
	assert_int_equal(count_all(f), 20);
}

static void a_damaged_row_is_reported_and_kept_until_it_is_forgotten(void **state)
{
	static const char *const damage[] = {
		"UPDATE runs SET tier = 1",	    "UPDATE runs SET since = since - 4096",
		"UPDATE runs SET since = -since",   "UPDATE runs SET until = -until",
		"UPDATE runs SET total = -1",	    "UPDATE runs SET tag = 7",
		"UPDATE series SET labels = 'a=3'", "UPDATE series SET kind = 64",
	};
	const struct store_selection all = { .binary = &app.binary };
	struct fixture *f = *state;

	for (size_t i = 0; i < ARRAY_SIZE(damage); i++) {
		struct trace_set set = { 0 };
		struct store_deleted deleted;
		struct store_totals totals;

		add(f, &app, "a=1", f->now, 5);
		run_sql(f, damage[i]);
		for (int step = 0; step < 16; step++)
			store_maintain(f->store, f->now, &diag);
		if (read_whole(f->store, &all, &set, &totals, &diag) != -EBADMSG)
			fail_msg("not noticed: %s", damage[i]);
		assert_non_null(strstr(diag.text, "binary aa11"));
		assert_int_equal(check(f), -EBADMSG);
		assert_ok(store_forget(f->store, &all, &deleted, &diag));
		assert_int_equal(ask_sql(f, "SELECT count(*) FROM series"), 0);
	}
}

static void damage_holds_up_the_compaction_of_no_other_series(void **state)
{
	struct fixture *f = *state;
	size_t failures = 0;
	char labels[16];

	for (int i = 0; i < 24; i++) {
		snprintf(labels, sizeof(labels), "a=%d", i % 12);
		add(f, &app, labels, f->now, 5);
	}
	run_sql(f, "UPDATE runs SET total = 7 WHERE id = (SELECT min(id) + 3 FROM runs)");
	run_sql(f, "UPDATE runs SET data = 'x' WHERE id = (SELECT min(id) + 8 FROM runs)");
	for (int ret = 1; ret; failures += ret == -EBADMSG)
		ret = store_maintain(f->store, f->now, &diag);
	assert_int_equal(failures, 2);
	assert_int_equal(ask_sql(f, "SELECT count(*) FROM runs"), 14);
}

static void code_stays_and_a_companion_gives_way_to_a_richer_one(void **state)
{
	struct fixture *f = *state;
	struct store_binary binary;
	char *replaced;

	assert_int_equal(store_find_binary(f->store, &app.binary, &binary, &diag), -ENOENT);
	assert_int_equal(add_file(f, "aa11", STORE_COMPANION, 1, "symbols"), 1);
	assert_int_equal(add_file(f, "aa11", STORE_CODE, 1, "code"), 1);
	replaced = path_of(f, &app.binary, STORE_COMPANION);
	assert_int_equal(add_file(f, "aa11", STORE_CODE, 9, "impostor"), 0);
	assert_int_equal(add_file(f, "aa11", STORE_COMPANION, 1, "as poor"), 0);
	assert_int_equal(add_file(f, "aa11", STORE_COMPANION, 2, "debug"), 1);
	maintain(f);
	assert_int_equal(access(replaced, F_OK), -1);
	free(replaced);
	if (f->options.postgres)
		path_remove_tree(f->store->files_dir);
	reopen(f);
	assert_file(f, &app.binary, STORE_CODE, "code");
	assert_file(f, &app.binary, STORE_COMPANION, "debug");
	assert_ok(store_find_binary(f->store, &app.binary, &binary, &diag));
	assert_string_equal(binary.name, "code");
	assert_false(binary.has_traces);

	assert_ok(check(f));
	replaced = path_of(f, &app.binary, STORE_CODE);
	assert_int_equal(truncate(replaced, 2), 0);
	assert_int_equal(check(f), f->options.postgres ? 0 : -EBADMSG);
	assert_int_equal(unlink(replaced), 0);
	maintain(f);
	assert_int_equal(add_file(f, "aa11", STORE_CODE, 1, "code"), !f->options.postgres);
	assert_ok(check(f));
	free(replaced);
}

static void binaries_are_found_by_id_build_id_name_and_soname(void **state)
{
	struct fixture *f = *state;

	add(f, &app, "a=1", f->now, 1);
	add(f, &app, "a=2", f->now, 1);
	add_file(f, "aa11-0000000000000001", STORE_CODE, 0, "one");
	add_file(f, "aa11-ffffffffffffffff", STORE_CODE, 0, "two");
	add_file(f, "aa1100", STORE_COMPANION, 0, "two");
	assert_int_equal(count_all_binaries(f), 4);
	assert_int_equal(count_binaries(f, STORE_MATCH_ID, "aa11"), 1);
	assert_int_equal(count_binaries(f, STORE_MATCH_BUILD_ID, "aa11"), 3);
	assert_int_equal(count_binaries(f, STORE_MATCH_NAME, "one"), 1);
	assert_int_equal(count_binaries(f, STORE_MATCH_NAME, "two"), 2);
	assert_int_equal(count_binaries(f, STORE_MATCH_NAME, "libx.so.1"), 2);
	assert_int_equal(count_binaries(f, STORE_MATCH_NAME, ""), 0);
	assert_int_equal(count_binaries(f, STORE_MATCH_NAME, "'\xff%"), 0);
}

static void forget_takes_only_windows_wholly_inside(void **state)
{
	struct fixture *f = *state;
	int64_t start = window_around(f->now - HOUR_S, STORE_WINDOW_S).since;
	struct store_selection selection = { &app.binary, NULL, start + 1, start + 899, NULL };
	struct store_deleted deleted;
	char *path;

	for (int64_t i = 0; i < 3; i++)
		add(f, &app, "", start + i * 300 + 100, 1U << i);
	add(f, &lib, "", start + 400, 8);
	add_file(f, "aa11", STORE_CODE, 0, "code");
	path = path_of(f, &app.binary, STORE_CODE);
	assert_ok(store_forget(f->store, &selection, &deleted, &diag));
	assert_int_equal(deleted.traces.count, 2);
	assert_int_equal(access(path, F_OK), 0);

	selection = (struct store_selection){ .binary = &app.binary };
	assert_ok(store_forget(f->store, &selection, &deleted, &diag));
	assert_int_equal(deleted.files, 1);
	assert_int_equal(access(path, F_OK), -1);
	assert_int_equal(count_all(f), 8);
	assert_int_equal(count_all_binaries(f), 1);
	free(path);
}

static void retention_takes_the_oldest_and_then_unused_binaries(void **state)
{
	struct fixture *f = *state;
	struct store_status before, after;

	for (int64_t days = 0; days < 3; days++)
		add(f, &app, "", f->now - days * 10 * DAY_S, 20000);
	add_file(f, "aa11", STORE_CODE, 0, "used");
	add_file(f, "bb22", STORE_CODE, 0, "unused");
	maintain(f);
	assert_int_equal(count_all(f), 60000);
	assert_ok(store_status(f->store, &before, &diag));
	assert_int_equal(before.binaries, 2);

	set_policy(f, (struct store_policy){ .max_age_s = 15 * DAY_S });
	maintain(f);
	assert_int_equal(count_all(f), 40000);
	set_policy(f, (struct store_policy){ .max_bytes = before.segment_bytes / 2 });
	maintain(f);
	assert_true(read_totals(f, (struct store_selection){ 0 }).since > f->now - HOUR_S);
	assert_int_equal(count_all_binaries(f), 2);
	assert_ok(store_status(f->store, &after, &diag));
	assert_true(f->options.postgres ||
		    after.database_bytes < before.database_bytes - before.segment_bytes / 2);

	set_policy(f, (struct store_policy){ .max_age_s = DAY_S });
	f->now += 2 * DAY_S;
	add(f, &app, "", f->now, 1);
	maintain(f);
	assert_int_equal(count_all(f), 1);
	assert_int_equal(count_binaries(f, STORE_MATCH_NAME, "used"), 1);
	assert_int_equal(count_binaries(f, STORE_MATCH_NAME, "unused"), 0);
}

static void retention_by_size_takes_no_more_than_it_must(void **state)
{
	struct fixture *f = *state;
	char contents[1 << 16] = "";
	struct store_status status;

	/* The file goes with the older trace of the two, and that makes room enough. */
	add_file(f, "bb22", STORE_CODE, 0, memset(contents, 'x', sizeof(contents) - 1));
	add(f, &lib, "", f->now + HOUR_S, 1);
	add(f, &app, "", f->now + 2 * HOUR_S, 2);
	set_policy(f, (struct store_policy){ .max_bytes = sizeof(contents) / 2 });
	maintain(f);
	assert_int_equal(count_all(f), 2);
	assert_int_equal(count_all_binaries(f), 1);

	/* No trace is in two windows, so sums are as large as what they stand for. */
	set_policy(f, (struct store_policy){ 0 });
	for (uint64_t day = 0; day < 20; day++)
		assert_ok(commit(f, &app, "", f->now - (int64_t)(day + 10) * DAY_S, day * 5000,
				 5000, NULL));
	maintain(f);
	assert_ok(store_status(f->store, &status, &diag));
	set_policy(f, (struct store_policy){ .max_bytes = status.segment_bytes / 2 });
	for (int i = 0; i < 20; i++)
		maintain(f);
	assert_in_range(count_all(f), 6 * 5000, 19 * 5000);
	assert_ok(store_status(f->store, &status, &diag));
	assert_true(status.segment_bytes <= store_policy(f->store).max_bytes);
}

static void label_sets_and_binaries_are_limited(void **state)
{
	const struct store_selection stored = { .labels = "a=1" };
	const struct id third = { "cc33" };
	struct fixture *f = *state;
	struct store_deleted deleted;

	set_policy(f, (struct store_policy){ .max_label_sets = 2, .max_binaries = 2 });
	add(f, &app, "a=1", f->now, 1);
	maintain(f);
	assert_ok(store_take_quota(f->store, &app.binary, "a=2", &diag));
	assert_int_equal(store_take_quota(f->store, &app.binary, "a=3", &diag), -EDQUOT);
	assert_ok(store_take_quota(f->store, &app.binary, "a=1", &diag));
	assert_ok(store_take_quota(f->store, &lib.binary, "a=3", &diag));
	assert_int_equal(store_take_quota(f->store, &third, "", &diag), -EDQUOT);
	assert_ok(store_forget(f->store, &stored, &deleted, &diag));
	assert_ok(store_take_quota(f->store, &app.binary, "a=3", &diag));
}

static void a_second_daemon_and_a_newer_format_are_refused(void **state)
{
	struct fixture *f = *state;
	struct store *second = NULL;
	char other[] = "/tmp/lbrd-store.XXXXXX";
	struct store_options options = f->options;

	assert_int_equal(store_open(&options, &second, &diag), -EBUSY);
	if (options.postgres) {
		options.dir = mkdtemp(other);
		run_sql(f, "UPDATE lbrd SET version = version + 1");
		assert_int_equal(store_open(&options, &second, &diag), -ENOTSUP);
		run_sql(f, "UPDATE lbrd SET version = version - 1");
		path_remove_tree(other);
	} else {
		run_sql(f, "PRAGMA user_version = 1000");
		store_close(f->store);
		f->store = NULL;
		assert_int_equal(store_open(&options, &second, &diag), -ENOTSUP);
	}
	assert_non_null(strstr(diag.text, "newer"));
}

static void a_database_that_cannot_be_written_is_refused(void **state)
{
	struct fixture *f = *state;
	char *path = path_join(f->dir, SQL_SQLITE_FILE);
	uid_t user = getuid();
	int ret;

	f->options.postgres = NULL;
	reopen(f);
	store_close(f->store);
	f->store = NULL;
	assert_int_equal(chmod(f->dir, 0777) | chmod(path, 0444), 0);
	/* Root may write to anything. */
	if (user == 0 && setresuid(65534, 65534, 0) < 0)
		skip();
	ret = store_open(&f->options, &f->store, &diag);
	assert_int_equal(setresuid(user, user, user), 0);
	assert_int_equal(ret, -EACCES);
	assert_non_null(strstr(diag.text, path));
	free(path);
}

static void a_read_has_a_long_log_emptied(void **state)
{
	struct fixture *f = *state;
	char *path = path_join(f->dir, SQL_SQLITE_LOG);
	struct stat log;

	f->options.postgres = NULL;
	reopen(f);
	add(f, &app, "", f->now, 10);
	/* SQLite ignores what follows the log's last frame. */
	assert_int_equal(truncate(path, WAL_LIMIT_BYTES + 1), 0);
	assert_int_equal(count_all(f), 10);
	assert_int_equal(stat(path, &log), 0);
	assert_int_equal(log.st_size, 0);
	free(path);
}

struct log_watch {
	struct wal_limit limit;
	unsigned attempts, snapshots_in_the_way;
};

static void note_attempt(void *context)
{
	struct log_watch *watch = context;

	watch->attempts++;
	watch->snapshots_in_the_way = watch->limit.snapshots;
}

static void *take_snapshot(void *context)
{
	struct log_watch *watch = context;

	wal_limit_enter(&watch->limit, note_attempt, watch);
	wal_limit_leave(&watch->limit);
	return NULL;
}

/* Opens one snapshot on a short log, and lets the log grow long. The caller frees its path. */
static char *hold_snapshot(struct fixture *f, struct log_watch *watch)
{
	char *path = path_join(f->dir, "watched-log");
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	wal_limit_init(&watch->limit, path);
	assert_int_equal(ftruncate(fd, WAL_LIMIT_BYTES), 0);
	wal_limit_enter(&watch->limit, note_attempt, watch);
	assert_int_equal(watch->attempts, 0);
	assert_int_equal(ftruncate(fd, WAL_LIMIT_BYTES + 1), 0);
	close(fd);
	return path;
}

static void a_long_log_makes_a_gap_between_snapshots(void **state)
{
	struct log_watch watch = { 0 };
	char *path = hold_snapshot(*state, &watch);
	pthread_t second;

	assert_int_equal(pthread_create(&second, NULL, take_snapshot, &watch), 0);
	/* Gives one that does not wait the time to show it. */
	usleep(50000);
	wal_limit_leave(&watch.limit);
	pthread_join(second, NULL);
	assert_int_equal(watch.attempts, 1);
	assert_int_equal(watch.snapshots_in_the_way, 0);
	free(path);
}

static void a_snapshot_that_stays_holds_up_only_one_other(void **state)
{
	struct log_watch watch = { 0 };
	char *path = hold_snapshot(*state, &watch);

	take_snapshot(&watch);
	take_snapshot(&watch);
	assert_int_equal(watch.attempts, 1);
	assert_int_equal(watch.snapshots_in_the_way, 1);
	free(path);
}

static void count_call(void *calls)
{
	++*(int *)calls;
}

static void removed_files_are_announced(void **state)
{
	struct fixture *f = *state;
	struct store_deleted deleted;
	int calls = 0;

	store_on_files_removed(f->store, count_call, &calls);
	add_file(f, "aa11", STORE_CODE, 0, "code");
	maintain(f);
	assert_int_equal(calls, 0);
	assert_ok(store_forget(f->store, &(struct store_selection){ .binary = &app.binary },
			       &deleted, &diag));
	assert_int_equal(calls, 1);
}

static void give_name(struct fixture *f, const struct trace_key *key, enum store_name_kind kind,
		      const char *text)
{
	struct store_name name = { .binary = key->binary, .kind = kind };

	snprintf(name.text, sizeof(name.text), "%s", text);
	assert_ok(store_commit(f->store, &(struct store_flush){ .names = { &name, 1, 1 } }, &diag));
}

static void a_binary_is_found_by_each_name_and_by_its_program(void **state)
{
	struct fixture *f = *state;
	struct store_name_list names;
	struct store_deleted deleted;

	give_name(f, &app, STORE_FILE_NAME, "too early");
	add(f, &app, "", f->now, 1);
	add(f, &lib, "", f->now, 1);
	give_name(f, &app, STORE_FILE_NAME, "server");
	give_name(f, &app, STORE_FILE_NAME, "worker");
	give_name(f, &lib, STORE_SONAME, "server");
	assert_int_equal(count_binaries(f, STORE_MATCH_NAME, "too early"), 0);
	assert_int_equal(count_binaries(f, STORE_MATCH_NAME, "worker"), 1);
	assert_int_equal(count_binaries(f, STORE_MATCH_PROGRAM, "server"), 2);
	give_name(f, &app, STORE_PROGRAM, "old");
	give_name(f, &app, STORE_PROGRAM, "search");
	assert_int_equal(count_binaries(f, STORE_MATCH_PROGRAM, "old"), 0);
	assert_int_equal(count_binaries(f, STORE_MATCH_PROGRAM, "search"), 1);
	assert_int_equal(count_binaries(f, STORE_MATCH_PROGRAM, "server"), 1);
	assert_int_equal(count_binaries(f, STORE_MATCH_NAME, "server"), 2);
	assert_ok(store_forget(f->store, &(struct store_selection){ .since = 1 }, &deleted, &diag));
	assert_int_equal(count_binaries(f, STORE_MATCH_NAME, "server"), 0);
	maintain(f);
	assert_ok(store_list_names(f->store, NULL, &names, &diag));
	assert_int_equal(names.count, 0);
}

static size_t count_events(struct fixture *f, bool refusals, uint64_t *requests)
{
	struct store_event_list events;
	size_t count;

	assert_ok(store_list_events(f->store, &(struct store_selection){ 0 }, refusals, SIZE_MAX,
				    &events, &diag));
	*requests = 0;
	vec_foreach (event, &events)
		*requests += event->requests;
	count = events.count;
	vec_free(&events);
	return count;
}

static void the_log_is_bounded_and_arrivals_displace_no_refusal(void **state)
{
	struct fixture *f = *state;
	uint64_t requests;
	char labels[32];

	for (int i = 0; i < 3; i++)
		store_log_event(f->store, STORE_REFUSED, &app.binary, "", "line 2: bad");
	for (int i = 1; i <= 12000; i++) {
		snprintf(labels, sizeof(labels), "host=%d", i);
		store_log_event(f->store, STORE_ARRIVED, &app.binary, labels, "");
		if (i % 2000 == 0)
			reopen(f);
	}
	assert_int_equal(count_events(f, false, &requests), 10000);
	assert_in_range(count_events(f, true, &requests), 1, 2);
	assert_int_equal(requests, 3);
}

static void an_original_stays_as_long_as_a_variant(void **state)
{
	const struct trace_key variant = { .binary = { "aa10-0123456789abcdef" } };
	struct fixture *f = *state;

	add_file(f, "aa11", STORE_CODE, 0, "original");
	add_file(f, "aa12", STORE_CODE, 0, "another");
	add(f, &variant, "", f->now + 5 * DAY_S, 1);
	set_policy(f, (struct store_policy){ .max_age_s = 3 * DAY_S });
	f->now += 6 * DAY_S;
	maintain(f);
	assert_int_equal(count_binaries(f, STORE_MATCH_NAME, "original"), 1);
	assert_int_equal(count_binaries(f, STORE_MATCH_NAME, "another"), 0);
	f->now += 4 * DAY_S;
	maintain(f);
	assert_int_equal(count_all_binaries(f), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORE_TEST(a_binary_is_found_by_each_name_and_by_its_program),
		STORE_TEST(the_log_is_bounded_and_arrivals_displace_no_refusal),
		STORE_TEST(an_original_stays_as_long_as_a_variant),
		STORE_TEST(a_stored_token_stops_its_whole_flush),
		STORE_TEST(no_history_of_maintenance_changes_a_sum),
		STORE_TEST(windows_widen_with_age_and_lose_the_configured_labels),
		STORE_TEST(a_read_splits_by_labels_and_by_window),
		STORE_TEST(a_long_history_is_read_from_its_sum),
		STORE_TEST(damage_is_reported_and_never_read),
		STORE_TEST(a_damaged_row_is_reported_and_kept_until_it_is_forgotten),
		STORE_TEST(damage_holds_up_the_compaction_of_no_other_series),
		STORE_TEST(code_stays_and_a_companion_gives_way_to_a_richer_one),
		STORE_TEST(binaries_are_found_by_id_build_id_name_and_soname),
		STORE_TEST(forget_takes_only_windows_wholly_inside),
		STORE_TEST(retention_takes_the_oldest_and_then_unused_binaries),
		STORE_TEST(retention_by_size_takes_no_more_than_it_must),
		STORE_TEST(label_sets_and_binaries_are_limited),
		STORE_TEST(a_read_has_a_long_log_emptied),
		STORE_TEST(a_long_log_makes_a_gap_between_snapshots),
		STORE_TEST(a_snapshot_that_stays_holds_up_only_one_other),
		STORE_TEST(removed_files_are_announced),
		STORE_TEST(a_second_daemon_and_a_newer_format_are_refused),
		STORE_TEST(a_database_that_cannot_be_written_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
