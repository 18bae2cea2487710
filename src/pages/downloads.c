#include "pages/downloads.h"

#include "base/url.h"
#include "binary/debug_info.h"
#include "formats/formats.h"

enum {
	/* Reading the lines of all that ran would take seconds. */
	MAX_FUNCTIONS_TRIED = 64
};

static void write_download(struct page *page, const struct page_binary *binary, const struct id *id,
			   const char *view, const char *format)
{
	url_add_parameter(page_link(page, "/v1/binaries/", id->text, view, NULL), "format", format);
	markup(page->out, "<a class='chip' href='%s' download='%s.%s'>%s%s</a>", page_href(page),
	       page_binary_name(binary), format, strcmp(view, "/heatmap") == 0 ? "heat map " : "",
	       format);
}

/* Whether an export of @source alone would keep most of its weight. */
static bool stands_alone(const struct export_job *job, const struct export_source *source)
{
	double used = 0, lost = 0;
	bool is_used = false;

	vec_foreach (entry, &job->entries) {
		if (!id_equal(&entry->key.binary, &source->id))
			continue;
		is_used |= entry->is_used;
		used += entry->is_used ? entry->weight : 0;
		lost += entry->error ? entry->weight : 0;
	}
	return is_used && used >= lost;
}

/* Fails unless one of a sample of the functions that ran in @source has source lines. Those of a
 * BOLTed binary are its original's. */
static int find_lines(const struct export_job *job, const struct export_source *source)
{
	const struct binary *binary = source->binary->bat ? source->original : source->binary;
	const struct profile *profile = job->samples.edges.count ? &job->samples : &job->profile;
	size_t stride = profile->functions.count / MAX_FUNCTIONS_TRIED + 1;

	for (size_t i = 0; i < profile->functions.count; i += stride) {
		const struct profile_function *entry = &profile->functions.items[i];
		uint32_t index = FUNCTION_NONE;
		const struct unit *unit = NULL;
		struct diag diag;
		int ret;

		if (entry->binary == binary)
			index = profile_function_index(entry);
		else if (binary_function_named(binary, entry->function->name, &index) < 0)
			return -ENOMEM;
		if (index == FUNCTION_NONE)
			continue;
		ret = debug_info_units(binary, &binary->functions.items[index].address, 1, &unit,
				       &diag);
		if (ret < 0 || unit)
			return ret;
	}
	return -ENODATA;
}

static int try_check(const struct format *format, const struct export_job *job)
{
	/* A format's check may add to the summary, which is not ours to change. */
	struct export_job trial = *job;
	struct writer output = { 0 };
	struct diag diag;
	int ret;

	trial.summary = (struct writer){ 0 };
	ret = format->check ? format->check(&trial, &diag) : 0;
	/* A list of names is short, and only writing it tells whether it is empty. */
	if (ret == 0 && format->names_only)
		ret = format->write(&trial, &output, &diag);
	if (ret == 0)
		ret = output.error;
	writer_free(&output);
	writer_free(&trial.summary);
	return ret;
}

/* Fails if an export of @format would. */
static int try_format(const struct format *format, const struct export_job *job)
{
	const struct export_source *first = job->request.sources;
	bool needs_runs = format->take || (format->is_raw && !format->is_recorded);
	bool has_runs = job->fit.runs > job->fit.outside_runs || export_is_sampled(job) ||
			job->inferred_percent > 0;
	int ret;

	if ((needs_runs && !has_runs) || (format->is_raw && !stands_alone(job, first)))
		return -ENODATA;
	ret = try_check(format, job);
	return ret == 0 && format->take ? find_lines(job, first) : ret;
}

static void write_profiles(struct page *page, const struct page_binary *binary,
			   const struct export_job *job)
{
#define FORMAT_ADDRESS(name) &format_##name,
	static const struct format *const formats[] = { FORMATS(FORMAT_ADDRESS) };

	/* The page shows what does not fit, but an export refuses it. */
	if (job->request.options.max_misfit_percent > options_default().export.max_misfit_percent)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		/* A format that holds addresses is of one file. */
		const struct id *id = formats[i]->is_raw ? &job->request.sources->id : binary->id;
		int ret = try_format(formats[i], job);

		if (ret == -ENOMEM)
			page->out->error = ret;
		if (ret == 0)
			write_download(page, binary, id, "/profile", formats[i]->name);
	}
}

void downloads_write(struct page *page, const struct page_binary *binary,
		     const struct export_job *job, const struct id *mapped)
{
	markup(page->out, "<section><h2>Downloads</h2><p class='chips'>");
	if (job)
		write_profiles(page, binary, job);
	if (*mapped->text) {
		write_download(page, binary, mapped, "/heatmap", "svg");
		write_download(page, binary, mapped, "/heatmap", "csv");
	}
	page_link(page, "/v1/binaries/", binary->id->text, "/report", NULL);
	markup(page->out, "<a class='chip' href='%s' download='%s.html'>report</a></p></section>\n",
	       page_href(page), page_binary_name(binary));
}
