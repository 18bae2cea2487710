#include "pages/chart.h"

enum {
	MIN_BARS = 36,
	MAX_BARS = 96,
	BAR_PITCH = 10,
	HEIGHT = 100,
	/* So that a little can be told from nothing. */
	MIN_BAR_HEIGHT = 3,
};

static const struct step {
	int64_t seconds;
	const char *name;
} steps[] = {
	{ 300, "5 minutes" },	       { 900, "15 minutes" },	   { 3600, "hour" },
	{ 3L * 3600, "3 hours" },      { 6L * 3600, "6 hours" },   { 86400, "day" },
	{ 7L * 86400, "week" },	       { 30L * 86400, "30 days" }, { 365L * 86400, "year" },
	{ 36500L * 86400, "century" },
};

struct chart {
	const struct step *step;
	int64_t start; /* of the first bar; before the epoch if there is little to show */
	unsigned bar_count;
	double counts[MAX_BARS], most;
};

static void choose_axis(struct chart *chart, const struct page_timeline *axis)
{
	int64_t since = axis->items->since, until = since + 1, needed, end;

	vec_foreach (window, axis)
		until = MAX(until, window->until);
	for (chart->step = steps;; chart->step++) {
		end = howmany(until, chart->step->seconds);
		needed = end - since / chart->step->seconds;
		if (needed <= MAX_BARS || chart->step == &steps[ARRAY_SIZE(steps) - 1])
			break;
	}
	chart->bar_count = (unsigned)MIN(MAX(needed, MIN_BARS), MAX_BARS);
	chart->start = (end - chart->bar_count) * chart->step->seconds;
}

/* A window that is longer than a bar is spread over its bars. */
static void add_window(struct chart *chart, const struct page_totals *window)
{
	int64_t seconds = chart->step->seconds;

	for (int64_t bar = MAX(window->since - chart->start, 0) / seconds; bar < chart->bar_count;
	     bar++) {
		int64_t start = chart->start + bar * seconds;
		int64_t overlap = MIN(window->until, start + seconds) - MAX(window->since, start);

		if (overlap <= 0)
			return;
		chart->counts[bar] += (double)window->count * (double)overlap /
				      (double)(window->until - window->since);
		chart->most = MAX(chart->most, chart->counts[bar]);
	}
}

static void write_bars(struct page *page, const struct chart *chart, bool is_small)
{
	markup(page->out,
	       "<svg class='%s' role='img' aria-label='Counts over time' viewBox='0 0 %u %u' "
	       "preserveAspectRatio='none'>",
	       is_small ? "spark" : "chart", chart->bar_count * BAR_PITCH, HEIGHT);
	for (unsigned bar = 0; bar < chart->bar_count; bar++) {
		double height;

		if (chart->counts[bar] <= 0)
			continue;
		height = MAX(HEIGHT * chart->counts[bar] / chart->most, MIN_BAR_HEIGHT);
		markup(page->out, "<rect x='%u' y='%.0f' width='%u' height='%u'>",
		       bar * BAR_PITCH + 1, HEIGHT - height, BAR_PITCH - 2, HEIGHT);
		if (!is_small)
			markup(page->out, "<title>%s: %s</title>",
			       page_time(chart->start + bar * chart->step->seconds).text,
			       figure_count(chart->counts[bar]).text);
		markup(page->out, "</rect>");
	}
	markup(page->out, "</svg>");
}

void chart_write(struct page *page, const struct page_timeline *timeline,
		 const struct page_timeline *axis, bool is_small)
{
	struct chart chart = { 0 };

	if (!timeline->count || !axis->count) {
		markup(page->out, "<span class='quiet'>No traces.</span>");
		return;
	}
	choose_axis(&chart, axis);
	vec_foreach (window, timeline)
		add_window(&chart, window);
	write_bars(page, &chart, is_small);
	if (!is_small)
		markup(page->out,
		       "<p class='axis'><span>%s</span><span>up to %s counts per %s</span>"
		       "<span>%s</span></p>",
		       page_time(chart.start).text, figure_count(chart.most).text, chart.step->name,
		       page_time(chart.start + chart.bar_count * chart.step->seconds).text);
}
