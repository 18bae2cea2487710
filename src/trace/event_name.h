/* event_name.h - what an event measures, told by its name.
 *
 * perf spells one event in many ways: with a PMU or a type of core, with terms and with modifiers,
 * as in "cpu_atom/cycles,period=9/u". All of these functions look through that. They know events by
 * their whole names, since many that count something else have "cycles" in theirs.
 */
#pragma once

#include "base/util.h"

/* Whether the event is a timer, whose periods are nanoseconds. */
bool event_name_is_clock(const char *event);

/* Whether it counts all the cycles in which a core runs. */
bool event_name_is_cycles(const char *event);

/* Whether it counts all the instructions that a core completes. */
bool event_name_is_instructions(const char *event);

/* The length of the prefix that names the type of core which the event is confined to, as on a
 * hybrid CPU; 0 if it has none. */
size_t event_name_core_length(const char *event);

static inline bool event_name_is_time(const char *event)
{
	return event_name_is_clock(event) || event_name_is_cycles(event);
}
