/* A profile in any format, with its summary in the headers. */
#include <unistd.h>

#include "base/when.h"
#include "daemon/metrics.h"
#include "daemon/query/recent.h"

enum {
	/* Some clients take no more than 100 headers. */
	MAX_NOTE_LINES = 30,
	MAX_SUMMARY_LINES = 50,
};

static void add_summary(struct reply *reply, const struct writer *text, unsigned max_lines)
{
	for (size_t at = 0; at < text->length; max_lines--) {
		const char *line = text->data + at, *end = memchr(line, '\n', text->length - at);
		size_t length = end ? (size_t)(end - line) : text->length - at;

		if (!max_lines) {
			reply_header(reply, "Lbrd-Summary", "...");
			return;
		}
		reply_header(reply, "Lbrd-Summary", "%.*s", (int)length, line);
		at += length + 1;
	}
}

void route_describe(struct reply *reply, const struct sources *sources,
		    const struct export_job *job)
{
	reply_header(reply, "Lbrd-Since", "%s", when_format(sources->totals.since).text);
	reply_header(reply, "Lbrd-Until", "%s", when_format(sources->totals.until).text);
	add_summary(reply, &sources->notes, MAX_NOTE_LINES);
	if (!job)
		return;
	reply_header(reply, "Lbrd-Misfit-Percent", "%.3f", fit_misfit_percent(&job->fit));
	reply_header(reply, "Lbrd-Density", "%.1f", job->density);
	add_summary(reply, &job->summary, MAX_SUMMARY_LINES);
}

static bool has_left(void *reply)
{
	return reply_is_abandoned(reply);
}

static void set_waiting(void *context, bool is_waiting)
{
	struct reply *reply = context;

	if (reply->turn && is_waiting)
		sem_post(reply->turn);
	else if (reply->turn)
		TEMP_FAILURE_RETRY(sem_wait(reply->turn));
}

struct requester exchange_requester(struct exchange *exchange)
{
	return (struct requester){ exchange->daemon, has_left, set_waiting, &exchange->reply };
}

int route_profile(struct exchange *exchange, struct diag *diag)
{
	struct source_query query;
	struct sources sources = { 0 };
	struct prepared prepared = { 0 };
	int ret = sources_parse(exchange, &query, diag);

	if (ret == 0)
		ret = sources_gather(&sources, exchange, &query, diag);
	if (ret == 0)
		ret = recent_prepare(exchange->daemon->recent, &sources, &prepared, diag);
	if (ret == 0) {
		route_describe(&exchange->reply, &sources, &prepared.job);
		ret = recent_send(&prepared, &exchange->reply, diag);
	}
	recent_release(exchange->daemon->recent, &prepared);
	sources_free(&sources);
	metric_add(ret < 0 ? METRIC_EXPORTS_FAILED : METRIC_EXPORTS, 1);
	return ret;
}
