#include "daemon/query/export_cache.h"

#include <xxhash.h>

#include "daemon/files/analysis_cache.h"
#include "daemon/metrics.h"

enum {
	MAX_ENTRIES = 8,
	/* Together they may take this part of the setting `cache`. */
	CACHE_DIVISOR = 16,
	/* An entry has room for compressed output of this part of its job's size. */
	OUTPUT_DIVISOR = 2,
	MIN_OUTPUT_BYTES = 64 << 10,
};

struct export_cache_entry {
	struct export_cache *cache;
	XXH128_hash_t key;
	struct export_job *job; /* its request is gone */
	size_t bytes, max_output_bytes;
	unsigned references;
	const struct format *format; /* of the output; NULL until there is one */
	struct writer output;
};

struct export_cache {
	struct daemon *daemon;
	pthread_mutex_t lock;
	struct export_cache_entry *entries[MAX_ENTRIES]; /* oldest first */
	size_t count, bytes;
};

static XXH128_hash_t mix(XXH128_hash_t key, const void *data, size_t length)
{
	const XXH128_hash_t pair[] = { key, XXH3_128bits(data, length) };

	return XXH3_128bits(pair, sizeof(pair));
}

static XXH128_hash_t mix_binary(XXH128_hash_t key, struct daemon *daemon,
				const struct binary *binary)
{
	uint64_t serial = binary ? analysis_cache_serial(daemon->cache, binary) : 0;

	return mix(key, &serial, sizeof(serial));
}

static XXH128_hash_t mix_source(XXH128_hash_t key, struct daemon *daemon,
				const struct export_source *source)
{
	key = mix(key, source->name, strlen(source->name));
	key = mix(key, source->id.text, strlen(source->id.text));
	key = mix_binary(key, daemon, source->binary);
	key = mix_binary(key, daemon, source->original);
	key = mix(key, &source->time, sizeof(source->time));
	key = mix(key, source->problem, source->problem ? strlen(source->problem) : 0);
	vec_foreach (series, &source->series) {
		const struct trace_list *traces = series->traces;
		const uint64_t sizes[] = { series->count, series->cpu.ns, series->cpu.counts,
					   series->group };

		key = mix(key, &series->key, sizeof(series->key));
		key = mix(key, sizes, sizeof(sizes));
		key = mix(key, &series->span, sizeof(series->span));
		if (traces)
			key = mix(key, traces->items, traces->count * sizeof(*traces->items));
	}
	return key;
}

static bool has_samples(const struct export_request *request)
{
	for (size_t i = 0; i < request->source_count; i++)
		vec_foreach (series, &request->sources[i].series)
			if (series->key.kind == TRACE_SAMPLES)
				return true;
	return false;
}

/* Of the format only what changes the job counts, so that fdata and the views share theirs. */
static int make_key(struct daemon *daemon, const struct export_request *request, XXH128_hash_t *out)
{
	const struct format *format = request->options.format;
	const uintptr_t traits[] = { format->is_raw,
				     format->is_recorded,
				     format->skips_bat,
				     format->is_for_layout &&
					     (has_samples(request) || request->reader.open),
				     format->check || format->take ? (uintptr_t)format : 0,
				     request->reader.stamp };
	XXH128_hash_t key = XXH3_128bits(traits, sizeof(traits));
	struct options options = options_default();
	struct writer text = { 0 };
	int ret;

	options.export = request->options;
	options_write(&options, UINT_MAX, &text);
	key = mix(key, text.data, text.length);
	ret = text.error;
	writer_free(&text);
	key = mix_binary(key, daemon, request->onto);
	for (size_t i = 0; i < request->source_count; i++)
		key = mix_source(key, daemon, &request->sources[i]);
	*out = key;
	return ret;
}

/* The lock is held. */
static void drop_reference(struct export_cache_entry *entry)
{
	if (--entry->references)
		return;
	export_free(entry->job);
	writer_free(&entry->output);
	free(entry);
}

/* The lock is held. */
static void drop_oldest(struct export_cache *cache)
{
	cache->bytes -= cache->entries[0]->bytes;
	drop_reference(cache->entries[0]);
	cache->count--;
	for (size_t i = 0; i < cache->count; i++)
		cache->entries[i] = cache->entries[i + 1];
}

static struct export_cache_entry *find_entry(struct export_cache *cache, XXH128_hash_t key)
{
	struct export_cache_entry *entry = NULL;

	pthread_mutex_lock(&cache->lock);
	for (size_t i = 0; i < cache->count; i++)
		if (XXH128_isEqual(cache->entries[i]->key, key))
			entry = cache->entries[i];
	if (entry)
		entry->references++;
	pthread_mutex_unlock(&cache->lock);
	return entry;
}

/* An entry that is too large stays its maker's alone. */
static void insert_entry(struct export_cache *cache, struct export_cache_entry *entry)
{
	struct config config;
	uint64_t limit;

	daemon_config(cache->daemon, &config);
	limit = config.query.cache_bytes / CACHE_DIVISOR;
	if (entry->bytes > limit)
		return;
	pthread_mutex_lock(&cache->lock);
	while (cache->count == MAX_ENTRIES || cache->bytes + entry->bytes > limit)
		drop_oldest(cache);
	cache->entries[cache->count++] = entry;
	cache->bytes += entry->bytes;
	entry->references++;
	pthread_mutex_unlock(&cache->lock);
}

static int make_entry(struct export_cache *cache, const struct export_request *request,
		      XXH128_hash_t key, struct export_cache_entry **out, struct diag *diag)
{
	struct export_cache_entry *entry;
	struct export_job *job;
	int ret = export_prepare(request, &job, diag);

	if (ret < 0)
		return ret;
	entry = malloc(sizeof(*entry));
	if (!entry) {
		export_free(job);
		return diag_nomem(diag);
	}
	*entry = (struct export_cache_entry){ cache, key, job, .references = 1 };
	entry->bytes = vec_bytes(&job->profile.functions) + vec_bytes(&job->profile.edges) +
		       vec_bytes(&job->profile.accesses) + vec_bytes(&job->samples.functions) +
		       vec_bytes(&job->samples.edges) + vec_bytes(&job->traces) +
		       vec_bytes(&job->entries) + job->state_bytes;
	entry->max_output_bytes = MAX(entry->bytes / OUTPUT_DIVISOR, MIN_OUTPUT_BYTES);
	entry->bytes += entry->max_output_bytes;
	if (!request->reader.open || !summary_lacks_file(&job->entries))
		insert_entry(cache, entry);
	*out = entry;
	return 0;
}

int export_cache_acquire(struct export_cache *cache, const struct export_request *request,
			 struct export_job *job, struct export_cache_entry **entry,
			 struct diag *diag)
{
	XXH128_hash_t key;
	int ret = make_key(cache->daemon, request, &key);

	if (ret < 0)
		return diag_nomem(diag);
	*entry = find_entry(cache, key);
	if (*entry)
		metric_add(METRIC_EXPORTS_REUSED, 1);
	else
		ret = make_entry(cache, request, key, entry, diag);
	if (ret < 0)
		return ret;
	*job = *(*entry)->job;
	job->request = *request;
	return 0;
}

void export_cache_release(struct export_cache_entry *entry)
{
	struct export_cache *cache;

	if (!entry)
		return;
	cache = entry->cache;
	pthread_mutex_lock(&cache->lock);
	drop_reference(entry);
	pthread_mutex_unlock(&cache->lock);
}

const struct writer *export_cache_output(struct export_cache_entry *entry,
					 const struct format *format)
{
	bool has_output;

	pthread_mutex_lock(&entry->cache->lock);
	has_output = entry->format == format;
	pthread_mutex_unlock(&entry->cache->lock);
	return has_output ? &entry->output : NULL;
}

void export_cache_keep_output(struct export_cache_entry *entry, const struct format *format,
			      struct writer *output)
{
	pthread_mutex_lock(&entry->cache->lock);
	if (!entry->format && output->length && output->length <= entry->max_output_bytes) {
		entry->format = format;
		entry->output = *output;
		*output = (struct writer){ 0 };
	}
	pthread_mutex_unlock(&entry->cache->lock);
}

int export_cache_start(struct daemon *daemon, struct diag *diag)
{
	daemon->export_cache = malloc(sizeof(*daemon->export_cache));
	if (!daemon->export_cache)
		return diag_nomem(diag);
	*daemon->export_cache = (struct export_cache){ daemon, .lock = PTHREAD_MUTEX_INITIALIZER };
	return 0;
}

void export_cache_clear(struct export_cache *cache)
{
	pthread_mutex_lock(&cache->lock);
	while (cache->count)
		drop_oldest(cache);
	pthread_mutex_unlock(&cache->lock);
}

void export_cache_stop(struct daemon *daemon)
{
	if (daemon->export_cache)
		export_cache_clear(daemon->export_cache);
	free(daemon->export_cache);
	daemon->export_cache = NULL;
}
