#include "formats/compiler_profile.h"

#include "formats/count_lines.h"
#include "formats/count_probes.h"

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

static int add_counts(struct line_profile *sum, const struct address_counts *counts, unsigned style,
		      double weight, struct diag *diag)
{
	struct line_body root = { 0 };
	struct probes probes = { 0 };
	int ret;

	if (sum->build_count && style != sum->style)
		return diag_fail(diag, -EINVAL, "it is built for %s, and a newer build for %s",
				 style_name(style), style_name(sum->style));
	ret = style & LINE_STYLE_PROBES ? count_probes(counts, &probes, &root, diag)
					: count_lines(counts, style, &root, diag);
	if (ret < 0)
		goto out;
	if (!root.total) {
		ret = diag_fail(diag, -ENODATA,
				"none of the code that ran has %s; build that code with -g",
				style & LINE_STYLE_PROBES ? "probes" : "source lines");
		goto out;
	}
	sum->style = style;
	ret = line_profile_add(sum, &root, weight) < 0 ? diag_nomem(diag) : 0;
out:
	line_body_free(&root);
	probes_free(&probes);
	return ret;
}

int compiler_profile_write(const struct export_job *job, bool is_gcc,
			   int (*write)(const struct line_profile *profile, struct writer *out,
					struct diag *diag),
			   struct writer *out, struct diag *diag)
{
	struct address_counts counts = { 0 };
	struct line_profile profile = { 0 };
	int ret = address_counts_make(&counts, job->request.sources, job->kind, &job->traces, diag);

	if (ret < 0)
		goto out;
	ret = add_counts(&profile, &counts, is_gcc ? LINE_STYLE_GCC : llvm_style(counts.binary), 1,
			 diag);
	if (ret < 0)
		goto out;
	ret = line_profile_finish(&profile) < 0 ? diag_nomem(diag) : write(&profile, out, diag);
out:
	line_profile_free(&profile);
	address_counts_free(&counts);
	return ret;
}
