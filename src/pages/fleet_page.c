#include "pages/fleet_page.h"

#include "pages/arrivals_page.h"
#include "pages/chart.h"

enum {
	MAX_PROGRAMS_SHOWN = 200,
	/* Of each kind, so that many of one kind hide no other. */
	MAX_FINDINGS_SHOWN = 8,
	MAX_BUILDS_SHOWN = 50,
};

/* Small parts */

static void write_program_link(struct page *page, const struct program *program)
{
	page_link(page, "/programs/", program->name, "", NULL);
	markup(page->out, "<a href='%s'><b>%s</b></a>", page_href(page), program->name);
}

static void write_verdict(struct writer *out, struct verdict verdict)
{
	markup(out, "<span class='mood %s'>%s</span>", verdict_words[verdict.kind].grade,
	       verdict_describe(&verdict).text);
}

static struct sentence age_of(const struct fleet *fleet, const struct activity *activity)
{
	struct sentence age = { "never" };

	if (activity->kinds)
		snprintf(age.text, sizeof(age.text), "%s ago",
			 when_span(fleet->now - activity->last_time).text);
	return age;
}

static struct figure lost_share(const struct losses *losses)
{
	return losses->lost || losses->kept ? figure_share(losses_percent(losses), 100)
					    : (struct figure){ "no report" };
}

static const char *recent_words(const struct page *page)
{
	return *page->since ? "in the selection" : "in the last day";
}

static struct chart empty_chart(const struct fleet *fleet)
{
	return (struct chart){ .start = fleet->bars_since,
			       .step_s = fleet->bar_s,
			       .end = fleet->now,
			       .bar_count = FLEET_BARS,
			       .unit = "seconds of CPU time" };
}

static void add_to_chart(struct chart *chart, const struct fleet_file *file, bool is_marked)
{
	for (size_t bar = 0; file->bars && bar < FLEET_BARS; bar++) {
		chart->values[bar] += (double)file->bars[bar];
		chart->marked[bar] += is_marked ? (double)file->bars[bar] : 0;
	}
}

static void write_program_chart(struct page *page, const struct fleet *fleet,
				const struct program *program, bool is_small)
{
	struct chart chart = empty_chart(fleet);

	vec_foreach (build, &program->builds)
		vec_foreach (file, &(*build)->files)
			add_to_chart(&chart, file, file == program->newcomer);
	chart_draw(page, &chart, is_small);
}

static void write_finding(struct page *page, const struct fleet *fleet,
			  const struct program *program, enum finding finding, bool is_named)
{
	markup(page->out, "\n<tr><td><b class='mood %s'>%s</b>", finding_words[finding].grade,
	       finding_words[finding].title);
	if (is_named) {
		markup(page->out, "<td class='prose'>");
		write_program_link(page, program);
	}
	markup(page->out, "<td class='wide'>%s", program_describe(fleet, program, finding).text);
}

static void write_age_card(struct page *page, const struct fleet *fleet,
			   const struct activity *activity)
{
	bool has_stopped = activity->kinds && fleet->now - activity->last_time > FLEET_RECENT_S;

	page_card(page->out, has_stopped ? "bad" : "", "Age of the newest profile",
		  activity->kinds ? when_span(fleet->now - activity->last_time).text : "none");
	markup(page->out, "%s</div>", activity->kinds ? page_time(activity->last_time).text : "");
}

static void write_loss_card(struct page *page, const struct losses *losses)
{
	page_card(page->out, "", "Samples lost on hosts", lost_share(losses).text);
	markup(page->out, "%s</div>", recent_words(page));
}

static void write_losses(struct page *page, const struct losses *losses)
{
	if (!losses->lost)
		return;
	markup(page->out,
	       "<section><h2>Samples lost on hosts <small>%s</small></h2>"
	       "<table class='list'><tr><th class='wide'>Reason<th class='n'>Samples<th class='n'>Share of all",
	       recent_words(page));
	vec_foreach (reason, &losses->reasons)
		markup(page->out, "\n<tr><td class='wide'>%s<td class='n'>%s<td class='n'>%s",
		       loss_describe(reason->name), figure_count((double)reason->samples).text,
		       figure_share((double)reason->samples,
				    (double)losses->lost + (double)losses->kept)
			       .text);
	markup(page->out, "</table></section>\n");
}

/* The front page */

static void write_fleet_cards(struct page *page, const struct fleet *fleet)
{
	size_t live = 0, ready = 0, unchecked = 0, faulty = 0;

	vec_foreach (program, &fleet->programs) {
		live += (*program)->activity.is_live;
		ready += program_verdict(*program).kind == PROFILE_READY;
		unchecked += program_verdict(*program).kind == PROFILE_UNCHECKED;
		faulty += program_has_fault(*program);
	}
	markup(page->out, "<div class='cards'>");
	page_card(page->out, faulty ? "bad" : "good", "Programs with a fault",
		  figure_count((double)faulty).text);
	markup(page->out, "of %zu</div>", fleet->programs.count);
	page_card(page->out, "", "Ready for BOLT", figure_count((double)ready).text);
	if (unchecked)
		markup(page->out, "and %zu not checked yet", unchecked);
	else
		markup(page->out, "by their newest build");
	markup(page->out, "</div>");
	page_card(page->out, "", "Sending profiles", figure_count((double)live).text);
	markup(page->out, "%s</div>", recent_words(page));
	write_age_card(page, fleet, &fleet->activity);
	write_loss_card(page, &fleet->losses);
	markup(page->out, "</div>\n");
}

static void write_fleet_findings(struct page *page, const struct fleet *fleet)
{
	unsigned findings = 0;

	vec_foreach (program, &fleet->programs)
		findings |= (*program)->findings;
	if (!findings)
		return;
	markup(page->out, "<section><h2>Needs attention</h2><table class='list'>");
	for (enum finding finding = 0; finding < FINDING_COUNT; finding++) {
		size_t count = 0;

		vec_foreach (program, &fleet->programs)
			if (program_has(*program, finding) && count++ < MAX_FINDINGS_SHOWN)
				write_finding(page, fleet, *program, finding, true);
		if (count > MAX_FINDINGS_SHOWN)
			markup(page->out, "\n<tr><td><td class='quiet' colspan='2'>and %zu more",
			       count - MAX_FINDINGS_SHOWN);
	}
	markup(page->out, "</table></section>\n");
}

static void write_refusals(struct page *page, const struct fleet *fleet)
{
	if (!fleet->refusals.count)
		return;
	markup(page->out, "<section><h2>Latest refusals</h2>");
	arrivals_page_write_table(page, fleet, &fleet->refusals);
	page_link(page, "/arrivals", "", "", NULL);
	markup(page->out,
	       "<p class='more'><a href='%s'>All arrivals and refusals</a></p></section>\n",
	       page_href(page));
}

static void write_program_row(struct page *page, const struct fleet *fleet,
			      const struct program *program)
{
	const struct activity *activity = &program->activity;
	struct writer *out = page->out;

	markup(out, "\n<tr><td class='prose'>");
	write_program_link(page, program);
	markup(out, "<br><small class='quiet'>%s</small><td class='n'>%s<td class='extra'>",
	       activity_describe_kinds(activity).text,
	       figure_share(activity->cpu_s, fleet->activity.cpu_s).text);
	write_program_chart(page, fleet, program, true);
	markup(out, "<td class='mood %s'>%s<td>%s<td class='n mood %s'>%s<td class='wide'>",
	       program_has(program, FINDING_STALLED) ? "bad" : "", age_of(fleet, activity).text,
	       program_describe_live(program).text,
	       program_has(program, FINDING_LOSSY) ? "bad" : "",
	       program->losses.lost || program->losses.kept ? lost_share(&program->losses).text
							    : "");
	write_verdict(out, program_verdict(program));
	markup(out, "<br><small class='quiet'>%s</small>",
	       program_next_step(fleet, program).words.text);
}

static void write_programs(struct page *page, const struct fleet *fleet)
{
	size_t count = fleet->programs.count;

	markup(page->out,
	       "<section><h2>Programs <small>by their share of the CPU time %s; "
	       "orange bars are what is being rolled out</small></h2>"
	       "<table class='list'><tr><th class='prose'>Program<th class='n'>CPU<th class='extra'>Over time<th>Newest profile<th>Running"
	       "<th class='n'>Lost<th class='wide'>Profile, and the next step",
	       recent_words(page));
	for (size_t i = 0; i < MIN(count, MAX_PROGRAMS_SHOWN); i++)
		write_program_row(page, fleet, fleet->programs.items[i]);
	markup(page->out, "</table>");
	if (count > MAX_PROGRAMS_SHOWN)
		markup(page->out,
		       "<p class='more quiet'>And %zu more, which lbrctl programs lists.</p>",
		       count - MAX_PROGRAMS_SHOWN);
	markup(page->out, "</section>\n");
}

void fleet_page_write(struct page *page, const struct fleet *fleet)
{
	struct chart chart = empty_chart(fleet);

	markup(page->out,
	       "<div class='title'><div><h1>Programs</h1><p class='quiet'>as of %s</p></div>",
	       page_time(fleet->now).text);
	page_selection(page, "/", "");
	markup(page->out, "</div>\n");
	if (!fleet->programs.count) {
		page_problem(page->out, "Nothing here yet",
			     "No program has traces in this selection. To send a recording, run: "
			     "lbrctl push perf.data");
		write_refusals(page, fleet);
		write_losses(page, &fleet->losses);
		return;
	}
	write_fleet_cards(page, fleet);
	write_fleet_findings(page, fleet);
	vec_foreach (file, &fleet->files)
		add_to_chart(&chart, file, false);
	markup(page->out, "<section><h2>Recorded CPU time</h2>");
	chart_draw(page, &chart, false);
	markup(page->out, "</section>\n");
	write_refusals(page, fleet);
	write_programs(page, fleet);
	write_losses(page, &fleet->losses);
}

/* One program */

static void write_program_cards(struct page *page, const struct fleet *fleet,
				const struct program *program)
{
	struct verdict verdict = program_verdict(program);

	markup(page->out, "<div class='cards'>");
	page_card(page->out, verdict_words[verdict.kind].grade, "Profile of the newest build",
		  verdict_describe(&verdict).text);
	markup(page->out, "Next: %s</div>", program_next_step(fleet, program).words.text);
	page_card(page->out, "", "Share of all CPU time",
		  figure_share(program->activity.cpu_s, fleet->activity.cpu_s).text);
	markup(page->out, "%s</div>", recent_words(page));
	page_card(page->out, "", "Running", program_describe_live(program).text);
	markup(page->out, "data: %s</div>", activity_describe_kinds(&program->activity).text);
	write_age_card(page, fleet, &program->activity);
	write_loss_card(page, &program->losses);
	markup(page->out, "</div>\n");
}

static void write_activity_cells(struct page *page, const struct fleet *fleet,
				 const struct program *program, const struct activity *activity)
{
	markup(page->out, "<td class='n'>%s<td>%s<td>%s",
	       figure_share(activity->cpu_s, program->activity.cpu_s).text,
	       activity->kinds ? page_time(activity->first_time).text : "",
	       age_of(fleet, activity).text);
}

static void write_file(struct page *page, const struct fleet *fleet,
		       const struct fleet_build *build, const struct fleet_file *file)
{
	struct page_binary binary = { .id = &file->id,
				      .parts = file->parts,
				      .is_bare = file->is_bare };

	page_link(page, "/binaries/", file->id.text, "", NULL);
	markup(page->out,
	       "\n<tr><td class='wide'><a href='%s' title='%s'><code>%s</code></a> %s"
	       "<br><small class='%s'>%s</small>",
	       page_href(page), file->id.text, id_short(&file->id).text, file->name,
	       fleet_file_is_missing(build, file) ? "mood bad" : "quiet",
	       page_badge_meaning(&binary));
	write_activity_cells(page, fleet, build->program, &file->activity);
	markup(page->out, "<td>");
}

/* Older builds may never be checked, so nothing is promised for them. */
static void write_build_verdict(struct page *page, const struct fleet_build *build)
{
	if (build->verdict.kind != PROFILE_UNCHECKED || build == build->program->builds.items[0])
		write_verdict(page->out, build->verdict);
}

static void write_build(struct page *page, const struct fleet *fleet,
			const struct fleet_build *build)
{
	const struct fleet_file *only = build->files.count == 1 ? build->files.items : NULL;

	if (only && id_equal(&only->id, &build->id)) {
		write_file(page, fleet, build, only);
		write_build_verdict(page, build);
		return;
	}
	page_link(page, "/binaries/", build->id.text, "", NULL);
	markup(page->out,
	       "\n<tr><td class='wide'><a href='%s' title='%s'><code>%s</code></a> "
	       "<b>with its BOLTed variants</b>",
	       page_href(page), build->id.text, id_short(&build->id).text);
	write_activity_cells(page, fleet, build->program, &build->activity);
	markup(page->out, "<td>");
	write_build_verdict(page, build);
	vec_foreach (file, &build->files)
		write_file(page, fleet, build, file);
}

static void write_builds(struct page *page, const struct fleet *fleet,
			 const struct program *program)
{
	markup(page->out,
	       "<section><h2>Builds <small>the running ones first, and then the newest"
	       "</small></h2><table class='list'><tr><th class='wide'>Build<th class='n'>CPU<th>First profile"
	       "<th>Newest profile<th>Profile");
	for (size_t i = 0; i < MIN(program->builds.count, MAX_BUILDS_SHOWN); i++)
		write_build(page, fleet, program->builds.items[i]);
	page_end_table(page, MAX_BUILDS_SHOWN, program->builds.count);
}

void fleet_page_write_program(struct page *page, const struct fleet *fleet,
			      const struct program *program)
{
	struct writer *out = page->out;

	markup(out, "<div class='title'><h1>%s</h1>", program->name);
	page_selection(page, "/programs/", program->name);
	markup(out, "</div>\n");
	write_program_cards(page, fleet, program);
	if (program->findings) {
		markup(out, "<section><h2>Needs attention</h2><table class='list'>");
		for (enum finding finding = 0; finding < FINDING_COUNT; finding++)
			if (program_has(program, finding))
				write_finding(page, fleet, program, finding, false);
		markup(out, "</table></section>\n");
	}
	if (program->builds.count) {
		markup(out, "<section><h2>Recorded CPU time <small>%s</small></h2>",
		       program->newcomer ? "orange bars are what is being rolled out" : "");
		write_program_chart(page, fleet, program, false);
		markup(out, "</section>\n");
		write_builds(page, fleet, program);
	}
	write_losses(page, &program->losses);
}
