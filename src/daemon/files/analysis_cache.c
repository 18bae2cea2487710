#include "daemon/files/analysis_cache.h"

#include <malloc.h>

#include "base/clock.h"
#include "base/parallel.h"
#include "binary/references.h"
#include "daemon/files/saved_analysis.h"
#include "daemon/metrics.h"

enum {
	/* Bounds the mapped files, which the memory limit does not count. */
	MAX_ENTRIES = 256
};

struct entry {
	TAILQ_ENTRY(entry) link;
	struct id id;
	uint64_t hashes[STORE_ROLES];
	struct binary *binary; /* NULL while its first user opens it */
	size_t bytes;	       /* as of its last release */
	uint64_t serial;
	unsigned users;
	bool is_passing;      /* it is closed as soon as it has no users */
	atomic_bool is_saved; /* its references are on disk, or saving them was tried */
	int64_t released_ms;
};

TAILQ_HEAD(entry_list, entry);

struct analysis_cache {
	struct daemon *daemon;
	pthread_mutex_t lock; /* not held while a binary is opened or closed */
	pthread_cond_t opened;
	struct entry_list entries; /* least recently used first */
	size_t count, bytes;
	uint64_t last_serial;
};

static void close_unused(void *cache)
{
	analysis_cache_trim(cache, 0);
}

int analysis_cache_start(struct daemon *daemon, struct diag *diag)
{
	struct analysis_cache *cache = calloc(1, sizeof(*cache));

	if (!cache)
		return diag_nomem(diag);
	cache->daemon = daemon;
	pthread_mutex_init(&cache->lock, NULL);
	pthread_cond_init(&cache->opened, NULL);
	TAILQ_INIT(&cache->entries);
	daemon->cache = cache;
	store_on_files_removed(daemon->store, close_unused, cache);
	return 0;
}

void analysis_cache_stop(struct daemon *daemon)
{
	struct analysis_cache *cache = daemon->cache;

	if (!cache)
		return;
	store_on_files_removed(daemon->store, NULL, NULL);
	analysis_cache_trim(cache, 0);
	assert(TAILQ_EMPTY(&cache->entries));
	pthread_cond_destroy(&cache->opened);
	pthread_mutex_destroy(&cache->lock);
	free(cache);
	daemon->cache = NULL;
}

static void unlink_entry(struct analysis_cache *cache, struct entry *entry)
{
	TAILQ_REMOVE(&cache->entries, entry, link);
	cache->count--;
	cache->bytes -= entry->bytes;
}

void analysis_cache_trim(struct analysis_cache *cache, int64_t idle_s)
{
	struct entry_list dropped = TAILQ_HEAD_INITIALIZER(dropped);
	int64_t now_ms = clock_ms();
	struct entry *entry, *next;
	struct config config;

	daemon_config(cache->daemon, &config);
	pthread_mutex_lock(&cache->lock);
	for (entry = TAILQ_FIRST(&cache->entries); entry; entry = next) {
		next = TAILQ_NEXT(entry, link);
		if (entry->users ||
		    (!entry->is_passing && cache->bytes <= config.query.cache_bytes &&
		     cache->count <= MAX_ENTRIES && (now_ms - entry->released_ms) / 1000 < idle_s))
			continue;
		unlink_entry(cache, entry);
		TAILQ_INSERT_TAIL(&dropped, entry, link);
	}
	metric_set(METRIC_CACHE_BINARIES, (int64_t)cache->count);
	metric_set(METRIC_CACHE_BYTES, (int64_t)cache->bytes);
	pthread_mutex_unlock(&cache->lock);

	for (entry = TAILQ_FIRST(&dropped); entry; entry = next) {
		next = TAILQ_NEXT(entry, link);
		binary_close(entry->binary);
		free(entry);
		if (!next)
			malloc_trim(0);
	}
}

static struct entry *find_entry(const struct analysis_cache *cache,
				const struct store_binary *stored)
{
	struct entry *entry;

	TAILQ_FOREACH (entry, &cache->entries, link)
		if (entry->hashes[STORE_CODE] == stored->files[STORE_CODE].hash &&
		    entry->hashes[STORE_COMPANION] == stored->files[STORE_COMPANION].hash &&
		    id_equal(&entry->id, &stored->id))
			break;
	return entry;
}

/* Needs the lock. Gives the entry of an open binary, or a new one for the caller to open; NULL
 * without memory. */
static struct entry *use_entry(struct analysis_cache *cache, const struct store_binary *stored)
{
	struct entry *entry;

	for (entry = find_entry(cache, stored); entry; entry = find_entry(cache, stored)) {
		if (entry->binary) {
			entry->users++;
			entry->is_passing = false;
			return entry;
		}
		pthread_cond_wait(&cache->opened, &cache->lock);
	}
	entry = malloc(sizeof(*entry));
	if (!entry)
		return NULL;
	*entry = (struct entry){ .id = stored->id, .serial = ++cache->last_serial, .users = 1 };
	for (size_t role = 0; role < STORE_ROLES; role++)
		entry->hashes[role] = stored->files[role].hash;
	TAILQ_INSERT_TAIL(&cache->entries, entry, link);
	cache->count++;
	return entry;
}

static int open_paths(char *const paths[STORE_ROLES], struct binary **out, struct diag *diag)
{
	int ret = binary_open(paths[STORE_CODE], paths[STORE_COMPANION], out, diag);

	/* A debug file that came before the code could not be checked against it. */
	if (paths[STORE_COMPANION] && (ret == -ESTALE || ret == -ENOEXEC))
		return binary_open(paths[STORE_CODE], NULL, out, diag);
	return ret;
}

/* The store's check reads all of the files, so they are opened meanwhile. */
struct opening {
	struct store *store;
	const struct store_binary *stored;
	char *checked[STORE_ROLES], *unchecked[STORE_ROLES];
	bool is_tried; /* they could be opened without waiting for the check */
	int check_result, open_result;
	struct diag *check_diag, open_diag;
	struct binary *binary;
};

static int check_files(struct opening *opening)
{
	const struct store_binary *stored = opening->stored;
	int ret = store_file_path(opening->store, stored, STORE_CODE, &opening->checked[STORE_CODE],
				  opening->check_diag);

	if (ret < 0 || !stored->files[STORE_COMPANION].bytes)
		return ret;
	return store_file_path(opening->store, stored, STORE_COMPANION,
			       &opening->checked[STORE_COMPANION], opening->check_diag);
}

static void open_early(struct opening *opening)
{
	for (enum store_role role = 0; role < STORE_ROLES; role++) {
		if (!opening->stored->files[role].bytes)
			continue;
		opening->unchecked[role] =
			store_unchecked_path(opening->store, opening->stored, role);
		if (!opening->unchecked[role])
			return;
	}
	opening->is_tried = true;
	opening->open_result =
		open_paths(opening->unchecked, &opening->binary, &opening->open_diag);
}

static int open_or_check(void *context, size_t index, unsigned worker UNUSED)
{
	struct opening *opening = context;

	if (index == 0)
		open_early(opening);
	else
		opening->check_result = check_files(opening);
	return 0;
}

static int open_files(struct store *store, const struct store_binary *stored, struct binary **out,
		      struct diag *diag)
{
	struct opening opening = { store, stored, .check_diag = diag };
	int ret;

	parallel_for(2, open_or_check, &opening);
	ret = opening.check_result;
	if (ret < 0) {
		binary_close(opening.binary);
	} else if (!opening.is_tried) {
		ret = open_paths(opening.checked, out, diag);
	} else if (opening.open_result < 0) {
		ret = opening.open_result;
		*diag = opening.open_diag;
	} else {
		*out = opening.binary;
	}
	for (enum store_role role = 0; role < STORE_ROLES; role++) {
		free(opening.checked[role]);
		free(opening.unchecked[role]);
	}
	return ret;
}

int analysis_cache_acquire(struct analysis_cache *cache, const struct store_binary *stored,
			   const struct binary **out, struct diag *diag)
{
	struct binary *binary = NULL;
	struct entry *entry;
	int ret;

	pthread_mutex_lock(&cache->lock);
	entry = use_entry(cache, stored);
	pthread_mutex_unlock(&cache->lock);
	if (!entry)
		return diag_nomem(diag);
	if (entry->binary) {
		metric_add(METRIC_CACHE_HITS, 1);
		*out = entry->binary;
		return 0;
	}
	ret = open_files(cache->daemon->store, stored, &binary, diag);
	entry->is_saved = ret == 0 && saved_analysis_load(cache->daemon, entry->hashes, binary);
	pthread_mutex_lock(&cache->lock);
	entry->binary = binary;
	if (ret < 0)
		unlink_entry(cache, entry);
	pthread_cond_broadcast(&cache->opened);
	pthread_mutex_unlock(&cache->lock);
	if (ret < 0) {
		free(entry);
		return ret;
	}
	metric_add(METRIC_CACHE_MISSES, 1);
	*out = binary;
	return 0;
}

static struct entry *entry_of(const struct analysis_cache *cache, const struct binary *binary)
{
	struct entry *entry;

	TAILQ_FOREACH (entry, &cache->entries, link)
		if (entry->binary == binary)
			break;
	assert(entry);
	return entry;
}

uint64_t analysis_cache_serial(struct analysis_cache *cache, const struct binary *binary)
{
	uint64_t serial;

	pthread_mutex_lock(&cache->lock);
	serial = entry_of(cache, binary)->serial;
	pthread_mutex_unlock(&cache->lock);
	return serial;
}

void analysis_cache_mark_passing(struct analysis_cache *cache, const struct binary *binary)
{
	if (!binary)
		return;
	pthread_mutex_lock(&cache->lock);
	entry_of(cache, binary)->is_passing = true;
	pthread_mutex_unlock(&cache->lock);
}

void analysis_cache_release(struct analysis_cache *cache, const struct binary *binary)
{
	struct entry *entry;
	size_t bytes;

	if (!binary)
		return;
	pthread_mutex_lock(&cache->lock);
	entry = entry_of(cache, binary);
	pthread_mutex_unlock(&cache->lock);
	if (references_are_known(binary) && !atomic_exchange(&entry->is_saved, true))
		saved_analysis_save(cache->daemon, entry->hashes, binary);
	bytes = binary_memory_bytes(binary);
	pthread_mutex_lock(&cache->lock);
	cache->bytes = cache->bytes - entry->bytes + bytes;
	entry->bytes = bytes;
	entry->users--;
	entry->released_ms = clock_ms();
	TAILQ_REMOVE(&cache->entries, entry, link);
	TAILQ_INSERT_TAIL(&cache->entries, entry, link);
	pthread_mutex_unlock(&cache->lock);
	analysis_cache_trim(cache, INT64_MAX);
}
