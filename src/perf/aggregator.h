/* aggregator.h - follows the events of a recording in time order, and counts its samples.
 *
 * An address means something only with the mappings that its process had at that moment, so mmap,
 * fork and exec events update those as they arrive. A plain sample is counted at once. A branch
 * stack goes to the stack counter with a snapshot of the mappings, and its bytes must last as
 * stack_counter.h says.
 *
 * Threads: one caller.
 */
#pragma once

#include "base/hash.h"
#include "perf/cgroups.h"
#include "perf/moved_text.h"
#include "perf/outcomes.h"
#include "perf/stack_counter.h"

enum {
	AGGREGATOR_MAX_EVENTS = 4096,
};

struct sampled_event {
	char name[TRACE_EVENT_SIZE];   /* with a colon at its end, as perf script prints it */
	uint64_t period, frequency_hz; /* what perf asked for: one of them, or neither if unknown */
	uint64_t register_mask;	       /* of the registers that its samples bring, or 0 */
	bool has_stacks;
};

/* The samples of one event that struck in one object, with a stack or without. */
struct period_total {
	UT_hash_handle hh;
	uint64_t key; /* the object's number times AGGREGATOR_MAX_EVENTS, plus the event's */
	uint64_t samples, periods;
};

struct sample {
	const void *stack; /* as the counter takes it; without one, the registers or NULL */
	uint64_t position; /* a byte offset in perf.data, a line number in text */
	uint64_t ip, data_address;
	uint64_t period; /* 0 if it does not say */
	uint64_t cgroup; /* its id, or 0 */
	uint32_t stack_bytes;
	uint32_t task; /* a process or a thread */
	uint16_t event;
	bool has_stack, is_filtered, is_guest;
};

enum cpu_kind {
	CPU_UNKNOWN,
	CPU_SKYLAKE,
	CPU_OTHER,
};

struct aggregator {
	struct stack_counter counter; /* first, since it is aligned to a cache line */
	const struct recording_options *options;
	struct recording_report *report;
	struct byte_stream *stream;
	struct objects objects;
	struct tasks tasks;
	struct cgroups cgroups;
	VEC(struct sampled_event) events;
	enum cpu_kind cpu;
	enum host host;
	struct kernel_mapping kernel;
	struct moved_text moved;
	struct count_table samples;  /* (event, location, 0) */
	struct count_table accesses; /* (event, location, distance from there to the data) */
	struct outcome_counter outcomes;
	struct period_total *periods;
};

void aggregator_init(struct aggregator *aggregator, struct byte_stream *stream,
		     const struct recording_options *options, struct recording_report *report);
void aggregator_free(struct aggregator *aggregator);

/* Adds an event, whose number is the count before. */
int aggregator_add_event(struct aggregator *aggregator, const struct sampled_event *event,
			 struct diag *diag);
struct sampled_event sampled_event_named(const char *name, size_t length);
bool sampled_event_is_memory(const struct sampled_event *event);

/* Takes perf's "vendor,family,model,stepping". */
void aggregator_set_cpu(struct aggregator *aggregator, const char *cpuid);

/* Takes the name of the machine that was recorded. */
void aggregator_set_host(struct aggregator *aggregator, const char *name);

/* Takes executable mappings only, and the kernel's under the PID -1. */
int aggregator_mmap(struct aggregator *aggregator, const struct mmap_event *event,
		    struct diag *diag);

/* @is_real is false for the forks that perf makes up for tasks that were running already. */
int aggregator_fork(struct aggregator *aggregator, uint32_t pid, uint32_t tid, uint32_t parent,
		    bool is_real, struct diag *diag);
int aggregator_comm(struct aggregator *aggregator, uint32_t pid, uint32_t tid, bool is_exec,
		    const char *command, size_t length, struct diag *diag);
int aggregator_sample(struct aggregator *aggregator, const struct sample *sample,
		      struct diag *diag);

/* stack_counter_start(), and a report of progress. */
int aggregator_count(struct aggregator *aggregator, struct diag *diag);

/* Call with the description of a cut in @diag. Returns 0 if the options allow for one. */
int aggregator_cut(struct aggregator *aggregator, struct diag *diag);
