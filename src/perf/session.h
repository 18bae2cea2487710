/* session.h - takes the events of one recording in the order in which they happened.
 *
 * Branch stacks wait in a batch, each with a snapshot of its process's mappings, and are then
 * counted on several cores. Until session_count() their bytes must stay where they are.
 *
 * Threads: one caller.
 */
#pragma once

#include "perf/stacks.h"

enum {
	SESSION_MAX_WORKERS = 8, /* each has a tally of its own */
	SESSION_MAX_EVENTS = 4096,
	SESSION_MAX_BATCH = 1 << 16, /* so many stacks are counted without being asked */
};

struct event {
	char name[TRACE_EVENT_SIZE]; /* with a colon at its end, as perf script prints it */
	bool has_stacks;
};

struct sample {
	const void *stack; /* struct branch, or what the session's parse_stack() takes */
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

struct session {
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
	struct worker workers[SESSION_MAX_WORKERS];
	struct tally samples;  /* (event, place, 0) */
	struct tally accesses; /* (event, place, data address as a distance from the instruction) */
};

void session_init(struct session *session, struct source *source,
		  const struct recording_options *options, struct recording_report *report);
void session_free(struct session *session);

/* Adds an event, whose number is the count before. */
int session_add_event(struct session *session, const struct event *event, struct diag *diag);
struct event event_named(const char *name, size_t length);
bool event_is_memory(const struct event *event);

/* Takes perf's "vendor,family,model,stepping". */
void session_set_cpu(struct session *session, const char *cpuid);

/* Takes executable mappings only. */
int session_mmap(struct session *session, const struct mmap_event *event, struct diag *diag);

/* @is_real is false for the forks that perf makes up for tasks that were running already. */
int session_fork(struct session *session, uint32_t pid, uint32_t tid, uint32_t parent, bool is_real,
		 struct diag *diag);
int session_comm(struct session *session, uint32_t pid, uint32_t tid, bool is_exec,
		 struct diag *diag);
int session_sample(struct session *session, const struct sample *sample, struct diag *diag);

/* Counts the stacks that wait, and reports progress. */
int session_count(struct session *session, struct diag *diag);

/* Call with the description of a cut in @diag. Returns 0 if the options allow for one. */
int session_cut(struct session *session, struct diag *diag);
