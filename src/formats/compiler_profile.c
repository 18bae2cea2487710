#include "formats/compiler_profile.h"

#include "binary/debug_info.h"
#include "formats/count_lines.h"
#include "formats/count_probes.h"

/* Shares of the work that has no lines or probes. Assembly may be most of a program. But nearly all
 * is left when only a library had -g, as Rust's standard library always does. */
enum {
	UNPLACED_WARNING_PERCENT = 5,
	UNPLACED_MAX_PERCENT = 95,
};

static const char *style_name(unsigned style)
{
	static const char *const names[] = {
		[LINE_STYLE_PLAIN] = "lines and discriminators",
		[LINE_STYLE_FLOW_SENSITIVE] = "lines and flow-sensitive discriminators",
		[LINE_STYLE_PROBES] = "pseudo-probes",
		[LINE_STYLE_PROBES | LINE_STYLE_FLOW_SENSITIVE] = "flow-sensitive pseudo-probes",
		[LINE_STYLE_GCC] = "lines",
	};

	return names[style];
}

static unsigned llvm_style(const struct binary *binary)
{
	unsigned style = probes_exist(binary) ? LINE_STYLE_PROBES : LINE_STYLE_PLAIN;

	vec_foreach (symbol, &binary->symbols)
		if (strcmp(symbol->name, "__llvm_fs_discriminator__") == 0)
			return style | LINE_STYLE_FLOW_SENSITIVE;
	return style;
}

/* Only the newest build gets a warning, since the next one will have its flags. */
static int judge_unplaced(struct export_job *job, const struct unplaced *unplaced,
			  struct diag *diag)
{
	const struct line_profile *sum = job->state;
	double percent = percent_of(unplaced->work, unplaced->all_work);
	const struct function *hottest = unplaced->hottest;
	struct diag text;

	if (percent < UNPLACED_WARNING_PERCENT)
		return 0;
	diag_set(
		&text,
		"%.1f%% of the work is in code without %s, such as %.200s; build that code with %s",
		percent, unplaced->lack, hottest->symbol ? hottest->symbol : hottest->name,
		unplaced->flags);
	if (percent > UNPLACED_MAX_PERCENT)
		return diag_fail(diag, -ENODATA, "%s", text.text);
	if (!sum->build_count)
		writer_printf(&job->summary, "warning: %s\n", text.text);
	return 0;
}

static int add_counts(struct export_job *job, const struct address_counts *counts, unsigned style,
		      double weight, struct diag *diag)
{
	struct line_profile *sum = job->state;
	struct unplaced unplaced = { 0 };
	struct arena names = { 0 };
	struct line_body root = { 0 };
	struct probes probes = { 0 };
	int ret;

	if (sum->build_count && style != sum->style)
		return diag_fail(
			diag, -EINVAL,
			"it is built for %s, and a newer build for %s; export one of them by its file",
			style_name(style), style_name(sum->style));
	ret = style & LINE_STYLE_PROBES
		      ? count_probes(counts, &probes, &root, &unplaced, diag)
		      : count_lines(counts, style, &names, &root, &unplaced, diag);
	if (ret < 0)
		goto out;
	ret = judge_unplaced(job, &unplaced, diag);
	if (ret < 0)
		goto out;
	if (!root.total) {
		ret = diag_fail(diag, -ENODATA, "none of the code that ran has %s",
				style & LINE_STYLE_PROBES ? "probes" : "source lines");
		goto out;
	}
	sum->style = style;
	ret = line_profile_add(sum, &root, weight) < 0 ? diag_nomem(diag) : 0;
out:
	line_body_free(&root);
	probes_free(&probes);
	arena_free(&names);
	return ret;
}

static int take(struct export_job *job, const struct export_source *source,
		const struct trace_list *traces, double weight, bool is_gcc, struct diag *diag)
{
	struct address_counts counts = { .is_for_lines = true };
	int ret;

	if (!job->state)
		job->state = calloc(1, sizeof(struct line_profile));
	if (!job->state)
		return diag_nomem(diag);
	ret = address_counts_make(&counts, source, job->kind, traces, diag);
	if (ret < 0)
		goto out;
	ret = add_counts(job, &counts, is_gcc ? LINE_STYLE_GCC : llvm_style(counts.binary), weight,
			 diag);
	if (ret < 0)
		diag_prepend(diag, "%s%s",
			     counts.binary == source->binary ? "" : "the original of ",
			     source->name);
out:
	address_counts_free(&counts);
	return ret;
}

int compiler_profile_take_llvm(struct export_job *job, const struct export_source *source,
			       const struct trace_list *traces, double weight, struct diag *diag)
{
	return take(job, source, traces, weight, false, diag);
}

int compiler_profile_take_gcc(struct export_job *job, const struct export_source *source,
			      const struct trace_list *traces, double weight, struct diag *diag)
{
	return take(job, source, traces, weight, true, diag);
}

static int check_lines(const struct export_source *source, struct diag *diag)
{
	const struct binary *binary = source->binary->bat ? source->original : source->binary;

	if (!binary || !debug_info_exists(binary))
		return diag_fail(diag, -ENODATA, "%s has no source lines at hand", source->name);
	return 0;
}

int compiler_profile_finish(struct export_job *job, struct diag *diag)
{
	struct line_profile *profile = job->state;

	if (!profile)
		return check_lines(job->request.sources, diag);
	if (line_profile_finish(profile) < 0)
		return diag_nomem(diag);
	writer_printf(&job->summary, "for the compiler: %zu function%s, by %s\n",
		      profile->root.inlinees.count, profile->root.inlinees.count == 1 ? "" : "s",
		      style_name(profile->style));
	return 0;
}

void compiler_profile_release(void *state)
{
	if (state)
		line_profile_free(state);
	free(state);
}
