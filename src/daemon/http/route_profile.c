/* A profile in any format, with its summary in the headers. */
#include "daemon/http/routes.h"
#include "daemon/metrics.h"

static int send_profile(struct exchange *exchange, struct query *query, struct diag *diag)
{
	const struct format *format = query->options.export.format;
	const struct writer *frames;
	struct reply *reply = &exchange->reply;
	struct writer *body;
	int ret = query_prepare(query, diag);

	if (ret < 0)
		return ret;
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
