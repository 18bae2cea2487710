#include "daemon/query/recent.h"

#include <stdatomic.h>
#include <stdio.h>
#include <xxhash.h>

#include "daemon/files/analysis_cache.h"
#include "daemon/metrics.h"

enum {
	MAX_KEPT = 8,
	/* They may take this part of the setting `cache`. */
	CACHE_DIVISOR = 16,
	/* A job's compressed body is kept if it adds no more than this part to its bytes. */
	FRAMES_DIVISOR = 2,
	MIN_FRAMES_BYTES = 64 << 10,
};

struct kept_job {
	XXH128_hash_t key;
	struct export_job *job; /* its request is gone */
	char event[TRACE_EVENT_SIZE];
	size_t bytes;
	unsigned references;

	atomic_bool is_claimed;		     /* by the one request that may set `frames` */
	const struct format *_Atomic format; /* of the frames, once they are there */
	struct writer frames;
	size_t max_frames_bytes; /* part of `bytes` */
};

struct recent {
	struct daemon *daemon;
	pthread_mutex_t lock;		 /* over the rest, and over `references` */
	struct kept_job *jobs[MAX_KEPT]; /* oldest first */
	size_t count, bytes;
};

static XXH128_hash_t mix(XXH128_hash_t key, const void *data, size_t length)
{
	const XXH128_hash_t pair[] = { key, XXH3_128bits(data, length) };

	return XXH3_128bits(pair, sizeof(pair));
}

static XXH128_hash_t mix_text(XXH128_hash_t key, const char *text)
{
	return mix(key, text, text ? strlen(text) + 1 : 0);
}

static XXH128_hash_t mix_binary(XXH128_hash_t key, struct analysis_cache *cache,
				const struct binary *binary)
{
	uint64_t serial = binary ? analysis_cache_serial(cache, binary) : 0;

	return mix(key, &serial, sizeof(serial));
}

/* Formats that are prepared alike, as fdata and the views are, share their jobs. */
static XXH128_hash_t mix_options(XXH128_hash_t key, const struct sources *sources)
{
	const struct export_options *options = &sources->request.options;
	const struct format *format = options->format;
	const uintptr_t traits[] = { format->is_raw, format->skips_bat,
				     format->check ? (uintptr_t)format : 0 };

	for (const struct export_option *option = export_option_table; option->name; option++)
		if (option->offset != offsetof(struct export_options, format))
			key = mix_text(key, request_get(&sources->exchange->request, option->name));
	key = mix(key, &options->max_misfit_percent, sizeof(options->max_misfit_percent));
	return mix(key, traits, sizeof(traits));
}

static XXH128_hash_t key_of(struct analysis_cache *cache, const struct sources *sources)
{
	XXH128_hash_t key = mix_binary((XXH128_hash_t){ 0 }, cache, sources->request.onto);

	key = mix_options(key, sources);
	vec_foreach (source, &sources->list) {
		key = mix_text(mix_text(key, source->name), source->id.text);
		key = mix_binary(mix_binary(key, cache, source->binary), cache, source->original);
		vec_foreach (group, source->traces) {
			const struct trace_list *traces = &(*group)->traces;

			key = mix(key, &(*group)->key, sizeof((*group)->key));
			key = mix(key, traces->items, traces->count * sizeof(*traces->items));
		}
	}
	return key;
}

/* The lock is held. */
static void drop_reference(struct kept_job *kept)
{
	if (--kept->references)
		return;
	export_free(kept->job);
	writer_free(&kept->frames);
	free(kept);
}

/* The lock is held. */
static void drop_oldest(struct recent *recent)
{
	recent->bytes -= recent->jobs[0]->bytes;
	drop_reference(recent->jobs[0]);
	memmove(recent->jobs, recent->jobs + 1, --recent->count * sizeof(*recent->jobs));
}

static struct kept_job *find(struct recent *recent, XXH128_hash_t key)
{
	struct kept_job *kept = NULL;

	pthread_mutex_lock(&recent->lock);
	for (size_t i = 0; i < recent->count; i++)
		if (XXH128_isEqual(recent->jobs[i]->key, key))
			kept = recent->jobs[i];
	if (kept)
		kept->references++;
	pthread_mutex_unlock(&recent->lock);
	return kept;
}

static void keep(struct recent *recent, struct kept_job *kept)
{
	struct config config;
	uint64_t limit;

	daemon_config(recent->daemon, &config);
	limit = config.query.cache_bytes / CACHE_DIVISOR;
	if (kept->bytes > limit)
		return;
	pthread_mutex_lock(&recent->lock);
	while (recent->count == MAX_KEPT || recent->bytes + kept->bytes > limit)
		drop_oldest(recent);
	recent->jobs[recent->count++] = kept;
	recent->bytes += kept->bytes;
	kept->references++;
	pthread_mutex_unlock(&recent->lock);
}

#define VEC_BYTES(vec) ((vec).capacity * sizeof(*(vec).items))

static int prepare(struct recent *recent, const struct sources *sources, XXH128_hash_t key,
		   struct kept_job **out, struct diag *diag)
{
	struct export_job *job;
	struct kept_job *kept;
	int ret = export_prepare(&sources->request, &job, diag);

	if (ret < 0)
		return ret;
	kept = malloc(sizeof(*kept));
	if (!kept) {
		export_free(job);
		return diag_nomem(diag);
	}
	*kept = (struct kept_job){ .key = key, .job = job, .references = 1 };
	kept->bytes = VEC_BYTES(job->profile.functions) + VEC_BYTES(job->profile.edges) +
		      VEC_BYTES(job->profile.accesses) + VEC_BYTES(job->traces);
	kept->max_frames_bytes = MAX(kept->bytes / FRAMES_DIVISOR, MIN_FRAMES_BYTES);
	kept->bytes += kept->max_frames_bytes;
	snprintf(kept->event, sizeof(kept->event), "%s", job->event);
	keep(recent, kept);
	*out = kept;
	return 0;
}

int recent_prepare(struct recent *recent, const struct sources *sources, struct prepared *out,
		   struct diag *diag)
{
	XXH128_hash_t key = key_of(recent->daemon->cache, sources);
	struct kept_job *kept = find(recent, key);
	int ret = 0;

	if (kept)
		metric_add(METRIC_EXPORTS_REUSED, 1);
	else
		ret = prepare(recent, sources, key, &kept, diag);
	if (ret < 0)
		return ret;
	*out = (struct prepared){ *kept->job, kept };
	out->job.request = sources->request;
	out->job.event = kept->event;
	return 0;
}

int recent_send(const struct prepared *prepared, struct reply *reply, struct diag *diag)
{
	const struct format *format = prepared->job.request.options.format;
	struct writer *body = reply_body(reply, format->media_type);
	struct kept_job *kept = prepared->kept;
	int ret;

	if (reply->takes_zstd && kept->format == format) {
		errno = -reply_frames(reply, &kept->frames);
		return errno ? diag_errno(diag, "cannot send the reply") : 0;
	}
	reply->keeps_frames = reply->takes_zstd && !atomic_exchange(&kept->is_claimed, true);
	ret = export_write(&prepared->job, body, diag);
	if (!reply->keeps_frames)
		return ret;
	if (ret == 0 && reply->frames.length && reply->frames.length <= kept->max_frames_bytes) {
		kept->frames = reply->frames;
		reply->frames = (struct writer){ 0 };
		kept->format = format;
	} else {
		kept->is_claimed = false;
	}
	return ret;
}

void recent_release(struct recent *recent, struct prepared *prepared)
{
	if (!prepared->kept)
		return;
	pthread_mutex_lock(&recent->lock);
	drop_reference(prepared->kept);
	pthread_mutex_unlock(&recent->lock);
}

int recent_start(struct daemon *daemon, struct diag *diag)
{
	daemon->recent = malloc(sizeof(*daemon->recent));
	if (!daemon->recent)
		return diag_nomem(diag);
	*daemon->recent = (struct recent){ .daemon = daemon, .lock = PTHREAD_MUTEX_INITIALIZER };
	return 0;
}

void recent_stop(struct daemon *daemon)
{
	while (daemon->recent && daemon->recent->count)
		drop_oldest(daemon->recent);
	free(daemon->recent);
	daemon->recent = NULL;
}
