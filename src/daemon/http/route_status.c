/* How the daemon is doing: for people, for Prometheus and for a load balancer. */
#include "daemon/http/routes.h"
#include "daemon/ingest/ingest.h"
#include "daemon/metrics.h"
#include "daemon/query/overview.h"

#define CANNOT_STORE "the store takes no writes, and senders are told to retry; see the log"

static const struct {
	const char *section, *name;
	enum metric metric;
} figures[] = {
	{ "ingest", "connections", METRIC_INGEST_CONNECTIONS },
	{ "ingest", "batch_memory_bytes", METRIC_BATCH_MEMORY },
	{ "ingest", "map_memory_bytes", METRIC_MAP_MEMORY },
	{ "ingest", "records_stored", METRIC_RECORDS_STORED },
	{ "ingest", "batches_stored", METRIC_BATCHES_STORED },
	{ "ingest", "batches_repeated", METRIC_BATCHES_REPEATED },
	{ "ingest", "batches_refused", METRIC_BATCHES_REFUSED },
	{ "ingest", "batches_deferred", METRIC_BATCHES_DEFERRED },
	{ "query", "exports", METRIC_EXPORTS },
	{ "query", "exports_failed", METRIC_EXPORTS_FAILED },
	{ "query", "exports_open", METRIC_EXPORTS_OPEN },
	{ "query", "cached_binaries", METRIC_CACHE_BINARIES },
	{ "query", "cache_bytes", METRIC_CACHE_BYTES },
};

/* A store that is away is part of the status, and no reason to withhold the rest. */
static json_t *describe_store(struct store *store)
{
	struct store_status status;
	struct diag diag;

	if (store_status(store, &status, &diag) < 0)
		return json_pack("{ss}", "error", diag.text);
	return json_pack(
		"{ss sI sI sI sI sI sI sI sI}", "backend", status.backend, "database_bytes",
		(json_int_t)status.database_bytes, "binaries", (json_int_t)status.binaries, "files",
		(json_int_t)status.files, "file_bytes", (json_int_t)status.file_bytes, "series",
		(json_int_t)status.series, "runs", (json_int_t)status.segments, "run_bytes",
		(json_int_t)status.segment_bytes, "tokens", (json_int_t)status.tokens);
}

/* A limit or one sender's clock is no reason for the others to stay away, so it only warns. */
static struct diag describe_health(struct daemon *daemon)
{
	struct diag health, why;

	if (metric_get(METRIC_FLUSH_FAILING))
		diag_set(&health, CANNOT_STORE);
	else if (ingest_has_postponed(daemon->ingest, &why))
		diag_set(&health, "warning: senders are told to retry %.600s", why.text);
	else
		diag_set(&health, "ok");
	return health;
}

int route_status(struct exchange *exchange, struct diag *diag)
{
	json_t *status =
		json_pack("{ss si ss so s{} s{}}", "version", PACKAGE_VERSION, "pid", (int)getpid(),
			  "health", describe_health(exchange->daemon).text, "store",
			  describe_store(exchange->daemon->store), "ingest", "query");

	for (size_t i = 0; i < ARRAY_SIZE(figures); i++) {
		if (json_object_set_new(json_object_get(status, figures[i].section),
					figures[i].name,
					json_integer(metric_get(figures[i].metric))) < 0) {
			json_decref(status);
			return diag_nomem(diag);
		}
	}
	return reply_json(&exchange->reply, status, diag);
}

int route_metrics(struct exchange *exchange, struct diag *diag UNUSED)
{
	struct writer *out =
		reply_body(&exchange->reply, "text/plain; version=0.0.4; charset=utf-8");
	struct overview_hold hold = overview_latest(exchange->daemon);

	metrics_write(out);
	if (hold.fleet)
		fleet_write_metrics(hold.fleet, out);
	overview_release(&hold);
	return 0;
}

int route_health(struct exchange *exchange, struct diag *diag)
{
	if (metric_get(METRIC_FLUSH_FAILING))
		return diag_fail(diag, -EAGAIN, CANNOT_STORE);
	writer_printf(reply_body(&exchange->reply, "text/plain"), "%s\n",
		      describe_health(exchange->daemon).text);
	return 0;
}
