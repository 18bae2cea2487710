#include "views/view.h"

#include "base/quantity.h"
#include "export/choice.h"

enum {
	DEFAULT_LIMIT = 20,
	MIN_BLOCK_BYTES = 4,
	MAX_BLOCK_BYTES = 1 << 30,
};

const struct format view_of_functions = { .name = "this view" };
const struct format view_of_code = { .name = "this view", .skips_bat = true };
const struct format view_of_addresses = {
	.name = "this view",
	.skips_bat = true,
	.binary_is_optional = true,
};

const char *const measure_names[MEASURE_COUNT] = { "bytes", "calls", "mispredicts", "samples" };

static const char *const format_names[VIEW_FORMAT_COUNT] = { "text", "json", "svg", "csv",
							     "sections-csv" };

const char *view_media_type(enum view_format format)
{
	static const char *const types[VIEW_FORMAT_COUNT] = {
		"text/plain; charset=utf-8",
		"application/json",
		"image/svg+xml",
		"text/csv",
		"text/csv",
	};

	return types[format];
}

/* The index of @value among @names, or -EINVAL. */
static int parse_choice(const char *value, const char *const *names, int count, struct diag *diag)
{
	diag_set(diag, "'%.40s' is not one of", value);
	for (int i = 0; i < count; i++) {
		struct diag before = *diag;

		if (strcmp(value, names[i]) == 0)
			return i;
		diag_set(diag, "%s%s %s", before.text, i ? "," : "", names[i]);
	}
	return -EINVAL;
}

static int parse_format(const char *value, struct view_options *options, struct diag *diag)
{
	int count = options->export.format == &view_of_addresses ? VIEW_FORMAT_COUNT : VIEW_SVG;
	int ret = parse_choice(value, format_names, count, diag);

	options->format = ret < 0 ? options->format : (enum view_format)ret;
	return ret;
}

static int parse_sort(const char *value, struct view_options *options, struct diag *diag)
{
	int ret = parse_choice(value, measure_names, MEASURE_SAMPLES, diag);

	options->sort = ret < 0 ? options->sort : (enum measure)ret;
	return ret;
}

static int parse_limit(const char *value, struct view_options *options, struct diag *diag)
{
	int ret = quantity_parse(QUANTITY_NUMBER, value, 0, COUNT_MAX, &options->limit, diag);

	options->limit = options->limit ? options->limit : UINT64_MAX;
	return ret;
}

static int parse_block_size(const char *value, struct view_options *options, struct diag *diag)
{
	uint64_t bytes;

	if (quantity_parse(QUANTITY_SIZE, value, MIN_BLOCK_BYTES, MAX_BLOCK_BYTES, &bytes, diag) <
		    0 ||
	    !powerof2(bytes))
		return diag_fail(diag, -EINVAL, "'%.40s' is not a power of two from 4 to 1024M",
				 value);
	options->block_bytes = bytes;
	return 0;
}

static int parse_width(const char *value, struct view_options *options, struct diag *diag)
{
	return quantity_parse(QUANTITY_NUMBER, value, 0, COUNT_MAX, &options->width, diag);
}

static int parse_color(const char *value, struct view_options *options, struct diag *diag)
{
	static const char *const names[] = { "never", "always" };
	int ret = parse_choice(value, names, ARRAY_SIZE(names), diag);

	options->color = ret > 0;
	return ret;
}

static int parse_function(const char *value, struct view_options *options, struct diag *diag)
{
	(void)diag;
	options->function = value;
	return 0;
}

static const struct {
	const char *name;
	int (*parse)(const char *value, struct view_options *options, struct diag *diag);
} parsers[] = {
	{ "format", parse_format },	    { "sort", parse_sort },   { "limit", parse_limit },
	{ "block-size", parse_block_size }, { "width", parse_width }, { "color", parse_color },
	{ "function", parse_function },
};

struct view_options view_options_default(const struct format *needs)
{
	struct view_options options = {
		.export = export_options_default(),
		.limit = DEFAULT_LIMIT,
		.function = "",
	};

	options.export.format = needs;
	return options;
}

int view_options_set(struct view_options *options, const char *name, const char *value,
		     struct diag *diag)
{
	for (size_t i = 0; i < ARRAY_SIZE(parsers); i++) {
		if (strcmp(parsers[i].name, name) != 0)
			continue;
		if (parsers[i].parse(value, options, diag) < 0)
			return diag_wrap(diag, -EINVAL, "%s", name);
		return 0;
	}
	return export_options_set(&options->export, name, value, diag);
}

int view_check_one_file(const struct export_request *request, struct diag *diag)
{
	if (request->source_count > 1)
		return diag_fail(diag, -ENOTUNIQ,
				 "this view shows one file, but the traces are of %zu BOLTed "
				 "variants; name one, such as %s",
				 request->source_count, request->sources->id.text);
	return 0;
}

int view_choose_traces(const struct export_request *request, const struct trace_list **traces,
		       enum trace_kind *kind, struct diag *diag)
{
	struct export_job job = { .request = *request };
	int ret = view_check_one_file(request, diag);

	if (ret == 0)
		ret = choice_make(&job, diag);
	writer_free(&job.summary);
	if (ret < 0)
		return ret;
	*traces = choice_list(request->sources->traces, job.kind, job.event);
	*kind = job.kind;
	return 0;
}
