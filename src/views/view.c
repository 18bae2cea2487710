#include "views/view.h"

const struct format view_of_functions = { .name = "this view" };
const struct format view_of_code = { .name = "this view", .skips_bat = true };
const struct format view_of_addresses = {
	.name = "this view",
	.skips_bat = true,
	.binary_is_optional = true,
};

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
	struct trace_choice choice;
	int ret = view_check_one_file(request, diag);

	if (ret < 0)
		return ret;
	ret = export_choose_traces(request, &choice, diag);
	if (ret < 0)
		return ret;
	*traces = export_find_traces(request->sources, choice.kind, choice.event);
	*kind = choice.kind;
	return 0;
}
