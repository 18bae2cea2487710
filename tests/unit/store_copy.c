/* Copies between stores. e2e/test_postgres.py runs these tests again with PostgreSQL as the target.
 */
#include "store_fixture.h"

#include "store/copy.h"

enum {
	BATCHES = 40,
	BACKUPS = 3,
	ROUNDS = 8,
};

/* In memory, since the tests commit thousands of times. */
static struct fixture *open_sqlite(void)
{
	struct fixture *f = malloc(sizeof(*f));

	assert_non_null(f);
	*f = (struct fixture){ .dir = "/dev/shm/lbrd-store.XXXXXX", .now = time(NULL) };
	f->options.dir = mkdtemp(f->dir);
	assert_ok(store_open(&f->options, &f->store, &diag));
	return f;
}

static void close_sqlite(struct fixture *f)
{
	tear_down((void **)&f);
}

/* Batch N is one trace at address N + 1. Returns a bit for each, and fails if one is doubled. */
static uint64_t batches_in(struct fixture *f)
{
	struct store_totals totals = { 0 };
	struct trace_set set = { 0 };
	uint64_t bits = 0;

	assert_ok(read_whole(f->store, &(struct store_selection){ 0 }, &set, &totals, &diag));
	vec_foreach (group, &set)
		vec_foreach (trace, &(*group)->traces)
			bits |= UINT64_C(1) << (trace->branch - 1);
	assert_int_equal(totals.count, __builtin_popcountll(bits));
	trace_set_free(&set);
	return bits;
}

static void add_random(struct fixture *f, uint64_t *seed, uint64_t number)
{
	static const char *const labels[] = { "", "rack=1", "rack=1 zone=a", "rack=2 zone=a" };
	int64_t time = f->now - (int64_t)(random_next(seed) % (3 * HOUR_S));

	assert_ok(commit(f, number % 4 ? &app : &lib, labels[random_next(seed) % 4], time,
			 number + 1, 1, NULL));
}

static void age(struct fixture *f, uint64_t *seed)
{
	int64_t now = f->now;

	set_policy(f, random_next(seed) % 2 ? (struct store_policy){ .drop_labels = "rack" }
					    : (struct store_policy){ .drop_labels = "zone" });
	f->now += (int64_t)(random_next(seed) % 3) * 4 * DAY_S;
	maintain(f);
	f->now = now;
}

static void forget(struct fixture *f, struct store_selection selection)
{
	struct store_deleted deleted;

	assert_ok(store_forget(f->store, &selection, &deleted, &diag));
}

/* stores[0] takes the batches, and the others are its backups, each of which then takes one more.
 */
static void make_history(struct fixture **stores, uint64_t *seed)
{
	stores[0] = open_sqlite();
	for (uint64_t number = 0, backups = 0; number < BATCHES; number++) {
		add_random(stores[0], seed, number);
		if (random_next(seed) % 8 == 0)
			age(stores[0], seed);
		if (number % (BATCHES / BACKUPS) != BATCHES / BACKUPS - 1)
			continue;
		stores[++backups] = open_sqlite();
		assert_ok(copy_store(stores[0]->store, stores[backups]->store, &diag));
		add_random(stores[backups], seed, BATCHES + backups);
		age(stores[backups], seed);
	}
}

/* Only a partial forget may lead to a refusal, and nothing ever to a double count. */
static void copy_in_any_order(struct fixture *target, uint64_t seed, bool forgets_parts)
{
	struct fixture *stores[BACKUPS + 1];

	make_history(stores, &seed);
	for (int step = 0; step < 8; step++) {
		struct fixture *source = stores[random_next(&seed) % ARRAY_SIZE(stores)];
		uint64_t want = batches_in(target) | batches_in(source);
		int ret = copy_store(source->store, target->store, &diag);

		if (ret == -EEXIST && forgets_parts) {
			assert_int_equal(batches_in(target) & ~want, 0);
		} else {
			assert_ok(ret);
			assert_int_equal(batches_in(target), want);
		}
		if (random_next(&seed) % 3 == 0)
			forget(target, (struct store_selection){ .binary = &app.binary,
								 .labels = forgets_parts ? "rack=1"
											 : NULL });
		age(target, &seed);
	}
	for (size_t i = 0; i < ARRAY_SIZE(stores); i++)
		close_sqlite(stores[i]);
	forget(target, (struct store_selection){ 0 });
}

static void backups_and_their_store_add_up_in_any_order(void **state)
{
	for (uint64_t seed = 0; seed < ROUNDS; seed++)
		copy_in_any_order(*state, seed, seed % 2);
}

static void what_cannot_be_told_apart_is_refused(void **state)
{
	struct fixture *target = *state, *source = open_sqlite();
	int64_t hour = window_around(source->now - HOUR_S, HOUR_S).since;

	assert_ok(commit(source, &app, "", hour, 1, 1, NULL));
	assert_ok(commit(source, &app, "", hour + 600, 2, 1, NULL));
	assert_ok(copy_store(source->store, target->store, &diag));
	forget(target, (struct store_selection){ .since = hour + 600 });
	assert_ok(commit(source, &lib, "", hour, 3, 1, NULL));
	source->now += 2 * DAY_S;
	maintain(source);
	assert_int_equal(copy_store(source->store, target->store, &diag), -EEXIST);
	assert_int_equal(batches_in(target), 5);
	forget(target, (struct store_selection){ .binary = &app.binary });
	assert_ok(copy_store(source->store, target->store, &diag));
	assert_int_equal(batches_in(target), 7);
	close_sqlite(source);
}

static uint64_t lost_samples(struct fixture *f)
{
	struct store_loss_list losses;
	uint64_t samples;

	assert_ok(store_list_losses(f->store, &(struct store_selection){ 0 }, &losses, &diag));
	assert_int_equal(losses.count, 1);
	samples = losses.items[0].samples;
	vec_free(&losses);
	return samples;
}

static void names_and_losses_are_copied_once(void **state)
{
	struct fixture *target = *state, *source = open_sqlite();
	struct store_name name = { app.binary, STORE_PROGRAM, "search" };
	struct store_loss loss = { .reason = "overrun", .time = source->now, .samples = 7 };
	struct store_flush flush = { .names = { &name, 1, 1 }, .losses = { &loss, 1, 1 } };

	add(source, &app, "", source->now, 1);
	for (uint64_t times = 1; times <= 2; times++) {
		assert_ok(store_commit(source->store, &flush, &diag));
		assert_ok(copy_store(source->store, target->store, &diag));
		assert_ok(copy_store(source->store, target->store, &diag));
		assert_int_equal(lost_samples(target), 7 * times);
	}
	assert_int_equal(count_binaries(target, STORE_MATCH_PROGRAM, "search"), 1);
	close_sqlite(source);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORE_TEST(backups_and_their_store_add_up_in_any_order),
		STORE_TEST(what_cannot_be_told_apart_is_refused),
		STORE_TEST(names_and_losses_are_copied_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
