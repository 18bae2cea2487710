#include "base/quantity.h"

#include <strings.h>

struct unit {
	const char *name; /* NULL after the last */
	uint64_t factor;
};

static const struct unit no_units[] = { { "", 1 }, { 0 } };
static const struct unit size_units[] = {
	{ "", 1 },	{ "B", 1 },    { "K", KIB },   { "KB", KIB },  { "KiB", KIB },
	{ "M", MIB },	{ "MB", MIB }, { "MiB", MIB }, { "G", GIB },   { "GB", GIB },
	{ "GiB", GIB }, { "T", TIB },  { "TB", TIB },  { "TiB", TIB }, { 0 },
};
static const struct unit span_units[] = {
	{ "", 1 },	 { "s", 1 },	 { "m", 60 },	  { "min", 60 },
	{ "h", HOUR_S }, { "d", DAY_S }, { "w", WEEK_S }, { 0 },
};

static const struct {
	const struct unit *units;
	int (*compare)(const char *, const char *);
	const char *base_unit, *description;
} kinds[] = {
	[QUANTITY_NUMBER] = { no_units, strcmp, "", "a whole number" },
	[QUANTITY_SIZE] = { size_units, strcasecmp, "B", "a size such as 512K, 64M or 2G" },
	/* Case matters here, since 3M might be meant as months. */
	[QUANTITY_SPAN] = { span_units, strcmp, "s", "a time such as 30s, 5m, 12h or 7d" },
};

int quantity_parse(enum quantity kind, const char *text, uint64_t min, uint64_t max, uint64_t *out,
		   struct diag *diag)
{
	size_t digits = strspn(text, "0123456789");
	const char *suffix = text + digits + strspn(text + digits, " \t");
	const struct unit *unit = kinds[kind].units;
	uint64_t value;

	while (unit->name && kinds[kind].compare(unit->name, suffix) != 0)
		unit++;
	if (!digits || !unit->name)
		return diag_fail(diag, -EINVAL, "'%.80s' is not %s", text, kinds[kind].description);
	value = count_multiply(strtoull(text, NULL, 10), unit->factor);
	if (value < min || value > max)
		return diag_fail(diag, -ERANGE, "'%.80s' is not from %" PRIu64 " to %" PRIu64 "%s",
				 text, min, max, kinds[kind].base_unit);
	*out = value;
	return 0;
}

int quantity_check_lifetime(const char *text, struct diag *diag)
{
	const char *unit = text + strspn(text, "0123456789 \t");
	uint64_t seconds;

	if ((*unit && strcmp(unit, "m") != 0) ||
	    quantity_parse(QUANTITY_SPAN, text, 1, DAY_S - 1, &seconds, diag) < 0)
		return 0;
	return diag_fail(
		diag, -EINVAL,
		"'%.80s' would mean %s, and delete all that is older; write days, as in 90d, or '%s' if that is meant",
		text, *unit ? "minutes" : "seconds", *unit ? "min" : "s");
}
