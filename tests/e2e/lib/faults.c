/* Linked with the daemon into faulty-lbrd, which fails calls and moves its clock as a test says.
 *
 * LBRD_FAULTS names a file that holds a struct control. The linker sends the daemon's own calls
 * here (--wrap), SQLite, libevent and jansson are told to allocate here, and the functions that
 * SQLite writes with take the place of the C library's.
 */
#include <assert.h>
#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <jansson.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Each of the first three counts down, and the call that takes it to 0 fails. */
static struct control {
	_Atomic int64_t writes, syncs, allocations;
	_Atomic int64_t clock_offset_s;
} * control;

static sqlite3_mem_methods sqlite_memory;

/* One call of SQLite allocates up to hundreds of times, and the daemon gets
 * the same error whichever fails. With LBRD_FAULTS_ONCE_A_CALL, only the first counts down. */
static bool is_once_a_call;
static _Thread_local enum {
	COUNT_ALL,
	COUNT_NEXT,
	COUNT_NONE,
} sqlite_counting;

static bool fails(_Atomic int64_t *countdown, int error)
{
	if (*countdown <= 0 || --*countdown != 0)
		return false;
	errno = error;
	return true;
}

static bool allocation_fails(void)
{
	return fails(&control->allocations, ENOMEM);
}

static void enter_sqlite(void)
{
	sqlite_counting = is_once_a_call ? COUNT_NEXT : COUNT_ALL;
}

static int leave_sqlite(int code)
{
	sqlite_counting = COUNT_ALL;
	return code;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl*) */
#define WRAP(type, name, parameters, result) \
	type __real_##name parameters; \
	type __wrap_##name parameters; \
	type __wrap_##name parameters \
	{ \
		return result; \
	}

WRAP(void *, malloc, (size_t size), allocation_fails() ? NULL : __real_malloc(size))
WRAP(void *, calloc, (size_t count, size_t size),
     allocation_fails() ? NULL : __real_calloc(count, size))
WRAP(void *, realloc, (void *old, size_t size),
     allocation_fails() ? NULL : __real_realloc(old, size))
WRAP(void *, reallocarray, (void *old, size_t count, size_t size),
     allocation_fails() ? NULL : __real_reallocarray(old, count, size))
WRAP(void *, aligned_alloc, (size_t alignment, size_t size),
     allocation_fails() ? NULL : __real_aligned_alloc(alignment, size))
WRAP(char *, strdup, (const char *text), allocation_fails() ? NULL : __real_strdup(text))
WRAP(char *, strndup, (const char *text, size_t size),
     allocation_fails() ? NULL : __real_strndup(text, size))
WRAP(ssize_t, write, (int fd, const void *data, size_t size),
     fails(&control->writes, EIO) ? -1 : __real_write(fd, data, size))
WRAP(time_t, time, (time_t * out), __real_time(out) + control->clock_offset_s)
WRAP(int, sqlite3_step, (sqlite3_stmt * statement),
     (enter_sqlite(), leave_sqlite(__real_sqlite3_step(statement))))
WRAP(int, sqlite3_prepare_v3,
     (sqlite3 * db, const char *text, int bytes, unsigned flags, sqlite3_stmt **out,
      const char **rest),
     (enter_sqlite(), leave_sqlite(__real_sqlite3_prepare_v3(db, text, bytes, flags, out, rest))))
WRAP(int, sqlite3_exec,
     (sqlite3 * db, const char *text, sqlite3_callback row, void *context, char **error),
     (enter_sqlite(), leave_sqlite(__real_sqlite3_exec(db, text, row, context, error))))
WRAP(int, sqlite3_open_v2, (const char *path, sqlite3 **out, int flags, const char *vfs),
     (enter_sqlite(), leave_sqlite(__real_sqlite3_open_v2(path, out, flags, vfs))))
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl*) */

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset)
{
	return fails(&control->writes, EIO) ? -1 : syscall(SYS_pwrite64, fd, buf, n, offset);
}

int fsync(int fd)
{
	return fails(&control->syncs, EIO) ? -1 : (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
	return fsync(fildes);
}

static bool sqlite_allocation_fails(void)
{
	if (sqlite_counting == COUNT_NONE)
		return false;
	if (sqlite_counting == COUNT_NEXT)
		sqlite_counting = COUNT_NONE;
	return allocation_fails();
}

static void *sqlite_malloc(int size)
{
	return sqlite_allocation_fails() ? NULL : sqlite_memory.xMalloc(size);
}

static void *sqlite_realloc(void *old, int size)
{
	return sqlite_allocation_fails() ? NULL : sqlite_memory.xRealloc(old, size);
}

__attribute__((constructor)) static void take_control(void)
{
	const char *path = getenv("LBRD_FAULTS");
	int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
	sqlite3_mem_methods methods;

	control = mmap(NULL, sizeof(*control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	assert(control != MAP_FAILED);
	/* evhttp 2.1 crashes if an allocation for a new connection fails. */
	if (!getenv("LBRD_FAULTS_SPARE_LIBEVENT"))
		event_set_mem_functions(malloc, realloc, free);
	is_once_a_call = getenv("LBRD_FAULTS_ONCE_A_CALL") != NULL;
	json_set_alloc_funcs(malloc, free);
	sqlite3_config(SQLITE_CONFIG_GETMALLOC, &sqlite_memory);
	methods = sqlite_memory;
	methods.xMalloc = sqlite_malloc;
	methods.xRealloc = sqlite_realloc;
	sqlite3_config(SQLITE_CONFIG_MALLOC, &methods);
}
