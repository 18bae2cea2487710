/* top.h - the functions of a profile, ranked by bytes executed, calls, mispredictions or samples.
 *
 * The figures are summed from the edges that an export would write, so the two agree. A function
 * includes its cold parts. Where there are only plain samples, those rank it, and only its calls
 * are inferred. A branch to a function's start is a call, unless it closes a loop there.
 */
#pragma once

#include "views/titles.h"
#include "views/view.h"

struct top_row {
	const struct binary *binary;
	const struct function *function;
	uint64_t values[MEASURE_COUNT];
	uint64_t rank_value; /* the one of those that it is ranked by */
};

struct top {
	VEC(struct top_row) rows; /* highest first; none has 0 */
	enum measure measure;
	bool is_sampled;	 /* it has samples in the place of bytes and mispredictions */
	bool lacks_runs;	 /* so it is ranked by calls, although bytes were asked for */
	double inferred_percent; /* of the weight behind its calls, and its bytes if it has any */
	double totals[MEASURE_COUNT];
	bool is_scaled;	  /* its counts are, to weigh recordings of different rates */
	bool is_searched; /* so it may lack rows */
};

/* Fills in the zeroed @top from a job of view_of_functions. Call top_free() whatever the result.
 * -EINVAL if plain samples are to be ranked by what only branches tell. */
int top_make(struct top *top, const struct export_job *job, enum measure measure,
	     struct diag *diag);
void top_free(struct top *top);

/* Drops the rows whose function does not hold @text; see title_holds(). Totals stay. */
void top_search(struct top *top, const char *text);

/* The titles of the first @count rows. 0 or -ENOMEM. */
int top_titles(const struct top *top, size_t count, size_t columns, struct titles *titles);

/* Whether its kind of profile tells @measure. */
static inline bool top_has(const struct top *top, enum measure measure)
{
	if (measure == MEASURE_CALLS && top->inferred_percent > 0)
		return true;
	return (measure == MEASURE_SAMPLES) == top->is_sampled;
}

/* The size of the function's code, in all of its parts. */
uint64_t top_row_size(const struct top_row *row);

/* "bytes executed", "calls", ... */
const char *top_unit(const struct top *top);

/* As text or JSON. */
int top_write(const struct top *top, const struct options *options, struct writer *out,
	      struct diag *diag);
