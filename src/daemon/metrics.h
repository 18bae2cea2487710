/* metrics.h - the daemon's counters and gauges, and their Prometheus text.
 *
 * Threads: any thread may do anything. Values are global, like the log.
 */
#pragma once

#include "base/writer.h"

/* X(constant, name, help). A name that ends in _total is a counter, and any other a gauge. */
#define METRICS(X) \
	X(INGEST_CONNECTIONS, "ingest_connections", "Open ingest connections.") \
	X(INGEST_REFUSED, "ingest_connections_refused_total", \
	  "Connections turned away at the limit.") \
	X(INGEST_TIMEOUTS, "ingest_timeouts_total", "Connections closed for taking too long.") \
	X(INGEST_BYTES, "ingest_bytes_total", "Bytes read from senders.") \
	X(BATCH_MEMORY, "batch_memory_bytes", "Memory held by open batches and connections.") \
	X(MAP_MEMORY, "map_memory_bytes", "Memory held by counts that wait for a flush.") \
	X(INGEST_PAUSES, "ingest_pauses_total", "Times that a sender had to wait for memory.") \
	X(RECORDS_RECEIVED, "records_received_total", "Records accepted, stored or not yet.") \
	X(RECORDS_STORED, "records_stored_total", "Records stored.") \
	X(RECORDS_FOREIGN, "records_foreign_total", \
	  "Records left out because they lie wholly in other binaries.") \
	X(STREAM_LINES_REFUSED, "stream_lines_refused_total", "Bad lines in plain streams.") \
	X(STREAM_RECORDS_LOST, "stream_records_lost_total", \
	  "Records of plain streams that could not be stored.") \
	X(BATCHES_OPEN, "batches_open", "Batches between BEGIN and END.") \
	X(BATCHES_STORED, "batches_stored_total", "Batches stored.") \
	X(BATCHES_REPEATED, "batches_repeated_total", "Batches whose token was stored already.") \
	X(BATCHES_REFUSED, "batches_refused_total", "Batches answered with ERROR, or cut off.") \
	X(BATCHES_DEFERRED, "batches_deferred_total", "Batches answered with RETRY.") \
	X(UPLOADS_STORED, "uploads_stored_total", "Uploads answered with OK.") \
	X(UPLOADS_FAILED, "uploads_failed_total", "Uploads answered with ERROR or RETRY.") \
	X(FLUSHES, "flushes_total", "Flushes committed.") \
	X(FLUSHES_FAILED, "flushes_failed_total", "Flushes that the store did not take.") \
	X(FLUSH_FAILING, "flush_failing", "1 if the store did not take the latest flush.") \
	X(HTTP_CONNECTIONS, "http_connections", "Open HTTP connections.") \
	X(HTTP_REFUSED, "http_connections_refused_total", \
	  "HTTP connections turned away at the limit.") \
	X(HTTP_REQUESTS, "http_requests_total", "HTTP requests read.") \
	X(HTTP_FAILED, "http_requests_failed_total", \
	  "HTTP requests answered with an error, or cut short.") \
	X(EXPORTS_OPEN, "exports_open", "Exports and views that wait, compute or send.") \
	X(EXPORTS, "exports_total", "Profiles exported.") \
	X(EXPORTS_REUSED, "exports_reused_total", "Exports that an equal one had prepared.") \
	X(EXPORTS_FAILED, "exports_failed_total", "Exports that failed.") \
	X(CACHE_BINARIES, "cache_binaries", "Binaries kept open with their analysis.") \
	X(CACHE_BYTES, "cache_bytes", "Memory held by those binaries.") \
	X(CACHE_HITS, "cache_hits_total", "Uses of a binary that was open already.") \
	X(CACHE_MISSES, "cache_misses_total", "Times that a binary was opened.") \
	X(FILES_FOUND, "files_found_total", "ELF files found in folders or through debuginfod.") \
	X(MAINTENANCE_ROUNDS, "maintenance_rounds_total", \
	  "Rounds of merging, roll-up and retention.") \
	X(MAINTENANCE_FAILED, "maintenance_failures_total", "Steps of those rounds that failed.") \
	X(REMOTE_CONNECTIONS, "remote_connections", "Open TCP connections.") \
	X(REMOTE_REFUSED, "remote_connections_refused_total", \
	  "TCP connections turned away for their certificate, or at the limit.") \
	X(RELOADS, "reloads_total", "Times that the configuration was reloaded.") \
	X(RELOADS_FAILED, "reloads_failed_total", "Reloads refused for a bad configuration.")

enum metric {
#define X(constant, name, help) METRIC_##constant,
	METRICS(X)
#undef X
	METRIC_COUNT
};

/* Only a gauge may be given a negative @change, or be set. */
void metric_add(enum metric metric, int64_t change);
void metric_set(enum metric metric, int64_t value);
int64_t metric_get(enum metric metric);

/* Writes every metric in Prometheus's text format 0.0.4, with "lbrd_" before its name. */
void metrics_write(struct writer *out);
