#include "export/options.h"

#include <float.h>

#include "base/quantity.h"
#include "base/url.h"
#include "base/when.h"

/* The least number that is taken for Unix seconds. It has nine digits, and a date has eight. */
#define MIN_UNIX_SECONDS 100000000

/* How one kind of value is read, and how it is written so that reading gives it back. */
struct option_type {
	int (*parse)(const struct option_row *row, const char *value, void *field,
		     struct diag *diag);
	void (*write)(const struct option_row *row, const void *field, struct writer *url);
	const char *const *choices; /* the names of an enum's values */
	double max;		    /* the largest number, or the last choice */
	const char *unit;	    /* which may follow a number */
	/* A URL has a parameter NAME.KEY=VALUE for each KEY=VALUE, and may have many. A form's
	 * field cannot choose its name, so NAME=KEY%3DVALUE is read too. */
	bool has_keys;
	bool repeats;
	/* An empty value is not left out but parsed, and so may be refused. */
	bool parses_blank;
};

static int parse_switch(const struct option_row *row UNUSED, const char *value, void *field,
			struct diag *diag)
{
	bool is_off = strcmp(value, "0") == 0 || strcmp(value, "false") == 0;

	if (*value && !is_off && strcmp(value, "1") != 0 && strcmp(value, "true") != 0)
		return diag_fail(diag, -EINVAL, "'%s' is not 1, 0, true or false", value);
	*(bool *)field = !is_off;
	return 0;
}

static void write_switch(const struct option_row *row, const void *field, struct writer *url)
{
	url_add_parameter(url, row->name, *(const bool *)field ? "1" : "0");
}

static int parse_text(const struct option_row *row, const char *value, void *field,
		      struct diag *diag)
{
	if (!*value && row->type->parses_blank)
		return diag_fail(diag, -EINVAL, "the value is empty");
	*(const char **)field = value;
	return 0;
}

static void write_text(const struct option_row *row, const void *field, struct writer *url)
{
	url_add_parameter(url, row->name, *(const char *const *)field);
}

static int parse_choice(const struct option_row *row, const char *value, void *field,
			struct diag *diag)
{
	diag_set(diag, "'%.40s' is not one of", value);
	for (unsigned i = 0; i <= row->type->max; i++) {
		struct diag before = *diag;

		if (strcmp(value, row->type->choices[i]) == 0) {
			*(unsigned *)field = i;
			return 0;
		}
		diag_set(diag, "%s%s %s", before.text, i ? "," : "", row->type->choices[i]);
	}
	return -EINVAL;
}

static void write_choice(const struct option_row *row, const void *field, struct writer *url)
{
	url_add_parameter(url, row->name, row->type->choices[*(const unsigned *)field]);
}

static int parse_real(const struct option_row *row, const char *value, void *field,
		      struct diag *diag)
{
	char *end;
	double number = strtod(value, &end);
	bool is_number = end != value && (!*end || strcmp(end, row->type->unit) == 0);

	if (!is_number || !(number >= 0 && number <= row->type->max))
		return diag_fail(diag, -EINVAL, "'%s' is not a number from 0 to %g", value,
				 row->type->max);
	*(double *)field = number;
	return 0;
}

/* In its field 0 stands for the default, so a limit of 0 is kept as the next number. */
static int parse_limit(const struct option_row *row, const char *value, void *field,
		       struct diag *diag)
{
	int ret = parse_real(row, value, field, diag);

	*(double *)field = MAX(*(double *)field, DBL_MIN);
	return ret;
}

static void write_real(const struct option_row *row, const void *field, struct writer *url)
{
	char text[32];

	snprintf(text, sizeof(text), "%.17g", *(const double *)field);
	url_add_parameter(url, row->name, text);
}

static int parse_count(const struct option_row *row UNUSED, const char *value, void *field,
		       struct diag *diag)
{
	return quantity_parse(QUANTITY_NUMBER, value, 0, COUNT_MAX, field, diag);
}

static int parse_block_size(const struct option_row *row UNUSED, const char *value, void *field,
			    struct diag *diag)
{
	int ret = quantity_parse(QUANTITY_SIZE, value, 4, GIB, field, diag);

	if (ret < 0 || !powerof2(*(uint64_t *)field))
		return diag_fail(diag, -EINVAL, "'%.40s' is not a power of two from 4 to 1024M",
				 value);
	return 0;
}

static void write_count(const struct option_row *row, const void *field, struct writer *url)
{
	url_add_parameter(url, row->name, "");
	writer_printf(url, "%" PRIu64, *(const uint64_t *)field);
}

/* Whoever types "24" has left out a unit, and does not mean a moment of 1970. */
static int parse_bound(const char *value, int64_t *out, struct diag *diag)
{
	int ret = when_parse(value, time(NULL), out, diag);

	if (ret == 0 && *out > 0 && *out < MIN_UNIX_SECONDS && !value[strspn(value, "0123456789")])
		return diag_fail(diag, -EINVAL, "'%.16s' needs a unit, as in %.16sh or %.16sd",
				 value, value, value);
	return ret;
}

/* In a selection 0 stands for no bound, so the first second stands in for it. */
static int parse_time(const struct option_row *row UNUSED, const char *value, void *field,
		      struct diag *diag)
{
	int ret = parse_bound(value, field, diag);

	if (ret == 0 && *(int64_t *)field == 0)
		*(int64_t *)field = 1;
	return ret;
}

/* In a selection 0 stands for no end, which is the opposite of what was asked for. */
static int parse_end_time(const struct option_row *row UNUSED, const char *value, void *field,
			  struct diag *diag)
{
	int ret = parse_bound(value, field, diag);

	if (ret == 0 && *(int64_t *)field == 0)
		return diag_fail(diag, -EINVAL, "'%s' is not after %s", value, when_format(0).text);
	return ret;
}

static void write_time(const struct option_row *row, const void *field, struct writer *url)
{
	url_add_parameter(url, row->name, when_format(*(const int64_t *)field).text);
}

static int parse_label(const struct option_row *row UNUSED, const char *value, void *field,
		       struct diag *diag)
{
	return labels_select(field, value, diag);
}

static void write_labels(const struct option_row *row, const void *field, struct writer *url)
{
	struct label label;

	for (size_t position = 0; labels_next(field, &position, &label);) {
		char name[2 * LABEL_KEY_SIZE];

		snprintf(name, sizeof(name), "%s.%s", row->name, label.key);
		url_add_parameter(url, name, label.value);
	}
}

static int parse_half_life(const struct option_row *row UNUSED, const char *value, void *field,
			   struct diag *diag)
{
	*(uint64_t *)field = 0;
	if (strcmp(value, "off") == 0)
		return 0;
	return quantity_parse(QUANTITY_SPAN, value, 1, WHEN_MAX, field, diag);
}

static void write_half_life(const struct option_row *row, const void *field, struct writer *url)
{
	char text[32] = "off";

	if (*(const uint64_t *)field)
		snprintf(text, sizeof(text), "%" PRIu64 "s", *(const uint64_t *)field);
	url_add_parameter(url, row->name, text);
}

double shares_rest_percent(const struct shares *shares)
{
	double rest = 100;

	for (size_t i = 0; i < shares->count; i++)
		rest -= shares->items[i].percent;
	/* Decimal fractions that make a hundred do not quite do so in binary. */
	return fabs(rest) < 1e-9 ? 0 : rest;
}

size_t shares_group_of(const struct shares *shares, const char *labels)
{
	struct labels stored = labels_from_stored(labels);
	struct label label;

	for (size_t i = 0; i < shares->count; i++)
		for (size_t position = 0; labels_next(&stored, &position, &label);)
			if (label_equal(&label, &shares->items[i].label))
				return i + 1;
	return 0;
}

static int parse_share(const struct option_row *row, const char *value, void *field,
		       struct diag *diag)
{
	struct shares *shares = field;
	struct share *share = &shares->items[shares->count];
	const char *colon = strrchr(value, ':');
	char pair[LABELS_TEXT_SIZE];

	if (shares->count == SHARES_MAX)
		return diag_fail(diag, -EINVAL, "there are more than %d", SHARES_MAX);
	if (!colon)
		return diag_fail(diag, -EINVAL, "'%.80s' is not KEY=VALUE:PERCENT", value);
	snprintf(pair, sizeof(pair), "%.*s", (int)(colon - value), value);
	if (label_parse(pair, &share->label, diag) < 0 ||
	    parse_real(row, colon + 1, &share->percent, diag) < 0)
		return -EINVAL;
	for (const struct share *earlier = shares->items; earlier < share; earlier++)
		if (label_equal(&earlier->label, &share->label))
			return diag_fail(diag, -EINVAL, "%s has two shares", pair);
	shares->count++;
	if (shares_rest_percent(shares) < 0)
		return diag_fail(diag, -EINVAL, "the shares come to more than 100%%");
	return 0;
}

static void write_shares(const struct option_row *row, const void *field, struct writer *url)
{
	const struct shares *shares = field;

	for (size_t i = 0; i < shares->count; i++) {
		const struct share *share = &shares->items[i];
		char text[sizeof(share->label) + 32];

		snprintf(text, sizeof(text), "%s=%s:%.17g", share->label.key, share->label.value,
			 share->percent);
		url_add_parameter(url, row->name, text);
	}
}

const char *const measure_names[MEASURE_COUNT] = { "bytes", "calls", "mispredicts", "samples" };
static const char *const view_format_names[] = { "text", "json", "svg", "csv", "sections-csv" };
static const char *const color_names[] = { "always", "never", "auto" };

/* clang-format off */
#define CHOICE(names, last) { parse_choice, write_choice, .choices = (names), .max = (last) }

static const struct option_type
	a_switch = { parse_switch, write_switch, .parses_blank = true },
	a_text = { .parse = parse_text, .write = write_text },
	a_binary = { parse_text, write_text, .parses_blank = true },
	a_percent = { parse_real, write_real, .max = 100, .unit = "%" },
	a_limit = { parse_limit, write_real, .max = 100, .unit = "%" },
	a_density = { parse_real, write_real, .max = (double)COUNT_MAX, .unit = "" },
	a_count = { .parse = parse_count, .write = write_count },
	a_block_size = { .parse = parse_block_size, .write = write_count },
	a_time = { .parse = parse_time, .write = write_time },
	an_end_time = { .parse = parse_end_time, .write = write_time },
	a_label = { parse_label, write_labels, .has_keys = true, .repeats = true },
	a_share = { parse_share, write_shares, .max = 100, .unit = "%", .repeats = true },
	a_half_life = { .parse = parse_half_life, .write = write_half_life },
	a_measure = CHOICE(measure_names, MEASURE_MISPREDICTS),
	a_color_mode = CHOICE(color_names, COLOR_AUTO),
	a_list_format = CHOICE(view_format_names, VIEW_JSON),
	a_heatmap_format = CHOICE(view_format_names, VIEW_SECTIONS_CSV);

#define FIELD(kind, member) .type = &(kind), .offset = offsetof(struct options, member), \
	.size = sizeof(((struct options *)NULL)->member)
#define PROFILES (TAKES_EXPORT | TAKES_CONVERT)
#define DIFFS (TAKES_DIFF | TAKES_DIFF_PAGE)
#define LISTS (TAKES_TOP | DIFFS | TAKES_BINARY_PAGE)
#define TRACE_READERS (PROFILES | TAKES_ANY_VIEW | LISTS | TAKES_CODE_PAGE)

/* In the order of --help. */
const struct option_row option_table[] = {
	{ "format", "FORMAT", "fdata", PROFILES, FIELD(a_text, format_name),
	  .help = "what to write" },
	{ "format", "FORMAT", NULL, TAKES_HEATMAP, FIELD(a_heatmap_format, format),
	  .help = "text, svg, csv, sections-csv or json (default: by OUT, or text)" },
	{ "format", "FORMAT", NULL, TAKES_ANY_VIEW & ~TAKES_HEATMAP, FIELD(a_list_format, format),
	  .help = NULL },
	{ "block-size", "BYTES", NULL, TAKES_HEATMAP, FIELD(a_block_size, block_bytes),
	  .help = "of a bucket, such as 4K (default: 64; more to fit a picture)" },
	{ "sort", "MEASURE", "bytes", LISTS, FIELD(a_measure, sort),
	  .help = "bytes, calls or mispredicts" },
	{ "limit", "N", "20", LISTS, FIELD(a_count, limit),
	  .help = "show this many functions; 0 for all", .letter = 'n' },
	{ "search", "TEXT", NULL, LISTS, FIELD(a_text, search),
	  .help = "list only the functions whose names hold this" },
	{ "min-change", "POINTS", "0.2", DIFFS, FIELD(a_percent, min_change),
	  .help = "call no smaller move of a function's share a change" },
	{ "heatmaps", NULL, NULL, TAKES_DIFF, FIELD(a_switch, with_heatmaps),
	  .help = "draw both heat maps, on one scale" },
	{ "function", "NAME", "", TAKES_ANNOTATE | TAKES_CODE_PAGE, FIELD(a_text, function),
	  .help = NULL },
	{ "color", "MODE", "auto", TAKES_ANY_VIEW, FIELD(a_color_mode, color_mode),
	  .help = "always, never, or auto: only on a terminal" },
	{ "width", "COLUMNS", NULL, TAKES_ANY_VIEW, FIELD(a_count, width),
	  .help = NULL },

	{ "max-misfit", "PERCENT", "5", PROFILES | TAKES_TOP | DIFFS,
	  FIELD(a_percent, export.max_misfit_percent),
	  .help = "fail if more of the counts do not fit the binary" },
	{ "min-density", "DENSITY", "0", PROFILES, FIELD(a_density, export.min_density),
	  .help = "fail if the profile is thinner; BOLT advises 60" },
	{ "max-unseen", "PERCENT", NULL, PROFILES, FIELD(a_limit, export.max_unseen_percent),
	  .help = "fail if more of the work is unseen (default: 2 with --min-density)" },
	{ "summary", NULL, NULL, TAKES_EXPORT, FIELD(a_switch, with_summary),
	  .help = NULL },
	{ "program", "NAME", NULL, TAKES_EXPORT, FIELD(a_binary, program),
	  .help = "use the builds of this program" },
	{ "half-life", "SPAN", "7d", TAKES_EXPORT, FIELD(a_half_life, export.half_life_s),
	  .help = "of an older build's weight, or off" },
	{ "share", "KEY=VALUE:PERCENT", NULL, TAKES_EXPORT, FIELD(a_share, export.shares),
	  .help = "give this label so much of the weight; may be repeated" },
	{ "onto", "ELF", NULL, PROFILES, FIELD(a_binary, onto),
	  .help = "carry the profile onto this other build" },
	{ "min-match", "PERCENT", "25", PROFILES, FIELD(a_percent, export.min_match_percent),
	  .help = "with --onto, fail if less of the profile matches" },
	{ "impute", NULL, NULL, PROFILES, FIELD(a_switch, export.impute),
	  .help = "estimate the run after each branch that has none" },
	{ "no-infer", NULL, NULL, TRACE_READERS, FIELD(a_switch, export.no_infer),
	  .help = "leave plain samples as they are, and infer no branches" },
	{ "branches", NULL, NULL, TRACE_READERS, FIELD(a_switch, export.branches),
	  .help = "use only recorded branches" },
	{ "samples", NULL, NULL, TRACE_READERS, FIELD(a_switch, export.samples),
	  .help = "use only plain samples" },
	{ "event", "NAME", NULL, TRACE_READERS, FIELD(a_text, export.event),
	  .help = "use only the plain samples of this event" },

	{ "since", "WHEN", NULL, TAKES_SELECTORS, FIELD(a_time, selection.since),
	  .help = "from this time on: 90m, 24h, 7d, 2026-03-01 or Unix seconds" },
	{ "until", "WHEN", NULL, TAKES_SELECTORS, FIELD(an_end_time, selection.until),
	  .help = "up to this time" },
	{ "label", "KEY=VALUE", NULL, TAKES_SELECTORS, FIELD(a_label, selection.labels),
	  .help = "only with this label, or with KEY!=VALUE without; may be repeated", .letter = 'l' },
	{ "base", "BINARY", NULL, TAKES_DIFF, FIELD(a_binary, base_binary),
	  .help = NULL },
	/* A form sends a blank for the same binary. */
	{ "base", "BINARY", NULL, TAKES_DIFF_PAGE, FIELD(a_text, base_binary),
	  .help = NULL },
	{ "base.since", "WHEN", NULL, DIFFS, FIELD(a_time, base.since),
	  .help = "compare with what came from this time on" },
	{ "base.until", "WHEN", NULL, DIFFS, FIELD(an_end_time, base.until),
	  .help = "compare with what came up to this time" },
	{ "base.label", "KEY=VALUE", NULL, DIFFS, FIELD(a_label, base.labels),
	  .help = "compare with what has this label; may be repeated" },
	{ 0 },
};
/* clang-format on */

_Static_assert(ARRAY_SIZE(option_table) <= 64, "`given` has a bit for each row");

static uint64_t bit_of(const struct option_row *row)
{
	return (uint64_t)1 << (row - option_table);
}

struct options options_default(void)
{
	struct options options = { 0 };
	struct diag diag;

	for (const struct option_row *row = option_table; row->name; row++) {
		int ret = row->fallback ? options_set(&options, row, row->fallback, &diag) : 0;

		assert(ret == 0);
	}
	options.given = 0;
	return options;
}

const struct option_row *options_find(unsigned takes, const char *parameter)
{
	for (const struct option_row *row = option_table; row->name; row++)
		if ((row->takers & takes) && starts_with(parameter, row->name) &&
		    (!parameter[strlen(row->name)] ||
		     (row->type->has_keys && parameter[strlen(row->name)] == '.')))
			return row;
	return NULL;
}

bool options_has(const struct options *options, const struct option_row *row)
{
	return options->given & bit_of(row);
}

int options_set(struct options *options, const struct option_row *row, const char *value,
		struct diag *diag)
{
	options->given |= bit_of(row);
	if (row->type->parse(row, value ? value : "", (char *)options + row->offset, diag) < 0)
		return -EINVAL;
	return 0;
}

/* Reads NAME.KEY=VALUE as a command line's KEY=VALUE, which is split at its first "=". */
static int set_pair(struct options *options, const struct option_row *row, const char *key,
		    const char *value, struct diag *diag)
{
	char *pair;
	int ret;

	if (strchr(key, '='))
		return diag_fail(diag, -EINVAL, "a key cannot hold '='");
	if (asprintf(&pair, "%s=%s", key, value) < 0)
		return diag_nomem(diag);
	ret = options_set(options, row, pair, diag);
	free(pair);
	return ret;
}

int options_set_parameter(struct options *options, unsigned takes, const char *parameter,
			  const char *value, struct diag *diag)
{
	const struct option_row *row = options_find(takes, parameter);
	int ret = 0;

	if (!row)
		return diag_fail(diag, -EINVAL, "unknown parameter '%.80s'; see lbrd-http(7)",
				 parameter);
	if (parameter[strlen(row->name)])
		ret = set_pair(options, row, parameter + strlen(row->name) + 1, value, diag);
	else if (options_has(options, row) && !row->type->repeats)
		return diag_fail(diag, -EINVAL, "'%s' is given twice", parameter);
	else if (*value || row->type->parses_blank)
		ret = options_set(options, row, value, diag);
	options->given |= bit_of(row);
	return ret < 0 ? diag_wrap(diag, ret, "%.80s", parameter) : 0;
}

static int check_span(const struct selection *selection, struct diag *diag)
{
	if (selection->until && selection->until <= selection->since)
		return diag_fail(diag, -EINVAL, "until (%s) is not after since (%s)",
				 when_format(selection->until).text,
				 when_format(selection->since).text);
	return 0;
}

int options_finish(struct options *options, struct diag *diag)
{
	options->color = options->color_mode == COLOR_ALWAYS;
	if (!options->limit)
		options->limit = COUNT_MAX;
	if (options->export.branches && (options->export.samples || options->export.event))
		return diag_fail(diag, -EINVAL, "branches excludes samples and event");
	if (check_span(&options->selection, diag) < 0)
		return -EINVAL;
	if (check_span(&options->base, diag) < 0)
		return diag_wrap(diag, -EINVAL, "base");
	return 0;
}

/* A selector's key may end in a "!". */
static bool has_key(const struct labels *labels, const char *key)
{
	size_t length = strcspn(key, "!");
	struct label label;

	for (size_t position = 0; labels_next(labels, &position, &label);)
		if (strcspn(label.key, "!") == length && strncmp(label.key, key, length) == 0)
			return true;
	return false;
}

static int inherit_labels(struct labels *base, const struct labels *labels, struct diag *diag)
{
	const struct labels own = *base;
	struct label label;

	for (size_t position = 0; labels_next(labels, &position, &label);) {
		char pair[sizeof(label) + 1];

		snprintf(pair, sizeof(pair), "%s=%s", label.key, label.value);
		if (!has_key(&own, label.key) && labels_select(base, pair, diag) < 0)
			return diag_wrap(diag, -EINVAL, "base");
	}
	return 0;
}

int options_complete_base(struct options *options, struct diag *diag)
{
	struct selection *base = &options->base;
	bool has_times = base->since || base->until;

	if (!has_times && (options->base_binary || *base->labels.text)) {
		base->since = options->selection.since;
		base->until = options->selection.until;
	} else if (!has_times) {
		base->until = options->selection.since;
		if (!base->until)
			return diag_fail(diag, -ENODATA, "say what to compare");
	}
	return inherit_labels(&base->labels, &options->selection.labels, diag);
}

void options_write(const struct options *options, unsigned takes, struct writer *url)
{
	struct options defaults = options_default();

	for (const struct option_row *row = option_table; row->name; row++) {
		const char *field = (const char *)options + row->offset;

		if ((row->takers & takes) &&
		    memcmp(field, (const char *)&defaults + row->offset, row->size) != 0)
			row->type->write(row, field, url);
	}
}
