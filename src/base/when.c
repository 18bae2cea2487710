#include "base/when.h"

#include "base/quantity.h"

/* Digits alone are Unix seconds; with a unit they are an age. */
static bool parse_number(const char *text, int64_t now, int64_t *out)
{
	struct diag ignored;
	uint64_t seconds;

	if (quantity_parse(QUANTITY_SPAN, text, 0, COUNT_MAX - 1, &seconds, &ignored) < 0)
		return false;
	*out = isalpha((unsigned char)text[strlen(text) - 1]) ? MAX(now - (int64_t)seconds, 0)
							      : (int64_t)seconds;
	return true;
}

/* Steps over one character if it is among @choices. */
static bool take_any(const char **at, const char *choices)
{
	if (!**at || !strchr(choices, **at))
		return false;
	(*at)++;
	return true;
}

/* Steps over a number of exactly @digits, after one of @separators if that is there. */
static bool take_field(const char **at, const char *separators, int digits, int max, int *out)
{
	const char *next = *at;
	int value = 0;

	take_any(&next, separators);
	for (; digits; digits--) {
		if (!isdigit((unsigned char)*next))
			return false;
		value = value * 10 + *next++ - '0';
	}
	if (value > max)
		return false;
	*at = next;
	*out = value;
	return true;
}

static bool take_date(const char **at, int64_t *out)
{
	int year, month, day;
	struct tm date;

	if (!take_field(at, "", 4, 9999, &year) || !take_field(at, "-", 2, 12, &month) ||
	    !take_field(at, "-", 2, 31, &day))
		return false;
	date = (struct tm){ .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
	*out = timegm(&date);
	/* timegm() moves a day that does not exist into another month. */
	return date.tm_mon == month - 1;
}

static bool take_clock(const char **at, int *seconds)
{
	int hour, minute = 0, second = 0;

	if (!take_field(at, "", 2, 23, &hour))
		return false;
	if (take_field(at, ":", 2, 59, &minute) && take_field(at, ":", 2, 60, &second) &&
	    take_any(at, ".,"))
		*at += strspn(*at, "0123456789");
	*seconds = hour * 3600 + minute * 60 + second;
	return true;
}

static bool parse_iso(const char *at, int64_t *out)
{
	int seconds = 0, zone_seconds = 0;
	bool is_west;

	if (!take_date(&at, out))
		return false;
	if (take_any(&at, "Tt ") && !take_clock(&at, &seconds))
		return false;
	is_west = *at == '-';
	/* The space is what becomes of a plus that was not escaped in a URL. */
	if (!take_any(&at, "Zz") && take_any(&at, "+- ") && !take_clock(&at, &zone_seconds))
		return false;
	*out += seconds + (is_west ? zone_seconds : -zone_seconds);
	return !*at;
}

int when_parse(const char *text, int64_t now, int64_t *out, struct diag *diag)
{
	int64_t when = now;
	/* 20260301 is a date; as Unix seconds it would be a day in 1970. */
	bool is_time = strcmp(text, "now") == 0 || (parse_iso(text, &when) && when >= 0) ||
		       parse_number(text, now, &when);

	if (!is_time || when > WHEN_MAX)
		return diag_fail(
			diag, -EINVAL,
			"'%.64s' is not a time such as 90m, 24h, 7d, 2026-03-01, 2026-03-01T12:00:00Z or Unix seconds",
			text);
	*out = when;
	return 0;
}

struct when_text when_format(int64_t when)
{
	time_t seconds = MIN(MAX(when, 0), WHEN_MAX);
	struct when_text result;
	struct tm fields;

	strftime(result.text, sizeof(result.text), "%Y-%m-%dT%H:%M:%SZ",
		 gmtime_r(&seconds, &fields));
	return result;
}

struct when_text when_span(int64_t seconds)
{
	static const struct {
		int64_t seconds;
		const char *name;
	} words[] = { { DAY_S, "day" }, { HOUR_S, "hour" }, { 60, "minute" }, { 1, "second" } };
	struct when_text result;
	size_t i = 0;
	int64_t count;

	while (i + 1 < ARRAY_SIZE(words) && seconds < 2 * words[i].seconds &&
	       seconds != words[i].seconds)
		i++;
	count = MAX(seconds, 0) / words[i].seconds;
	snprintf(result.text, sizeof(result.text), "%" PRId64 " %s%s", count, words[i].name,
		 plural(count));
	return result;
}

int64_t when_round_step(int64_t seconds)
{
	static const int64_t steps[] = { 300,	900,	HOUR_S,	    3 * HOUR_S, 6 * HOUR_S,
					 DAY_S, WEEK_S, 30 * DAY_S, 365 * DAY_S };

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		if (steps[i] > seconds)
			return steps[i];
	return 36500 * DAY_S;
}
