#include "pages/chart.h"

enum {
	MIN_BARS = 36,
	BAR_PITCH = 10,
	HEIGHT = 100,
	/* So that a little can be told from nothing. */
	MIN_BAR_HEIGHT = 4,
};

/* Batches may be dated a little ahead, and are shown too. */
static void choose_axis(struct chart *chart, const struct page_timeline *axis,
			const struct selection *selection)
{
	int64_t now = time(NULL), since = axis->items->since, last;

	chart->end = selection->until ? MIN(selection->until - 1, now) : now;
	vec_foreach (window, axis)
		chart->end = MAX(chart->end, window->last_time);
	chart->step_s = when_round_step((chart->end - since) / (CHART_MAX_BARS - 1));
	last = chart->end / chart->step_s;
	chart->bar_count =
		(unsigned)MIN(MAX(last + 1 - since / chart->step_s, MIN_BARS), CHART_MAX_BARS);
	chart->start = (last + 1 - chart->bar_count) * chart->step_s;
}

/* A window that is longer than a bar is spread over its bars, up to its last batch. */
static void add_window(struct chart *chart, const struct page_totals *window)
{
	int64_t since = window->since - chart->start, until = window->last_time + 1 - chart->start;

	for (int64_t bar = MAX(since, 0) / chart->step_s; bar < chart->bar_count; bar++) {
		int64_t start = bar * chart->step_s;
		int64_t overlap = MIN(until, start + chart->step_s) - MAX(since, start);

		if (overlap <= 0)
			return;
		chart->values[bar] +=
			(double)window->count * (double)overlap / (double)(until - since);
	}
}

static struct figure figure_value(double value)
{
	struct figure figure;

	if (value >= 10 || value == floor(value))
		return figure_count(value);
	snprintf(figure.text, sizeof(figure.text), "%.2g", value);
	return figure;
}

static void begin_bar(struct writer *out, unsigned bar, double share, bool is_marked)
{
	markup(out, "<rect x='%u' y='%.0f' width='%u' height='%u'", bar * BAR_PITCH + 1,
	       HEIGHT - MAX(HEIGHT * share, MIN_BAR_HEIGHT), BAR_PITCH - 2, HEIGHT);
	writer_text(out, is_marked ? " class='marked'>" : ">");
}

static void write_bar(struct writer *out, const struct chart *chart, unsigned bar, double most,
		      bool is_small)
{
	begin_bar(out, bar, chart->values[bar] / most, false);
	if (!is_small)
		markup(out, "<title>%s: %s</title>",
		       page_time(chart->start + bar * chart->step_s).text,
		       figure_value(chart->values[bar]).text);
	markup(out, "</rect>");
	if (chart->marked[bar] <= 0)
		return;
	begin_bar(out, bar, chart->marked[bar] / most, true);
	markup(out, "</rect>");
}

void chart_draw(struct page *page, const struct chart *chart, bool is_small)
{
	struct writer *out = page->out;
	double most = 0;

	for (unsigned bar = 0; bar < chart->bar_count; bar++)
		most = MAX(most, chart->values[bar]);
	markup(out,
	       "<svg class='%s' role='img' aria-label='%s over time' viewBox='0 0 %u %u' "
	       "preserveAspectRatio='none'>",
	       is_small ? "spark" : "chart", chart->unit, chart->bar_count * BAR_PITCH, HEIGHT);
	for (unsigned bar = 0; bar < chart->bar_count; bar++)
		if (chart->values[bar] > 0)
			write_bar(out, chart, bar, most, is_small);
	markup(out, "</svg>");
	if (is_small)
		return;
	markup(out, "<p class='axis'><span>%s</span><span>", page_time(chart->start).text);
	if (most > 0)
		markup(out, "up to %s %s in %s", figure_value(most).text, chart->unit,
		       when_span(chart->step_s).text);
	else
		markup(out, "nothing was recorded in this time");
	markup(out, "</span><span>%s</span></p>", page_time(chart->end).text);
}

void chart_write(struct page *page, const struct page_timeline *timeline,
		 const struct page_timeline *axis, bool is_small)
{
	struct chart chart = { .unit = "counts" };

	if (!timeline->count || !axis->count) {
		markup(page->out, "<span class='quiet'>No traces.</span>");
		return;
	}
	choose_axis(&chart, axis, &page->options->selection);
	vec_foreach (window, timeline)
		add_window(&chart, window);
	chart_draw(page, &chart, is_small);
}
