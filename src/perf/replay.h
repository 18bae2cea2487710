/* replay.h - takes the events of one recording in the order in which they happened.
 *
 * Plain samples are counted at once. Branch stacks go to a counter, each with a snapshot of its
 * process's mappings, and their bytes must last as counter.h says.
 *
 * Threads: one caller.
 */
#pragma once

#include "perf/counter.h"

enum {
	REPLAY_MAX_EVENTS = 4096,
};

struct event {
	char name[TRACE_EVENT_SIZE]; /* with a colon at its end, as perf script prints it */
	bool has_stacks;
};

struct sample {
	const void *stack; /* as the counter takes it */
	uint64_t position; /* a byte offset in perf.data, a line number in text */
	uint64_t ip, data_address;
	uint32_t stack_bytes;
	uint32_t task; /* a process or a thread */
	uint16_t event;
	bool has_stack, is_filtered, is_guest;
};

struct mmap_event {
	uint32_t pid, tid;
	uint64_t start, size, offset;
	struct file_identity identity;
	const char *path;
};

enum cpu_kind {
	CPU_UNKNOWN,
	CPU_SKYLAKE,
	CPU_OTHER,
};

struct replay {
	const struct recording_options *options;
	struct recording_report *report;
	struct source *source;
	struct objects objects;
	struct tasks tasks;
	VEC(struct event) events;
	enum cpu_kind cpu;
	struct counter counter;
	struct hits samples;  /* (event, place, 0) */
	struct hits accesses; /* (event, place, data address as a distance from the instruction) */
};

void replay_init(struct replay *replay, struct source *source,
		 const struct recording_options *options, struct recording_report *report);
void replay_free(struct replay *replay);

/* Adds an event, whose number is the count before. */
int replay_add_event(struct replay *replay, const struct event *event, struct diag *diag);
struct event event_named(const char *name, size_t length);
bool event_is_memory(const struct event *event);

/* Takes perf's "vendor,family,model,stepping". */
void replay_set_cpu(struct replay *replay, const char *cpuid);

/* Takes executable mappings only. */
int replay_mmap(struct replay *replay, const struct mmap_event *event, struct diag *diag);

/* @is_real is false for the forks that perf makes up for tasks that were running already. */
int replay_fork(struct replay *replay, uint32_t pid, uint32_t tid, uint32_t parent, bool is_real,
		struct diag *diag);
int replay_comm(struct replay *replay, uint32_t pid, uint32_t tid, bool is_exec, struct diag *diag);
int replay_sample(struct replay *replay, const struct sample *sample, struct diag *diag);

/* counter_start(), and a report of progress. */
int replay_count(struct replay *replay, struct diag *diag);

/* Call with the description of a cut in @diag. Returns 0 if the options allow for one. */
int replay_cut(struct replay *replay, struct diag *diag);
