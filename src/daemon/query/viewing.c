#include "daemon/query/viewing.h"

int viewing_parse(struct viewing *viewing, const struct exchange *exchange,
		  const struct format *needs, struct diag *diag)
{
	*viewing = (struct viewing){ .options = view_options_default(needs) };
	/* The route has checked the names, so those that a view does not know are selectors. */
	vec_foreach (parameter, &exchange->request.parameters)
		if (view_options_set(&viewing->options, parameter->name, parameter->value, diag) ==
		    -EINVAL)
			return -EINVAL;
	viewing->query.binary = exchange->subject;
	viewing->query.options = viewing->options.export;
	return selection_parse(&exchange->request, &viewing->query.selection, diag);
}

int viewing_gather(struct viewing *viewing, struct exchange *exchange, struct diag *diag)
{
	return sources_gather(&viewing->sources, exchange, &viewing->query, diag);
}

int viewing_prepare(struct viewing *viewing, struct diag *diag)
{
	return recent_prepare(viewing->sources.exchange->daemon->recent, &viewing->sources,
			      &viewing->prepared, diag);
}

void viewing_close(struct viewing *viewing)
{
	if (!viewing->sources.exchange)
		return;
	recent_release(viewing->sources.exchange->daemon->recent, &viewing->prepared);
	sources_free(&viewing->sources);
}
