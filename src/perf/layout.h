/* layout.h - where the fields lie in the records of each event of perf.data. */
#pragma once

#include <linux/perf_event.h>

#include "perf/order.h"

/* Offsets are from the start of a record, and 0 for a field that is absent. */
struct layout {
	struct perf_event_attr attr;
	uint16_t ip_at, pid_at, time_at, address_at, id_at;
	uint16_t fixed_bytes;	/* where the fields of variable size begin */
	uint16_t time_from_end; /* in records that are not samples; 0 if they have no time */
};

/* The layout at index N is that of the replay's event N. A zeroed one is empty. */
struct layouts {
	VEC(struct layout) all;
	struct event_id *by_id;
};

/* Adds an event, from a perf_event_attr of any version and the ids that its records carry. */
int layouts_add(struct layouts *layouts, struct replay *replay, const uint8_t *attr,
		size_t attr_bytes, const uint8_t *ids, size_t id_count, struct diag *diag);
void layouts_free(struct layouts *layouts);

/* The number of the event with this id, or -ENOENT. */
int layouts_event(const struct layouts *layouts, uint64_t id);

/* -EINVAL if the sample does not fit its layout, -ENOENT if it is of no known event. Leaves the
 * time at 0 if other records have none to compare it with. */
int layouts_read_sample(const struct layouts *layouts, const uint8_t *record, size_t bytes,
			struct queued *out);

/* The time of a record that is no sample, or 0. */
uint64_t layouts_read_time(const struct layouts *layouts, const uint8_t *record, size_t bytes);
