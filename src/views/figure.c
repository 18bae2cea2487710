#include "views/figure.h"

/* For three significant digits. */
static int decimals(double value)
{
	return (value < 9.995) + (value < 99.95);
}

struct figure figure_count(double count)
{
	static const char prefixes[] = " kMGTPEZY";
	struct figure figure;
	size_t scale = 0;

	for (; count >= (scale ? 999.5 : 9999.5) && prefixes[scale + 1]; scale++)
		count /= 1000;
	snprintf(figure.text, sizeof(figure.text), "%.*f%.*s", scale ? decimals(count) : 0, count,
		 scale > 0, &prefixes[scale]);
	return figure;
}

struct figure figure_bytes(double bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	struct figure figure;
	size_t scale = 0;

	for (; bytes >= 1024 && scale + 1 < ARRAY_SIZE(units); scale++)
		bytes /= 1024;
	snprintf(figure.text, sizeof(figure.text), "%.*f %s",
		 bytes == (double)(uint64_t)bytes ? 0 : decimals(bytes), bytes, units[scale]);
	return figure;
}

struct figure figure_share(double part, double whole)
{
	double percent = percent_of(part, whole);
	struct figure figure;

	if (percent > 0 && percent < 0.05)
		return (struct figure){ "<0.1%" };
	if (percent >= 99.95 && part < whole)
		return (struct figure){ ">99.9%" };
	snprintf(figure.text, sizeof(figure.text), "%.*f%%", percent > 0 && part < whole, percent);
	return figure;
}
