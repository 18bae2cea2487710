/* options.h - what a user may ask of an export, declared once for the command line and HTTP.
 *
 * The option "max-misfit" is --max-misfit=VALUE to lbrctl and max-misfit=VALUE in a URL.
 */
#pragma once

#include "base/diag.h"

struct export_options {
	const struct format *format;
	double max_misfit_percent;
	double min_density;
	double min_match_percent;
	bool impute;
	bool samples;	   /* use plain samples although there are branches */
	const char *event; /* use this event's plain samples; or NULL */
};

struct export_option {
	const char *name;
	const char *argument; /* what help calls its value; NULL for a switch */
	const char *fallback; /* the default; or NULL */
	const char *help;
	int (*parse)(const char *value, void *field, struct diag *diag);
	size_t offset;
};

/* Ends with a row that has no name. */
extern const struct export_option export_option_table[];

struct export_options export_options_default(void);

/* Borrows @value, which for a switch may be NULL or empty. -ENOENT for an unknown @name, -EINVAL
 * for a bad value. */
int export_options_set(struct export_options *options, const char *name, const char *value,
		       struct diag *diag);
