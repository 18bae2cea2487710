#include "export/options.h"

#include <assert.h>

#include "formats/formats.h"

#define FORMAT_ADDRESS(name) &format_##name,
static const struct format *const formats[] = { FORMATS(FORMAT_ADDRESS) };

static int parse_format(const char *value, void *field, struct diag *diag)
{
	struct writer known = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (strcmp(formats[i]->name, value) == 0) {
			*(const struct format **)field = formats[i];
			return 0;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		writer_printf(&known, "%s%s", i ? ", " : "", formats[i]->name);
	diag_set(diag, "'%s' is not one of %s", value,
		 writer_string(&known) ? known.data : "the formats");
	writer_free(&known);
	return -EINVAL;
}

static int parse_number(const char *value, const char *unit, double max, double *out,
			struct diag *diag)
{
	char *end;
	double number = strtod(value, &end);

	if (end == value || (*end && strcmp(end, unit) != 0) || !(number >= 0 && number <= max))
		return diag_fail(diag, -EINVAL, "'%s' is not a number from 0 to %g", value, max);
	*out = number;
	return 0;
}

static int parse_percent(const char *value, void *field, struct diag *diag)
{
	return parse_number(value, "%", 100, field, diag);
}

static int parse_density(const char *value, void *field, struct diag *diag)
{
	return parse_number(value, "", (double)COUNT_MAX, field, diag);
}

static int parse_switch(const char *value, void *field, struct diag *diag)
{
	bool is_off = strcmp(value, "0") == 0 || strcmp(value, "false") == 0;

	if (*value && !is_off && strcmp(value, "1") != 0 && strcmp(value, "true") != 0)
		return diag_fail(diag, -EINVAL, "'%s' is not 1, 0, true or false", value);
	*(bool *)field = !is_off;
	return 0;
}

static int parse_text(const char *value, void *field, struct diag *diag)
{
	(void)diag;
	*(const char **)field = value;
	return 0;
}

#define FIELD(member) offsetof(struct export_options, member)

const struct export_option export_option_table[] = {
	{ "format", "FORMAT", "fdata", "what to write", parse_format, FIELD(format) },
	{ "max-misfit", "PERCENT", "5", "fail if more of the counts do not fit the binary",
	  parse_percent, FIELD(max_misfit_percent) },
	{ "min-density", "DENSITY", "0", "fail if the profile is thinner; BOLT advises 60",
	  parse_density, FIELD(min_density) },
	{ "min-match", "PERCENT", "25", "with --onto, fail if less of the profile matches",
	  parse_percent, FIELD(min_match_percent) },
	{ "impute", NULL, NULL, "estimate the run after each branch that has none", parse_switch,
	  FIELD(impute) },
	{ "samples", NULL, NULL, "use plain samples although there are branches", parse_switch,
	  FIELD(samples) },
	{ "event", "NAME", NULL, "use the plain samples of this event", parse_text, FIELD(event) },
	{ 0 },
};

struct export_options export_options_default(void)
{
	struct export_options options = { 0 };
	struct diag diag;

	for (const struct export_option *row = export_option_table; row->name; row++) {
		int ret = row->fallback
				  ? export_options_set(&options, row->name, row->fallback, &diag)
				  : 0;

		assert(ret == 0);
	}
	return options;
}

int export_options_set(struct export_options *options, const char *name, const char *value,
		       struct diag *diag)
{
	for (const struct export_option *row = export_option_table; row->name; row++) {
		if (strcmp(row->name, name) != 0)
			continue;
		if (row->parse(value ? value : "", (char *)options + row->offset, diag) < 0)
			return diag_wrap(diag, -EINVAL, "%s", name);
		return 0;
	}
	return diag_fail(diag, -ENOENT, "there is no option '%s'", name);
}
