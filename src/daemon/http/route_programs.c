/* The programs of the fleet, and the log of what arrived, as JSON. */
#include "daemon/http/routes.h"
#include "daemon/query/overview.h"

enum {
	MAX_ARRIVALS = 1000
};

/* Without a subject, all programs, which are written one by one to save memory. */
static int send_programs(struct exchange *exchange, const struct fleet *fleet, struct diag *diag)
{
	const struct program *program;
	struct writer *out = NULL;

	if (exchange->subject) {
		int ret = fleet_find_program(fleet, exchange->subject, &program, diag);

		return ret < 0 ? ret
			       : reply_json(&exchange->reply, program_json(fleet, program), diag);
	}
	vec_foreach (each, &fleet->programs)
		if (reply_json_element(&exchange->reply, program_json(fleet, *each), &out) < 0)
			return diag_nomem(diag);
	return reply_json_end(&exchange->reply, out, diag);
}

int route_programs(struct exchange *exchange, struct diag *diag)
{
	struct overview_hold hold = { 0 };
	struct query query = exchange_query(exchange, NULL);
	int ret = overview_acquire(&query.requester, &query.options.selection, &hold, diag);

	if (ret < 0)
		return ret;
	ret = send_programs(exchange, hold.fleet, diag);
	overview_release(&hold);
	return ret;
}

int route_arrivals(struct exchange *exchange, struct diag *diag)
{
	struct arrivals arrivals = { 0 };
	int ret = arrivals_read(&arrivals, exchange->daemon, &exchange->options.selection,
				MAX_ARRIVALS, diag);

	if (ret < 0)
		goto out;
	ret = reply_json(&exchange->reply,
			 json_pack("{so so}", "refused",
				   arrivals_json(arrivals.hold.fleet, &arrivals.refused),
				   "accepted",
				   arrivals_json(arrivals.hold.fleet, &arrivals.accepted)),
			 diag);
out:
	arrivals_free(&arrivals);
	return ret;
}
