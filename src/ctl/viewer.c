#include "ctl/viewer.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

static bool is_for_terminal(const struct invocation *invocation)
{
	return (!invocation->output || strcmp(invocation->output, "-") == 0) &&
	       isatty(STDOUT_FILENO);
}

static const char *color_of(const struct invocation *invocation, const char *given)
{
	const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");

	if (given && strcmp(given, "auto") != 0)
		return given;
	if (!is_for_terminal(invocation) || (refusal && *refusal) ||
	    (terminal && strcmp(terminal, "dumb") == 0))
		return NULL;
	return "always";
}

/* Where none is given, a picture's or a table's file name tells. */
static const char *format_of(const struct viewer *viewer, const struct invocation *invocation)
{
	static const char *const formats[] = { "json", "svg", "csv" };
	const struct viewer_settings *settings = invocation->settings;
	const char *suffix = invocation->output ? strrchr(invocation->output, '.') : NULL;

	if (invocation->json)
		return "json";
	if (settings->format || viewer->needs != &view_of_addresses || !suffix)
		return settings->format;
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (strcmp(suffix + 1, formats[i]) == 0)
			return formats[i];
	return NULL;
}

/* What a row of a command's options passes on from @settings, or NULL. */
static const char *value_of(const struct command_option *row,
			    const struct viewer_settings *settings)
{
	const void *field = (const char *)settings + row->offset;

	if (row->parse == option_switch)
		return *(const bool *)field ? "1" : NULL;
	return row->parse == option_text ? *(const char *const *)field : NULL;
}

static int check_settings(const struct viewer *viewer, const struct viewer_settings *settings,
			  struct diag *diag)
{
	struct view_options options = view_options_default(viewer->needs);

	for (const struct command_option *row = viewer->command->options; row->name; row++) {
		const char *value = value_of(row, settings);

		if (value && view_options_set(&options, row->name, value, diag) < 0)
			return -EUSAGE;
	}
	return 0;
}

static void add_settings(struct writer *target, const struct viewer *viewer,
			 const struct viewer_settings *settings)
{
	for (const struct command_option *row = viewer->command->options; row->name; row++)
		if (row->offset != VIEWER_FIELD(format) && value_of(row, settings))
			url_add_parameter(target, row->name, value_of(row, settings));
	if (settings->format)
		url_add_parameter(target, "format", settings->format);
}

static void add_width(struct writer *target, const struct invocation *invocation)
{
	struct winsize size;

	if (!is_for_terminal(invocation) || ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0)
		return;
	url_add_parameter(target, "width", "");
	writer_printf(target, "%u", size.ws_col);
}

int viewer_run(const struct viewer *viewer, const struct invocation *invocation, struct diag *diag)
{
	struct viewer_settings settings = *(const struct viewer_settings *)invocation->settings;
	struct writer target = { 0 };
	int ret;

	if (invocation->json && settings.format && strcmp(settings.format, "json") != 0)
		return diag_fail(diag, -EUSAGE, "--json and --format contradict each other");
	settings.format = format_of(viewer, invocation);
	settings.color = color_of(invocation, settings.color);
	ret = check_settings(viewer, &settings, diag);
	if (ret == 0)
		ret = query_start(&target, invocation, viewer->binary, viewer->command->name, diag);
	if (ret == 0 && viewer->extend)
		ret = viewer->extend(&target, invocation, diag);
	add_settings(&target, viewer, &settings);
	if (!viewer->is_page)
		add_width(&target, invocation);
	if (ret == 0)
		ret = query_download(invocation, SERVICE_QUERY, &target, diag);
	writer_free(&target);
	return ret;
}
