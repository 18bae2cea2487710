/* summary.h - what an export used and what it left out, each with its share.
 *
 * The text names only the heaviest of each and sums up the rest, so it is short however many builds
 * there are, and never has to be cut. The JSON lists everything.
 */
#pragma once

#include "base/json.h"
#include "export/source.h"

/* The traces of one binary, kind and event. */
struct summary_entry {
	struct trace_key key;
	char *name;
	char *remark; /* why it was left out, or a note on one that was used; or NULL */
	bool is_used;
	int error; /* of one that was lost to a fault; else 0 */
	uint64_t count;
	struct batch_span span;
	double cpu_s;
	bool is_estimated; /* some of that time is */
	int64_t time;	   /* by which it fades */
	double weight;
	double misfit_percent, match_percent; /* negative if not measured */
};

VEC_STRUCT(summary_entries, struct summary_entry);

/* Adds to the last of the entries from @first on that has the same key and fate, or else appends a
 * copy of @entry with copies of its texts. 0 or -ENOMEM. */
int summary_add(struct summary_entries *entries, size_t first, const struct summary_entry *entry);

/* Puts the heaviest first. The functions below expect that. */
void summary_sort(struct summary_entries *entries);

/* The weight of the used ones; without @is_used, of all. */
double summary_weight(const struct summary_entries *entries, bool is_used);

/* Whether some were lost for want of an ELF file. */
bool summary_lacks_file(const struct summary_entries *entries);

/* Whole lines, for people. */
void summary_describe(const struct summary_entries *entries, struct writer *out);

/* An array of the used ones or of the others; NULL when out of memory. */
json_t *summary_json(const struct summary_entries *entries, bool is_used);

void summary_free(struct summary_entries *entries);
