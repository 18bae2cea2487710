#include "ctl/progress.h"

#include "base/clock.h"

enum {
	BAR_COLUMNS = 40,
	INTERVAL_MS = 100,
};

struct progress progress_start(void)
{
	return (struct progress){ .is_wanted = isatty(STDERR_FILENO),
				  .next_ms = clock_ms() + INTERVAL_MS };
}

void progress_show(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
	struct progress *progress = context;
	double percent = percent_of((double)done_bytes, (double)total_bytes);
	char bar[BAR_COLUMNS + 1] = "";

	if (!progress->is_wanted || clock_ms() < progress->next_ms)
		return;
	progress->next_ms = clock_ms() + INTERVAL_MS;
	progress->is_shown = true;
	memset(bar, '#', (size_t)(percent * BAR_COLUMNS / 100));
	if (total_bytes)
		fprintf(stderr, "\r[%-*s] %3.0f%% of %.0f MB", BAR_COLUMNS, bar, percent,
			(double)total_bytes / 1e6);
	else
		fprintf(stderr, "\rread %.0f MB", (double)done_bytes / 1e6);
}

void progress_end(struct progress *progress)
{
	if (progress->is_shown)
		fputs("\r\033[K", stderr);
	progress->is_shown = false;
}
