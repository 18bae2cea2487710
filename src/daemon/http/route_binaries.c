/* What is stored, as JSON: a list of binaries, or one binary with its label sets. */
#include "base/json.h"
#include "binary/parts.h"
#include "daemon/http/routes.h"
#include "daemon/query/inventory.h"

static const char *const kind_names[] = {
	[TRACE_BRANCHES] = "branches",
	[TRACE_SAMPLES] = "samples",
	[TRACE_MEMORY] = "memory",
	[TRACE_OUTCOMES] = "outcomes",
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

	for (size_t position = 0; labels_next(&labels, &position, &label);)
		object = json_with(object, label.key, json_string(label.value));
	return object;
}

static json_t *describe_series(const struct store_series *series)
{
	return with_totals(json_pack("{so ss so}", "labels", describe_labels(series->labels),
				     "kind", kind_names[series->key.kind], "event",
				     json_text(series->key.event)),
			   &series->totals);
}

static json_t *describe_binary(const struct inventory_item *item)
{
	const struct store_binary *binary = item->stored;
	uint64_t bytes = binary->files[STORE_CODE].bytes + binary->files[STORE_COMPANION].bytes;
	bool is_bolted = id_is_variant(&binary->id);
	unsigned parts = item->parts;

	return with_totals(json_pack("{ss so so sb sb sb sb sb so ss}", "id", binary->id.text,
				     "name", json_text(binary->name), "soname",
				     json_text(binary->soname), "bolted", is_bolted, "has_code",
				     parts & PART_CODE, "has_symbols", parts & PART_SYMBOLS,
				     "has_relocations", parts & PART_RELOCATIONS, "has_bat",
				     parts & PART_BAT, "file_bytes", json_count(bytes), "state",
				     parts_state(parts, is_bolted).name),
			   &item->totals);
}

static json_t *describe_all(const struct inventory *inventory)
{
	json_t *array = json_array();

	vec_foreach (item, &inventory->items)
		array = json_appended(array, describe_binary(item));
	return array;
}

static json_t *describe_in_full(const struct inventory_item *item)
{
	json_t *array = json_array(), *object = describe_binary(item);

	vec_foreach (series, &item->series)
		array = json_appended(array, describe_series(series));
	return json_with(object, "series", array);
}

/* Without a subject, all binaries. */
int route_binaries(struct exchange *exchange, struct diag *diag)
{
	struct store *store = exchange->daemon->store;
	struct inventory inventory = { 0 };
	struct id found, *id = exchange->subject ? &found : NULL;
	int ret = id ? selection_find_binary(store, exchange->subject, id, diag) : 0;

	if (ret < 0)
		return ret;
	ret = inventory_list(&inventory, store, &exchange->options.selection, id, diag);
	if (ret < 0)
		goto out;
	ret = reply_json(&exchange->reply,
			 id ? describe_in_full(inventory.items.items) : describe_all(&inventory),
			 diag);
out:
	inventory_free(&inventory);
	return ret;
}
