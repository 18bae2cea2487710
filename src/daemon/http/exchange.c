#include "daemon/http/exchange.h"

#include "base/when.h"
#include "formats/formats.h"

int exchange_parse_options(struct exchange *exchange, struct diag *diag)
{
	struct options *options = &exchange->options;
	struct diag later;
	int ret = 0;

	*options = options_default();
	options->binary = exchange->subject;
	vec_foreach (parameter, &exchange->request.parameters) {
		int error = options_set_parameter(options, exchange->takes, parameter->name,
						  parameter->value, ret < 0 ? &later : diag);

		parameter->is_refused = error < 0;
		ret = ret < 0 ? ret : error;
	}
	if (ret < 0)
		return ret;
	ret = options_finish(options, diag);
	return ret < 0 ? ret : formats_choose(options, diag);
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

struct query exchange_query(struct exchange *exchange, const struct format *needs)
{
	struct query query = {
		.requester = { .daemon = exchange->daemon,
			       .has_left = has_left,
			       .set_waiting = set_waiting,
			       .context = &exchange->reply },
		.options = exchange->options,
	};

	if (needs)
		query.options.export.format = needs;
	return query;
}

static void add_summary(struct reply *reply, const struct writer *text)
{
	for (size_t at = 0; at < text->length;) {
		const char *line = text->data + at, *end = memchr(line, '\n', text->length - at);
		size_t length = end ? (size_t)(end - line) : text->length - at;

		reply_header(reply, "Lbrd-Summary", "%.*s", (int)length, line);
		at += length + 1;
	}
}

void exchange_describe(struct exchange *exchange, const struct query *query)
{
	struct reply *reply = &exchange->reply;

	reply_header(reply, "Lbrd-Since", "%s", when_format(query->span.since).text);
	reply_header(reply, "Lbrd-Until", "%s", when_format(query->span.until).text);
	if (!query->cached) {
		add_summary(reply, &query->notes);
		return;
	}
	reply_header(reply, "Lbrd-Misfit-Percent", "%.3f", fit_misfit_percent(&query->job.fit));
	reply_header(reply, "Lbrd-Density", "%.1f", query->job.readiness.density);
	reply_header(reply, "Lbrd-Unseen-Percent", "%.3f", query->job.readiness.unseen_percent);
	add_summary(reply, &query->job.summary);
}
