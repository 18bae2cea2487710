/* What is stored, as JSON: a list of binaries, or one binary with its label sets. */
#include "base/json.h"
#include "binary/parts.h"
#include "daemon/files/rank.h"
#include "daemon/http/routes.h"
#include "daemon/query/inventory.h"
#include "fleet/fleet.h"

/* Takes @object, and returns it with more members. */
static json_t *with_totals(json_t *object, const struct store_totals *totals)
{
	json_t *more =
		json_pack("{so so so so so so so}", "batches", json_count(totals->batches), "count",
			  json_count(totals->count), "trace_bytes", json_count(totals->bytes),
			  "since", json_time(totals->segments, totals->since), "until",
			  json_time(totals->segments, totals->until), "first_batch",
			  json_time(totals->segments, totals->first_time), "last_batch",
			  json_time(totals->segments, totals->last_time));

	if (json_object_update_new(object, more) == 0)
		return object;
	json_decref(object);
	return NULL;
}

static json_t *describe_series(const struct store_series *series)
{
	return with_totals(json_pack("{so ss so}", "labels", labels_json(series->labels), "kind",
				     trace_kind_name(series->key.kind), "event",
				     json_text_or_null(series->key.event)),
			   &series->totals);
}

static json_t *describe_binary(const struct inventory_item *item)
{
	const struct store_binary *binary = item->stored;
	uint64_t bytes = binary->files[STORE_CODE].bytes + binary->files[STORE_COMPANION].bytes;
	bool is_bolted = id_is_variant(&binary->id) || item->is_bare;
	unsigned parts = item->parts;

	return with_totals(json_pack("{ss so so so sb sb sb sb sb so ss so}", "id", binary->id.text,
				     "name", json_text_or_null(binary->name), "soname",
				     json_text_or_null(binary->soname), "program",
				     json_text_or_null(binary->program), "bolted", is_bolted,
				     "has_code", parts & PART_CODE, "has_symbols",
				     parts & PART_SYMBOLS, "has_relocations",
				     parts & PART_RELOCATIONS, "has_bat", parts & PART_BAT,
				     "file_bytes", json_count(bytes), "state",
				     file_state(&binary->id, parts, item->is_bare).name,
				     "bare_id_batches", json_count(item->shared.batches)),
			   &item->totals);
}

static json_t *describe_in_full(const struct inventory_item *item)
{
	json_t *array = json_array(), *object = describe_binary(item);
	struct contents contents = rank_contents(item->stored);

	object = json_with(object, "has_lines", json_boolean(contents.parts & PART_LINES));
	object = json_with(object, "symbol_count", json_count(contents.symbol_count));
	object = json_with(object, "code_hash",
			   contents.code_hash ? json_sprintf("%016" PRIx64, contents.code_hash)
					      : json_null());
	vec_foreach (series, &item->series)
		array = json_appended(array, describe_series(series));
	return json_with(object, "series", array);
}

/* Returns as inventory_list_after() does. */
static int write_page(struct exchange *exchange, struct id *after, struct writer **out,
		      struct diag *diag)
{
	struct inventory inventory = { 0 };
	int ret = inventory_list_after(&inventory, exchange->daemon->store,
				       &exchange->options.selection, after, diag);

	for (size_t i = 0; ret > 0 && i < inventory.items.count; i++)
		if (reply_json_element(&exchange->reply, describe_binary(&inventory.items.items[i]),
				       out) < 0)
			ret = diag_nomem(diag);
	inventory_free(&inventory);
	return ret;
}

/* A page at a time, so that a list of any length takes little memory. */
static int list_all(struct exchange *exchange, struct diag *diag)
{
	struct writer *out = NULL;
	struct id after = { 0 };
	int ret;

	do
		ret = write_page(exchange, &after, &out, diag);
	while (ret > 0 && !(out && out->error));
	return ret < 0 ? ret : reply_json_end(&exchange->reply, out, diag);
}

/* Without a subject, all binaries. */
int route_binaries(struct exchange *exchange, struct diag *diag)
{
	struct store *store = exchange->daemon->store;
	struct inventory inventory = { 0 };
	struct id id;
	int ret;

	if (!exchange->subject)
		return list_all(exchange, diag);
	ret = selection_find_binary(store, exchange->subject, &id, diag);
	if (ret < 0)
		return ret;
	ret = inventory_list(&inventory, store, &exchange->options.selection, &id, diag);
	if (ret < 0)
		goto out;
	ret = reply_json(&exchange->reply, describe_in_full(inventory.items.items), diag);
out:
	inventory_free(&inventory);
	return ret;
}
