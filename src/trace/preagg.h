/* preagg.h - reads and writes files of pre-aggregated text, perf2bolt's --pa format. */
#pragma once

#include "base/writer.h"
#include "trace/set.h"

struct preagg_source {
	int fd;
	/* What the caller has read from @fd already. */
	const void *head;
	size_t head_length;
	/*
	 * The binary that the text is about. Every group then has this id, and records that lie
	 * wholly in other binaries are left out. If it is NULL, each binary that is named gets its
	 * own groups, and records that name none go to groups with an empty id.
	 */
	const struct id *binary;
};

struct preagg_totals {
	uint64_t records; /* those that were kept */
	uint64_t foreign; /* those that were left out */
};

/*
 * Reads to the end of the file, on all cores, in memory that follows the distinct traces. Adds
 * to @set, whose lists are normal before and after, and to @totals, which may be NULL. A bad
 * line is -EINVAL or -ERANGE, is named by its number, and changes nothing.
 */
int preagg_read(const struct preagg_source *source, struct trace_set *set,
		struct preagg_totals *totals, struct diag *diag);

enum preagg_dialect {
	/* What perf2bolt-22 reads. A run's mispredicts go on a B record with count 0, and memory
	 * samples and outcomes are left out. */
	PREAGG_PERF2BOLT,
	/* What lbrd reads: one record for each trace. */
	PREAGG_LBRD,
};

/* Writes traces of the key's kind, after an E record if it has an event, and names no binary. */
void preagg_write(const struct trace_key *key, const struct trace *traces, size_t count,
		  enum preagg_dialect dialect, struct writer *out);

/* The same for a batch of the ingest protocol, as SEGMENT requests. The keys must rise. */
void preagg_write_segments(const struct trace_key *key, const struct trace *traces, size_t count,
			   struct writer *out);
