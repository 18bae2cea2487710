/* replay.h - takes the events of one recording in the order in which they happened.
 *
 * Branch stacks wait in a batch, each with a snapshot of its process's mappings, and are then
 * counted on several cores. Until replay_count() their bytes must stay where they are.
 *
 * Threads: one caller.
 */
#pragma once

#include "perf/stacks.h"

enum {
	REPLAY_MAX_WORKERS = 8, /* each has a table of its own */
	REPLAY_MAX_EVENTS = 4096,
	REPLAY_MAX_BATCH = 1 << 16, /* so many stacks are counted without being asked */
};

struct event {
	char name[TRACE_EVENT_SIZE]; /* with a colon at its end, as perf script prints it */
	bool has_stacks;
};

struct sample {
	const void *stack; /* struct branch, or what the replay's parse_stack() takes */
	uint64_t position; /* for parse_stack() */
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

struct waiting_stack {
	const void *data;
	struct space *space;
	uint64_t position;
	uint32_t bytes;
	bool is_filtered;
	uint8_t fate; /* FATE_KEPT unless it is only to be counted as lost */
};

/* Aligned, so that two workers never write to one cache line. */
struct worker {
	_Alignas(64) struct stack_counts counts;
	struct branch *parsed;
	uint64_t malformed; /* the first position that parse_stack() refused, or 0 */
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
	/* If set, makes up to STACK_MAX_DEPTH branches of a stack's bytes, on any thread. Returns
	 * their number, or -EINVAL; positions are then line numbers. */
	int (*parse_stack)(const char *text, size_t length, struct branch *branches);
	VEC(struct waiting_stack) batch;
	struct worker workers[REPLAY_MAX_WORKERS];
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

/* Counts the stacks that wait, and reports progress. */
int replay_count(struct replay *replay, struct diag *diag);

/* Call with the description of a cut in @diag. Returns 0 if the options allow for one. */
int replay_cut(struct replay *replay, struct diag *diag);
