/* viewing.h - from a request to the options and the sources of a view or a page. */
#pragma once

#include "daemon/query/recent.h"
#include "views/view.h"

/* Must stay where it is from viewing_gather() on. */
struct viewing {
	struct view_options options;
	struct source_query query;
	struct sources sources;
	struct prepared prepared;
};

/* Sets up @viewing from the exchange's subject and parameters, for a view that @needs one of the
 * formats of views/view.h. -EINVAL for a bad value. */
int viewing_parse(struct viewing *viewing, const struct exchange *exchange,
		  const struct format *needs, struct diag *diag);

/* Fails as sources_gather() does. */
int viewing_gather(struct viewing *viewing, struct exchange *exchange, struct diag *diag);

/* After that, for a view that needs the whole profile: sets `prepared`, or fails as an export. */
int viewing_prepare(struct viewing *viewing, struct diag *diag);

/* Accepts one that is zeroed or half built. */
void viewing_close(struct viewing *viewing);
