/* What only the daemon's owner may do: delete, back up and check the store. */
#include "base/json.h"
#include "base/log.h"
#include "daemon/http/routes.h"

static json_t *describe_deleted(const struct store_deleted *deleted)
{
	const struct store_totals *traces = &deleted->traces;

	return json_pack("{sI sI sI so so sI sI}", "batches", (json_int_t)traces->batches, "count",
			 (json_int_t)traces->count, "trace_bytes", (json_int_t)traces->bytes,
			 "since", json_time(traces->segments, traces->since), "until",
			 json_time(traces->segments, traces->until), "files",
			 (json_int_t)deleted->files, "file_bytes", (json_int_t)deleted->file_bytes);
}

static int find_stored_binary(struct store *store, const char *text, struct id *out,
			      struct diag *diag)
{
	struct store_binary binary;
	int ret = selection_find_binary(store, text, out, diag);

	return ret < 0 ? ret : store_find_binary(store, out, &binary, diag);
}

int route_forget(struct exchange *exchange, struct diag *diag)
{
	struct store *store = exchange->daemon->store;
	const struct selection *selection = &exchange->options.selection;
	struct store_selection doomed;
	struct store_deleted deleted;
	struct id id;
	int ret = exchange->subject ? find_stored_binary(store, exchange->subject, &id, diag) : 0;

	if (ret < 0)
		return ret;
	if (!exchange->subject && selection_is_everything(selection))
		return diag_fail(diag, -EINVAL, "say what to forget: a binary, labels or times");
	doomed = selection_for_store(selection, exchange->subject ? &id : NULL);
	ret = store_forget(store, &doomed, &deleted, diag);
	if (ret < 0)
		return ret;
	export_cache_clear(exchange->daemon->export_cache);
	log_info("forgot %" PRIu64 " batches and %" PRIu64 " files of %s, labels {%s}",
		 deleted.traces.batches, deleted.files, doomed.binary ? id.text : "any binary",
		 selection->labels.text);
	return reply_json(&exchange->reply, describe_deleted(&deleted), diag);
}

int route_backup(struct exchange *exchange, struct diag *diag)
{
	return store_backup(exchange->daemon->store,
			    reply_body(&exchange->reply, "application/x-tar"), diag);
}

/* Takes the lines of @report apart. */
static json_t *describe_faults(char *report)
{
	json_t *faults = json_array();

	for (char *line; (line = strsep(&report, "\n")) && *line;)
		faults = json_appended(faults, json_string(line));
	return json_pack("{so}", "faults", faults);
}

int route_check(struct exchange *exchange, struct diag *diag)
{
	struct writer report = { 0 };
	int ret = store_check(exchange->daemon->store, &report, diag);

	if (ret == 0 || ret == -EBADMSG)
		ret = reply_json(&exchange->reply,
				 writer_string(&report) ? describe_faults(report.data) : NULL,
				 diag);
	writer_free(&report);
	return ret;
}
