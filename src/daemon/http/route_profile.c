/* A profile in any format, with its summary in the headers. */
#include "daemon/http/routes.h"
#include "daemon/metrics.h"

/* A summary of any length does not suit a header, so it goes before the profile. */
static int send_with_summary(struct exchange *exchange, const struct query *query,
			     struct diag *diag)
{
	struct writer json = { 0 }, *body;
	int ret = export_write_summary(&query->job, &json, diag);

	if (ret == 0 && json.error)
		ret = diag_nomem(diag);
	if (ret < 0)
		goto out;
	exchange_describe(exchange, query);
	reply_header(&exchange->reply, "Lbrd-Summary-Bytes", "%zu", json.length);
	body = reply_body(&exchange->reply, "application/octet-stream");
	writer_append(body, &json);
	ret = export_write(&query->job, body, diag);
out:
	writer_free(&json);
	return ret;
}

static int send_profile(struct exchange *exchange, struct query *query, struct diag *diag)
{
	const struct format *format = query->options.export.format;
	const struct writer *frames;
	struct reply *reply = &exchange->reply;
	struct writer *body;
	int ret = query_prepare(query, diag);

	if (ret < 0)
		return ret;
	if (query->options.with_summary)
		return send_with_summary(exchange, query, diag);
	frames = export_cache_output(query->cached, format);
	exchange_describe(exchange, query);
	body = reply_body(reply, format->media_type);
	if (reply->takes_zstd && frames) {
		errno = -reply_frames(reply, frames);
		return errno ? diag_errno(diag, "cannot send the reply") : 0;
	}
	reply->keeps_frames = reply->takes_zstd;
	ret = export_write(&query->job, body, diag);
	if (ret == 0)
		export_cache_keep_output(query->cached, format, &reply->frames);
	return ret;
}

int route_profile(struct exchange *exchange, struct diag *diag)
{
	struct query query = exchange_query(exchange, NULL);
	int ret = send_profile(exchange, &query, diag);

	query_close(&query);
	metric_add(ret < 0 ? METRIC_EXPORTS_FAILED : METRIC_EXPORTS, 1);
	return ret;
}
