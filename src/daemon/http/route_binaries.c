/* What is stored, as JSON: a list of binaries, or one binary with its label sets. */
#include "base/json.h"
#include "base/when.h"
#include "daemon/files/binaries.h"
#include "daemon/http/routes.h"
#include "daemon/query/selection.h"

static const char *const kind_names[] = {
	[TRACE_BRANCHES] = "branches",
	[TRACE_SAMPLES] = "samples",
	[TRACE_MEMORY] = "memory",
};

static json_t *json_time(const struct store_totals *totals, int64_t when)
{
	return totals->segments ? json_string(when_format(when).text) : json_null();
}

static json_t *json_text(const char *text)
{
	return *text ? json_string(text) : json_null();
}

/* Takes @object, and returns it with more members. */
static json_t *with_totals(json_t *object, const struct store_totals *totals)
{
	json_t *more = json_pack(
		"{so so so so so so so}", "batches", json_count(totals->batches), "count",
		json_count(totals->count), "trace_bytes", json_count(totals->bytes), "since",
		json_time(totals, totals->since), "until", json_time(totals, totals->until),
		"first_batch", json_time(totals, totals->first_time), "last_batch",
		json_time(totals, totals->last_time));

	if (json_object_update_new(object, more) == 0)
		return object;
	json_decref(object);
	return NULL;
}

static json_t *describe_labels(const char *text)
{
	json_t *object = json_object();
	struct labels labels = labels_from_stored(text);
	struct label label;

	for (size_t position = 0; labels_next(&labels, &position, &label);) {
		if (json_object_set_new(object, label.key, json_string(label.value)) < 0) {
			json_decref(object);
			return NULL;
		}
	}
	return object;
}

static json_t *describe_series(const struct store_series *series)
{
	return with_totals(json_pack("{so ss so}", "labels", describe_labels(series->labels),
				     "kind", kind_names[series->key.kind], "event",
				     json_text(series->key.event)),
			   &series->totals);
}

static json_t *describe_binary(const struct store_binary *binary, const struct store_totals *totals)
{
	unsigned parts = binaries_parts(binary);
	uint64_t bytes = binary->files[STORE_CODE].bytes + binary->files[STORE_COMPANION].bytes;

	return with_totals(json_pack("{ss so so sb sb sb sb sb so}", "id", binary->id.text, "name",
				     json_text(binary->name), "soname", json_text(binary->soname),
				     "bolted", id_is_variant(&binary->id), "has_code",
				     parts & PART_CODE, "has_symbols", parts & PART_SYMBOLS,
				     "has_relocations", parts & PART_RELOCATIONS, "has_bat",
				     parts & PART_BAT, "file_bytes", json_count(bytes)),
			   totals);
}

/* Both lists are in the order of their ids. */
static json_t *describe_binaries(const struct store_binary_list *binaries,
				 const struct store_series_list *series, bool lists_all)
{
	json_t *array = json_array();
	size_t next = 0;

	vec_foreach (binary, binaries) {
		struct store_series_list own = store_series_of(series, &binary->id, &next);
		struct store_totals totals = { 0 };

		vec_foreach (one, &own)
			store_totals_add(&totals, &one->totals);
		if (lists_all || totals.segments)
			array = json_appended(array, describe_binary(binary, &totals));
	}
	return array;
}

static int list_series(struct exchange *exchange, const struct id *id, struct selection *selection,
		       struct store_series_list *out, struct diag *diag)
{
	struct store_selection wanted;
	int ret = selection_parse(&exchange->request, selection, diag);

	if (ret < 0)
		return ret;
	wanted = selection_for_store(selection, id);
	return store_list_series(exchange->daemon->store, &wanted, out, diag);
}

int route_binaries(struct exchange *exchange, struct diag *diag)
{
	struct store_binary_list binaries = { 0 };
	struct store_series_list series = { 0 };
	struct selection selection;
	int ret = list_series(exchange, NULL, &selection, &series, diag);

	if (ret == 0)
		ret = store_list_binaries(exchange->daemon->store, STORE_MATCH_ALL, NULL, &binaries,
					  diag);
	if (ret == 0)
		ret = reply_json(
			&exchange->reply,
			describe_binaries(&binaries, &series, selection_is_everything(&selection)),
			diag);
	store_series_list_free(&series);
	vec_free(&binaries);
	return ret;
}

static json_t *describe_in_full(const struct store_binary *binary,
				const struct store_series_list *list)
{
	struct store_totals totals = { 0 };
	json_t *array = json_array(), *object;

	vec_foreach (series, list) {
		store_totals_add(&totals, &series->totals);
		array = json_appended(array, describe_series(series));
	}
	object = describe_binary(binary, &totals);
	if (json_object_set_new(object, "series", array) == 0)
		return object;
	json_decref(object);
	return NULL;
}

int route_binary(struct exchange *exchange, struct diag *diag)
{
	struct store *store = exchange->daemon->store;
	struct store_series_list series = { 0 };
	struct selection selection;
	struct store_binary binary;
	struct id id;
	int ret = selection_find_binary(store, exchange->subject, &id, diag);

	if (ret == 0)
		ret = store_find_binary(store, &id, &binary, diag);
	if (ret == 0)
		ret = list_series(exchange, &id, &selection, &series, diag);
	if (ret == 0)
		ret = reply_json(&exchange->reply, describe_in_full(&binary, &series), diag);
	store_series_list_free(&series);
	return ret;
}
