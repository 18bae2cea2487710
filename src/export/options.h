/* options.h - everything that a user may ask of an export or a view, declared once.
 *
 * The same option reaches lbrd in two spellings: --max-misfit=10 on lbrctl's command line, and
 * max-misfit=10 in a URL. One row of the table in options.c describes it for both. lbrctl reads
 * its command line and prints its help from the rows, and then writes the parsed values into a
 * URL, which the daemon reads by the same rows. The export cache's key is written from the parsed
 * values too, so two requests share a result exactly when they mean the same.
 *
 * To add an option, add a field below and a row to the table.
 */
#pragma once

#include "trace/labels.h"

/* Which of the stored traces are meant. */
struct selection {
	struct labels labels; /* a selector */
	int64_t since, until; /* 0 where there is no bound */
};

enum {
	SHARES_MAX = 16
};

/* The parts of the result that groups of hosts are to have. Traces belong to the first that fits.
 */
struct shares {
	struct share {
		struct label label;
		double percent;
	} items[SHARES_MAX];
	size_t count;
};

/* What they leave for all other traces. */
double shares_rest_percent(const struct shares *shares);

/* 1 + the index of the first share that the stored label set @labels belongs to; 0 if none. */
size_t shares_group_of(const struct shares *shares, const char *labels);

/* The options that decide how traces become a profile. */
struct export_options {
	const struct format *format; /* see formats_choose() and views/view.h */
	double max_misfit_percent;
	double min_density;
	double min_match_percent;
	double max_unseen_percent; /* 0 leaves it to `min_density` */
	uint64_t half_life_s;	   /* 0 if builds do not fade */
	struct shares shares;
	bool impute;
	bool no_infer;
	bool branches;	   /* use only branches */
	bool samples;	   /* use only plain samples */
	const char *event; /* use only this event's plain samples; or NULL */
};

enum view_format {
	VIEW_TEXT,
	VIEW_JSON,
	/* Only the heat map has these. */
	VIEW_SVG,
	VIEW_CSV,
	VIEW_SECTIONS_CSV,
	VIEW_FORMAT_COUNT
};

enum measure {
	MEASURE_BYTES, /* executed */
	MEASURE_CALLS,
	MEASURE_MISPREDICTS,
	MEASURE_SAMPLES, /* plain samples have this one alone, and it stands in for bytes */
	MEASURE_COUNT
};

extern const char *const measure_names[MEASURE_COUNT];

enum color_mode {
	COLOR_ALWAYS,
	COLOR_NEVER,
	COLOR_AUTO
};

/* All texts are borrowed from the command line or the request. */
struct options {
	/* Binaries as the user named them; each may be NULL. */
	const char *binary, *onto, *base_binary;
	const char *program; /* or NULL */
	struct selection selection;
	struct selection base; /* what diff compares with */

	const char *format_name;
	bool with_summary; /* the reply begins with the summary as JSON */
	struct export_options export;

	enum view_format format;
	enum measure sort;
	uint64_t limit;	      /* of the rows in a list */
	uint64_t block_bytes; /* of a heat map's bucket; 0 leaves the choice to it */
	uint64_t width;	      /* the terminal's, to which names are cut; or 0 */
	enum color_mode color_mode;
	bool color; /* follows from the mode */
	const char *function;
	const char *search; /* a part of the names of the functions to list; or NULL */
	double min_change;  /* in percentage points, below which diff calls nothing a change */
	bool with_heatmaps;

	uint64_t given; /* a bit for each row that options_set() has been called for */
};

/* A command or a route takes the rows that share one of these bits with it. */
enum option_takers {
	TAKES_SELECTORS = 1 << 0,
	TAKES_EXPORT = 1 << 1,
	TAKES_CONVERT = 1 << 2,
	TAKES_TOP = 1 << 3,
	TAKES_DIFF = 1 << 4,
	TAKES_ANNOTATE = 1 << 5,
	TAKES_HEATMAP = 1 << 6,
	TAKES_BINARY_PAGE = 1 << 7, /* and the report, which is made of such pages */
	TAKES_CODE_PAGE = 1 << 8,
	TAKES_DIFF_PAGE = 1 << 9,
	/* lbrctl numbers the options that only it has from here on. */
	TAKES_LOCAL = 1 << 16,
};

#define TAKES_ANY_VIEW (TAKES_TOP | TAKES_DIFF | TAKES_ANNOTATE | TAKES_HEATMAP)

struct option_row {
	const char *name;     /* in a URL; lbrctl spells each dot as a dash */
	const char *argument; /* what help calls its value; NULL for a switch */
	const char *fallback; /* the default; or NULL, which leaves the field zero */
	unsigned takers;      /* a mask of enum option_takers */
	char letter;	      /* its short form; or 0 */
	const struct option_type *type;
	size_t offset, size; /* of its field in struct options */
	const char *help;    /* NULL if it is no option of lbrctl, which sets it by itself */
};

/* Ends with a row that has no name. */
extern const struct option_row option_table[];

struct options options_default(void);

/* The row that a URL's parameter belongs to, among those that @takes selects; or NULL. */
const struct option_row *options_find(unsigned takes, const char *parameter);

bool options_has(const struct options *options, const struct option_row *row);

/* Sets an option as a command line does. @value is NULL for a switch. -EINVAL for a bad value. */
int options_set(struct options *options, const struct option_row *row, const char *value,
		struct diag *diag);

/* Sets an option from a parameter of a URL. An empty value, which a form sends for a blank field,
 * leaves the default. -EINVAL if the parameter is unknown or repeated, or has a bad value. */
int options_set_parameter(struct options *options, unsigned takes, const char *parameter,
			  const char *value, struct diag *diag);

/* Call this after the last option is set. -EINVAL if they contradict each other. */
int options_finish(struct options *options, struct diag *diag);

/* Selects the base of a diff like the other side, but for what was said of it. With nothing said,
 * it is all that came before the other. -ENODATA if that has no start; -EINVAL for too many labels.
 */
int options_complete_base(struct options *options, struct diag *diag);

/* Appends a parameter to @url for each row of @takes whose value is not the default. */
void options_write(const struct options *options, unsigned takes, struct writer *url);

static inline bool selection_is_everything(const struct selection *selection)
{
	return !*selection->labels.text && !selection->since && !selection->until;
}
