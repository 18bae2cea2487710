/* Fails, or dies at, the Nth write or sync of the SQLite store, in a run that commits, rolls up,
 * sums and forgets. Each kind of fault takes every fifth N, or every N if LBRD_EVERY_FAULT is set.
 * The functions here take the place of the C library's. */
#include "store_fixture.h"

#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/log.h"

enum {
	BATCHES = 6,
	TRACES = 1000,
	DIED = 42,
};

static long calls_to_fault; /* counts down; 0 is no fault */
static int fault;	    /* an errno, or 0 to die */

static bool fails(void)
{
	if (!calls_to_fault || --calls_to_fault)
		return false;
	if (!fault)
		_exit(DIED);
	errno = fault;
	return true;
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset)
{
	return fails() ? -1 : syscall(SYS_pwrite64, fd, buf, n, offset);
}

/* The machine stays up, so nothing needs to reach the disk. */
int fsync(int fd)
{
	(void)fd;
	return fails() ? -1 : 0;
}

int fdatasync(int fildes)
{
	return fsync(fildes);
}

/* Sends a batch as an agent would, and holds the store to what it says of each attempt. */
static void deliver(struct fixture *f, int number)
{
	struct store_token token = { .key.bytes = { (uint8_t)(number + 1) } };
	int64_t time = f->now - (number < 2 ? 0 : number * HOUR_S);
	uint64_t digest;
	int ret = -1;

	for (int attempt = 0; ret < 0; attempt++) {
		bool was_in_doubt = attempt == 0 || ret == STORE_IN_DOUBT;

		assert_true(attempt < 2);
		assert_ok(ret = find_token(f, &token.key, &digest));
		assert_true(was_in_doubt || ret == 0);
		if (ret == 0)
			ret = commit(f, &app, "rack=1", time, 1, TRACES, &token);
	}
}

/* May be repeated, whole or in part. */
static void scenario(struct fixture *f)
{
	const struct store_selection other = { .binary = &lib.binary };
	struct store_deleted deleted;

	set_policy(f, (struct store_policy){ .drop_labels = "rack" });
	for (int number = 0; number < BATCHES; number++)
		deliver(f, number);
	commit(f, &lib, "", f->now, 1, TRACES, NULL);
	while (store_maintain(f->store, f->now + WEEK_S / 2, &diag))
		continue;
	if (store_forget(f->store, &other, &deleted, &diag) < 0)
		assert_ok(store_forget(f->store, &other, &deleted, &diag));
}

/* Ends the child with 0 if the run met no fault. It never closes the store. */
static void run_child(struct fixture *f, long nth)
{
	assert_ok(store_open(&f->options, &f->store, &diag));
	calls_to_fault = nth;
	scenario(f);
	_exit(calls_to_fault ? 0 : DIED);
}

static void fail_each_call(struct fixture *f, int error, long first)
{
	long stride = getenv("LBRD_EVERY_FAULT") ? 1 : 5, nth = MIN(first, stride) - stride;
	int status = DIED;

	fault = error;
	while (status == DIED) {
		store_close(f->store);
		f->store = NULL;
		path_remove_tree(f->dir);
		assert_int_equal(mkdir(f->dir, 0700), 0);
		nth += stride;
		if (fork() == 0)
			run_child(f, nth);
		assert_true(wait(&status) > 0 && WIFEXITED(status));
		status = WEXITSTATUS(status);

		reopen(f);
		/* A child that lived saw every batch stored, so nothing is sent again. */
		if (!error)
			scenario(f);
		if (count_all(f) != BATCHES * TRACES || check(f) < 0)
			fail_msg("a fault at call %ld leaves a count of %d", nth,
				 (int)count_all(f));
	}
	assert_int_equal(status, 0);
	assert_true(nth > 100);
}

static void a_full_disk_at_any_call_loses_nothing(void **state)
{
	fail_each_call(*state, ENOSPC, 1);
}

static void an_error_at_any_call_loses_nothing(void **state)
{
	fail_each_call(*state, EIO, 2);
}

static void death_at_any_call_doubles_nothing(void **state)
{
	fail_each_call(*state, 0, 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORE_TEST(a_full_disk_at_any_call_loses_nothing),
		STORE_TEST(an_error_at_any_call_loses_nothing),
		STORE_TEST(death_at_any_call_doubles_nothing),
	};

	/* A failed assertion in a child must end it, not go on to the next test. */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	log_set_level(LOG_LEVEL_ERROR);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
