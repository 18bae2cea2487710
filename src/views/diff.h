/* diff.h - what changed from one profile to another, and whether chance could have done that.
 *
 * Shares are compared, not counts, since two profiles seldom cover the same amount of work. Across
 * builds, functions are paired by their names, less the suffixes that change from build to build.
 * Beside the shares stand the figures that a layout decides: taken branches and hot pages.
 *
 * Each function has a margin of noise (noise.h). The risk of a false alarm is divided among the
 * functions by their shares, so it does not grow with their number.
 *
 * Call diff_make(), then diff_add_repeat() for any repeats, then diff_judge().
 */
#pragma once

#include "views/figure.h"
#include "views/heatmap.h"
#include "views/noise.h"
#include "views/taken.h"
#include "views/top.h"

/* The sums of what traces add to a figure, and of the squares of that. */
struct tally {
	double sum, squares;
};

/* Each pair is before and after. */
struct diff_row {
	const char *key; /* what a function keeps from build to build */
	const struct binary *binary;
	const struct function *function; /* the second side's, if it ran there */
	double percent[2];
	struct tally tallies[2];
	struct scatter scatters[2];

	double noise; /* in percentage points */
	bool has_changed;
};

struct diff_side {
	const struct export_job *job;
	struct top top;
	struct weights weights;
	/* The layout and the noise are those of its heaviest file, and the noise of one kind. */
	const struct export_source *source;
	enum trace_kind kind;
	uint32_t *rows; /* for each function of that file, 1 + its row; 0 until it is looked up */

	double observations; /* how many independent ones the profile is worth */
	struct tally tally;
	struct repeats repeats;

	struct taken_rate taken;
	struct repeats run_repeats; /* with runs as their totals */
	struct scatter run_bytes;
};

struct diff {
	struct diff_side sides[2];
	struct heatmap maps[2];
	bool has_maps;
	bool is_one_build;
	enum measure measure;
	VEC(struct diff_row)
	rows;			/* once judged: those that changed, then the rest; largest first */
	double overlap_percent; /* the share that the two have in common */
	struct arena keys;

	const char *doubt; /* why change cannot be told from noise; or NULL */
	size_t changed_count;
	bool has_taken;
	double taken_noise_percent;
	bool has_taken_changed;
};

/* Fills in the zeroed @diff, which borrows from the jobs. Call diff_free() whatever the result.
 * -EINVAL unless both are of branches or both of plain samples. */
int diff_make(struct diff *diff, const struct export_job *before, const struct export_job *after,
	      enum measure measure, struct diag *diag);
void diff_free(struct diff *diff);

/* Takes a part of the traces of side @index that was recorded apart. 0 or -ENOMEM. */
int diff_add_repeat(struct diff *diff, size_t index, const struct trace_set *traces);

/* Decides what has changed. A share must also move by @min_change percentage points. */
void diff_judge(struct diff *diff, double min_change);

/* Drops the rows whose function does not hold @text; see title_holds(). The verdict stays. */
void diff_search(struct diff *diff, const char *text);

static inline bool diff_is_different(const struct diff *diff)
{
	return diff->changed_count || diff->has_taken_changed;
}

static inline double diff_change(const struct diff_row *row)
{
	return row->percent[1] - row->percent[0];
}

/* diff_output.c: what the terminal and the page both show. */

/* The cells of one row. */
struct diff_cells {
	struct figure change, noise, shares[2];
};

enum {
	DIFF_MAX_FIGURES = 8
};

/* The figures that a layout decides. */
struct diff_figures {
	struct diff_figure {
		char name[64];
		struct diff_cells cells;
		bool has_changed; /* by more than its noise; only taken branches are judged */
	} items[DIFF_MAX_FIGURES];
	size_t count;
};

struct diff_figures diff_figures(const struct diff *diff);

struct diff_cells diff_cells(const struct diff *diff, const struct diff_row *row);

/* The titles of the first @count rows. 0 or -ENOMEM. */
int diff_titles(const struct diff *diff, size_t count, size_t columns, struct titles *titles);

/* Whole sentences. */
struct diff_verdict {
	const char *word; /* "Different", "No difference" or "Not judged" */
	char finding[256], basis[256];
};

struct diff_verdict diff_verdict(const struct diff *diff);

/* "Before: app" and "After: app.bolt", for the heat maps. */
struct diff_headings {
	char texts[2][320];
};

struct diff_headings diff_headings(const struct diff *diff);

/* As text or JSON. */
int diff_write(const struct diff *diff, const struct options *options, struct writer *out,
	       struct diag *diag);
