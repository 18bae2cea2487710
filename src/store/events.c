#include "store/events.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "store/series.h"

enum {
	/* Each is for refusals, and again for the other events. */
	MAX_PENDING = 2048,
	MAX_ROWS = 10000,
	WRITE_INTERVAL_MS = 1000,
};

struct pending_event {
	UT_hash_handle hh;
	uint64_t id; /* a hash of its minute and of all that it says */
	struct store_event event;
};

static bool is_refusal(enum store_outcome outcome)
{
	return outcome >= STORE_DEFERRED;
}

static void note(struct pending_events *events, uint64_t id, const struct store_event *event)
{
	struct pending_event **table = &events->tables[is_refusal(event->outcome)], *pending;

	pthread_mutex_lock(&events->lock);
	HASH_FIND(hh, *table, &id, sizeof(id), pending);
	if (pending) {
		pending->event.time = MAX(pending->event.time, event->time);
		pending->event.requests += event->requests;
		goto out;
	}
	pending = HASH_COUNT(*table) < MAX_PENDING ? hash_add_new(*table, id, id) : NULL;
	if (pending)
		pending->event = *event;
out:
	pthread_mutex_unlock(&events->lock);
}

void store_log_event(struct store *store, enum store_outcome outcome, const struct id *binary,
		     const char *labels, const char *reason)
{
	struct store_event event = {
		.time = time(NULL), .outcome = outcome, .binary = *binary, .requests = 1
	};
	const char *const texts[] = { binary->text, labels, reason };
	uint64_t id = hash_number((uint64_t)event.time / 60, outcome);

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		id = hash_text(id, texts[i]);
	memcpy(event.labels, labels, strnlen(labels, sizeof(event.labels) - 1));
	memcpy(event.reason, reason, strnlen(reason, sizeof(event.reason) - 1));
	text_sanitize(event.reason);
	note(&store->events, id, &event);
}

DEFINE_RISING_ORDER(compare_ids, struct pending_event, id)

static int write_table(struct store *store, const struct pending_event *table)
{
	struct diag ignored;
	struct sql sql = sql_begin(store->db, SQL_APPEND, &ignored);
	bool refusals = is_refusal(table->event.outcome);

	for (const struct pending_event *at = table; at; at = at->hh.next)
		sql_run(&sql,
			"INSERT INTO events (id, is_refusal, time, outcome, binary_id, labels, reason,"
			" requests) VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (id) DO UPDATE"
			" SET time = $3, requests = events.requests + $8",
			sql_uint(at->id), sql_int(refusals), sql_int(at->event.time),
			sql_int(at->event.outcome), sql_text(at->event.binary.text),
			sql_text(at->event.labels), sql_text(at->event.reason),
			sql_uint(at->event.requests));
	sql_run(&sql,
		"DELETE FROM events WHERE id IN (SELECT id FROM events WHERE is_refusal = $1"
		" ORDER BY time DESC LIMIT $2 OFFSET $2)",
		sql_int(refusals), sql_int(MAX_ROWS));
	return sql_end(&sql);
}

static void write_events(struct store *store)
{
	struct pending_events *events = &store->events;

	for (size_t i = 0; i < ARRAY_SIZE(events->tables); i++) {
		struct pending_event *table;

		pthread_mutex_lock(&events->lock);
		table = events->tables[i];
		events->tables[i] = NULL;
		pthread_mutex_unlock(&events->lock);
		if (!table)
			continue;
		/* Daemons that take their row locks in one order cannot deadlock. */
		HASH_SORT(table, compare_ids);
		if (write_table(store, table) < 0)
			for (const struct pending_event *at = table; at; at = at->hh.next)
				note(events, at->id, &at->event);
		hash_free(table, free);
	}
}

void events_write_if_due(struct store *store)
{
	if (clock_ms() - store->events.written_ms < WRITE_INTERVAL_MS)
		return;
	store->events.written_ms = clock_ms();
	write_events(store);
}

void events_close(struct store *store)
{
	write_events(store);
	for (size_t i = 0; i < ARRAY_SIZE(store->events.tables); i++)
		hash_free(store->events.tables[i], free);
}

int store_list_events(struct store *store, const struct store_selection *selection, bool refusals,
		      size_t limit, struct store_event_list *out, struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_LOOKUP, diag);
	struct labels wanted = series_wanted_labels(&sql, selection), labels;
	struct store_event_list events = { 0 };

	sql_query(
		&sql,
		"SELECT time, outcome, requests, binary_id, labels, reason FROM events"
		" WHERE binary_id BETWEEN $1 AND $2 AND time >= $3 AND time < $4 AND is_refusal = $5"
		" ORDER BY time DESC",
		SELECTED_IDS(selection), sql_int(selection->since),
		sql_int(selected_until(selection)), sql_int(refusals));
	while (events.count < limit && sql_next(&sql)) {
		struct store_event event = { .time = sql_get_int(&sql, 0),
					     .outcome = (enum store_outcome)MIN(
						     sql_get_uint(&sql, 1), STORE_REFUSED),
					     .requests = sql_get_uint(&sql, 2) };

		sql_copy_text(&sql, 3, event.binary.text, sizeof(event.binary.text));
		sql_copy_text(&sql, 4, event.labels, sizeof(event.labels));
		sql_copy_text(&sql, 5, event.reason, sizeof(event.reason));
		labels = labels_from_stored(event.labels);
		if (labels_match(&labels, &wanted))
			sql_allocated(&sql, vec_push(&events, event) == 0);
	}
	if (sql_end(&sql) < 0)
		vec_free(&events);
	else
		*out = events;
	return sql.error;
}
