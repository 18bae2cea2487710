/* set.h - traces grouped by what must never be mixed: binary, kind, event and rate.
 *
 * One recording or text may hold traces of several binaries and events. A set keeps one list for
 * each, and finds it by linear search, since there are few.
 */
#pragma once

#include "base/id.h"
#include "trace/trace.h"

enum {
	TRACE_EVENT_SIZE = 128
};

/* Padded with NULs, so that it can be hashed and compared as bytes. */
struct trace_key {
	struct id binary;	      /* empty for records that name no binary */
	uint8_t kind;		      /* enum trace_kind */
	uint8_t rate;		      /* see trace_group_classify(); 0 if it is not known */
	char event[TRACE_EVENT_SIZE]; /* empty unless the kind is TRACE_SAMPLES */
};

/* The CPU time that traces stand for, by which those of different kinds and rates can be weighed.
 * Not all come with one: `counts` of their counts stand for `ns`, and the time of the others is not
 * known. */
struct cpu_time {
	uint64_t ns, counts;
};

static inline void cpu_time_add(struct cpu_time *sum, const struct cpu_time *part)
{
	sum->ns = count_add(sum->ns, part->ns);
	sum->counts = count_add(sum->counts, part->counts);
}

/* The time that is assumed for each count where every taken branch was counted. SQLite, Lua and
 * Python take a branch every 1 to 3 ns. No sampling comes near that rate. */
#define TAKEN_BRANCH_NS 2

/* Whether some of the time of @count counts was not measured. */
static inline bool cpu_time_is_estimated(const struct cpu_time *cpu, uint64_t count)
{
	return cpu->counts < count || cpu->ns == count_multiply(cpu->counts, TAKEN_BRANCH_NS);
}

/* How many of @count counts have no known time. */
static inline uint64_t cpu_time_untimed(const struct cpu_time *cpu, uint64_t count)
{
	return count - MIN(cpu->counts, count);
}

struct trace_group {
	struct trace_key key;
	struct trace_list traces;
	struct cpu_time cpu;
};

/* A vec of groups with distinct keys. Threads: one at a time, or any number that only read. */
VEC_STRUCT(trace_set, struct trace_group *);

/* The group with this key, added empty if there is none; NULL when out of memory. */
struct trace_group *trace_set_group(struct trace_set *set, const struct trace_key *key);

/* Sets the rate in the group's key to the class of its CPU time for each count. Counts that were
 * taken at different rates can be weighed only as long as they are not summed. Classes are stored,
 * so this never changes. */
void trace_group_classify(struct trace_group *group);

/* Makes the list of every group normal. */
int trace_set_normalize(struct trace_set *set);

/* The traces in all of its lists. */
size_t trace_set_size(const struct trace_set *set);

/* Normalizes a large set that has doubled since that left *size traces, so that a set which is
 * appended to takes memory by its distinct keys. *size starts at 0. */
int trace_set_compact(struct trace_set *set, size_t *size);

/* Moves the traces of @part into @sum, each group by its rate; the lists of both are normal. Frees
 * @part even on -ENOMEM, when @sum may have taken some of it. */
int trace_set_absorb(struct trace_set *sum, struct trace_set *part);

void trace_set_free(struct trace_set *set);
