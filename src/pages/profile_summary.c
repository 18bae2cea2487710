#include "pages/profile_summary.h"

#include "fleet/verdict.h"

enum {
	MAX_SOURCES_SHOWN = 20
};

static void write_verdict(struct writer *out, const struct export_job *job)
{
	struct verdict verdict = verdict_of_job(job);

	page_card(out, verdict_words[verdict.kind].grade, "Profile",
		  verdict_words[verdict.kind].title);
	if (verdict.kind == PROFILE_MISFIT)
		markup(out, "Was it taken on another build? It cannot be downloaded.");
	else if (verdict.kind == PROFILE_READY)
		markup(out, "There is enough, and it fits.");
	else if (verdict.kind == PROFILE_THIN)
		markup(out, "About %.1f times as much; %s of the work is unseen.",
		       job->readiness.times_more,
		       figure_share(job->readiness.unseen_percent, 100).text);
	else
		markup(out, "Branches alone have no density.");
	markup(out, "</div>");
}

/* Counts outside the binary are not held against the fit unless they are most, so both are told. */
static void write_fit(struct writer *out, const struct fit *fit)
{
	page_card(out, "", "Fit", figure_share(100 - fit_misfit_percent(fit), 100).text);
	markup(out, "of counts match the code");
	if (fit->outside > 0)
		markup(out, "; %s of all lie outside it",
		       figure_share(fit->outside, fit->total).text);
	markup(out, "</div>");
}

void profile_summary_write_cards(struct page *page, const struct export_job *job)
{
	size_t functions = job->profile.functions.count;
	struct writer *out = page->out;

	markup(out, "<div class='cards'>");
	write_verdict(out, job);
	write_fit(out, &job->fit);
	page_card(out, "", "Density", figure_count(job->readiness.density).text);
	if (job->readiness.needs_density)
		markup(out, "BOLT advises %g</div>", DENSITY_ADVISED);
	else
		markup(out, "plain samples have no minimum</div>");
	if (export_is_sampled(job))
		page_card(out, "", "Samples", figure_count(job->fit.total).text);
	else
		page_card(out, "", job->inferred_percent > 0 ? "Branches and samples" : "Branches",
			  figure_count(job->fit.total).text);
	markup(out, "in %zu function%s", functions, plural(functions));
	if (job->inferred_percent > 0)
		markup(out, "; %s of the profile is inferred",
		       figure_share(job->inferred_percent, 100).text);
	markup(out, "</div>");
	page_card(out, "", "Batches used", figure_count((double)job->span.batches).text);
	markup(out, "up to %s</div></div>\n", page_time(job->span.last_time).text);
}

/* An entry's own remark gives the remedy in options, which a page does not have. */
static const char *explain_absence(const struct export_job *job, const struct summary_entry *entry)
{
	if (entry->error == -ENOPKG)
		return "a file is missing";
	if (entry->error == -ERANGE || entry->misfit_percent > 0)
		return "they do not fit the code";
	if (entry->error)
		return "they cannot be used";
	for (size_t i = 0; i < job->request.source_count; i++)
		if (job->request.sources[i].problem &&
		    id_equal(&job->request.sources[i].id, &entry->key.binary))
			return id_is_variant(&entry->key.binary) ? "they are of another variant"
								 : "they fit no BOLTed file here";
	return "they are of another kind or event";
}

static void write_source(struct page *page, const struct export_job *job,
			 const struct summary_entry *entry, double used)
{
	markup(page->out,
	       "\n<tr><td class='wide'>%s <code class='quiet'>%s</code><td>%s %s"
	       "<td class='n'>%s<td class='n'>%s",
	       strcmp(entry->name, entry->key.binary.text) == 0 ? "" : entry->name,
	       id_short(&entry->key.binary).text, trace_kind_name(entry->key.kind),
	       entry->key.event, figure_count((double)entry->span.batches).text,
	       figure_count((double)entry->count).text);
	if (entry->is_used)
		markup(page->out, "<td class='n'>%s", figure_share(entry->weight, used).text);
	else
		markup(page->out, "<td class='n prose mood poor'>Left out: %s",
		       explain_absence(job, entry));
}

void profile_summary_write_sources(struct page *page, const struct export_job *job,
				   const struct id *id)
{
	const struct summary_entries *entries = &job->entries;
	double used = summary_weight(entries, true);

	if (entries->count == 1 && id_equal(&entries->items->key.binary, id))
		return;
	markup(page->out,
	       "<section><h2>What the profile is made of</h2><table class='list'><tr><th class='wide'>File<th>Kind"
	       "<th class='n'>Batches<th class='n'>Counts<th class='n'>Share, by CPU time");
	for (size_t i = 0; i < MIN(entries->count, MAX_SOURCES_SHOWN); i++)
		write_source(page, job, &entries->items[i], used);
	page_end_table(page, MAX_SOURCES_SHOWN, entries->count);
}
