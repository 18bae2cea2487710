/* record_layout.h - finds the fields in the records of perf.data.
 *
 * A record does not say which fields it has: the sample_type of its event does. The offsets are
 * worked out once for each event, and a record is tied to its event by the id that it carries.
 */
#pragma once

#include <linux/perf_event.h>

#include "perf/reorder.h"

/* Offsets are from the start of a record, and 0 for a field that is absent. */
struct record_layout {
	struct perf_event_attr attr;
	uint16_t ip_at, pid_at, time_at, address_at, id_at, period_at;
	uint16_t fixed_bytes;	  /* where the fields of variable size begin */
	uint16_t time_from_end;	  /* in records that are not samples; 0 if they have no time */
	uint16_t cgroup_from_end; /* in samples; 0 if they have no cgroup that can be found so */
};

/* The layout at index N is that of the aggregator's event N. A zeroed one is empty. */
struct record_layouts {
	VEC(struct record_layout) all;
	struct event_id *by_id;
	uint16_t public_bytes; /* if samples hold registers, how many bytes surely precede them */
};

/* Adds an event, from a perf_event_attr of any version and the ids that its records carry. */
int record_layouts_add(struct record_layouts *layouts, struct aggregator *aggregator,
		       const uint8_t *attr, size_t attr_bytes, const uint8_t *ids, size_t id_count,
		       struct diag *diag);
void record_layouts_free(struct record_layouts *layouts);

/* The number of the event with this id, or -ENOENT. */
int record_layouts_event(const struct record_layouts *layouts, uint64_t id);

/* -EINVAL if the sample does not fit its layout, -ENOENT if it is of no known event. Leaves the
 * time at 0 if other records have none to compare it with. */
int record_layouts_read_sample(const struct record_layouts *layouts, const uint8_t *record,
			       size_t bytes, struct queued_record *out);

/* The time of a record that is no sample, or 0. */
uint64_t record_layouts_read_time(const struct record_layouts *layouts, const uint8_t *record,
				  size_t bytes);
