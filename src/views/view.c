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

static int check_one_file(const struct export_request *request, struct diag *diag)
{
	if (export_usable_sources(request) > 1)
		return diag_fail(diag, -ENOTUNIQ,
				 "this view shows one file, but the traces are of %zu BOLTed "
				 "variants; name one, such as %s",
				 export_usable_sources(request), request->sources->id.text);
	return 0;
}

int view_weigh(const struct export_request *request, struct weights *weights, struct diag *diag)
{
	struct export_options options = request->options;
	int ret = check_one_file(request, diag);

	options.no_infer |= !request->sources->binary;
	return ret < 0 ? ret : weights_init(weights, &options, request->sources, 1, diag);
}
