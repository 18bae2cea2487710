/* events.h - the log of arrivals and refusals.
 *
 * Event loops note requests, and must not wait for the database. Most refusals also happen just
 * when that takes no writes. So events are summed in memory, by the minute, and written when they
 * can be. Refusals have limits of their own, in memory and in the table, so that arrivals never
 * displace them.
 */
#pragma once

#include "store/internal.h"

/* Writes what was noted, once a second. What cannot be written waits for the next time. */
void events_write_if_due(struct store *store);

/* Tries once more, and frees the rest. */
void events_close(struct store *store);
