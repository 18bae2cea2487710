/* perf2bolt - lbrctl convert, with the command line and the results of LLVM's tool.
 *
 * So it infers nothing, uses either branches or plain samples as it is told, and fails neither for
 * misfits nor for an empty profile.
 */
#include "compat/stand_in.h"
#include "ctl/arguments.h"
#include "ctl/convert.h"

struct settings {
	const char *profile, *output, *format, *pid;
	bool wants_samples, imputes, ignores_build_id;
};

#define SETS(member) offsetof(struct settings, member), NULL
#define IGNORED TOOL_IGNORES, NULL
#define ONLY(value) TOOL_IGNORES, value

static const struct tool_option options[] = {
	{ "p", "FILE", SETS(profile) },
	{ "perfdata", "FILE", SETS(profile) },
	{ "o", "FILE", SETS(output) },
	{ "ba", NULL, SETS(wants_samples) },
	{ "basic-events", NULL, SETS(wants_samples) },
	{ "nl", NULL, SETS(wants_samples) },
	{ "ignore-build-id", NULL, SETS(ignores_build_id) },
	{ "impute-trace-fall-through", NULL, SETS(imputes) },
	{ "pid", "PID", SETS(pid) },
	{ "profile-format", "FORMAT", SETS(format) },
	{ "pa", NULL, IGNORED }, /* the content tells the format */
	{ "aggregate-only", NULL, IGNORED },
	{ "lite", NULL, IGNORED },
	{ "show-density", NULL, IGNORED },
	{ "strict", NULL, IGNORED },
	{ "time-aggr", NULL, IGNORED },
	{ "v", "LEVEL", IGNORED },
	{ "filter-mem-profile", NULL, ONLY("1") },
	{ "ignore-interrupt-lbr", NULL, ONLY("1") },
	{ "parse-mem-profile", NULL, ONLY("1") },
	{ 0 },
};

/* Empties the groups of @kind, and returns how many traces they had. */
static size_t drop_kind(struct trace_set *traces, enum trace_kind kind)
{
	size_t dropped = 0;

	vec_foreach (group, traces) {
		if ((*group)->key.kind != kind)
			continue;
		dropped += (*group)->traces.count;
		(*group)->traces.count = 0;
	}
	return dropped;
}

static bool has_kind(const struct trace_set *traces, enum trace_kind kind)
{
	vec_foreach (group, traces)
		if ((*group)->key.kind == kind && (*group)->traces.count)
			return true;
	return false;
}

static int choose_branches(struct trace_set *traces, struct diag *diag)
{
	if (drop_kind(traces, TRACE_SAMPLES) && !has_kind(traces, TRACE_BRANCHES))
		return diag_fail(diag, -EINVAL,
				 "the profile has plain samples and no branches; give -ba");
	return 0;
}

/* LLVM's tool sums the samples of all events, and lists their names. */
static int choose_samples(struct trace_set *traces, struct diag *diag)
{
	struct trace_group *sum = NULL;

	if (drop_kind(traces, TRACE_BRANCHES) && !has_kind(traces, TRACE_SAMPLES))
		return diag_fail(diag, -EINVAL,
				 "the profile has branches and no plain samples; leave -ba out");
	vec_foreach (group, traces) {
		const char *event = (*group)->key.event;

		if ((*group)->key.kind != TRACE_SAMPLES || !(*group)->traces.count)
			continue;
		if (!sum) {
			sum = *group;
			continue;
		}
		if (trace_list_merge(&sum->traces, &(*group)->traces) < 0)
			return diag_nomem(diag);
		(*group)->traces.count = 0;
		if (*event && strlen(sum->key.event) + 1 + strlen(event) < TRACE_EVENT_SIZE)
			stpcpy(stpcpy(strchr(sum->key.event, '\0'), *sum->key.event ? " " : ""),
			       event);
	}
	return 0;
}

static int convert(const struct settings *settings, const char *elf, struct diag *diag)
{
	static const struct command *const commands[] = { &command_convert, NULL };
	const char *words[20] = {
		"lbrctl",	   "convert", "--max-misfit=100", "--no-infer", "-p",
		settings->profile, "-o",      settings->output,	  "--format",	settings->format
	};
	struct convert_rules rules = { settings->wants_samples ? choose_samples : choose_branches,
				       .allows_empty = true };
	struct arguments arguments = { .commands = commands };
	int count = 0, ret;

	while (words[count])
		count++;
	if (settings->pid && strcmp(settings->pid, "0") != 0) {
		words[count++] = "--pid";
		words[count++] = settings->pid;
	}
	if (settings->imputes)
		words[count++] = "--impute";
	if (settings->ignores_build_id)
		words[count++] = "--ignore-build-id";
	words[count++] = "--";
	words[count++] = elf;
	ret = arguments_parse(&arguments, count, (char **)words, diag);
	arguments.invocation.options.export.no_infer = true;
	arguments.invocation.input.ignores_stacks = settings->wants_samples;
	if (ret == 0)
		ret = convert_files(&arguments.invocation, &rules, diag);
	arguments_free(&arguments);
	return ret;
}

static int run(void *context, char **operands, size_t operand_count, struct diag *diag)
{
	const struct settings *settings = context;

	if (operand_count > 1)
		return diag_fail(diag, -EINVAL, "unexpected argument '%s'", operands[1]);
	if (!settings->profile)
		return diag_fail(diag, -EINVAL, "expected -p=FILE, the recording");
	if (!settings->output)
		return diag_fail(diag, -EINVAL, "expected -o=FILE, the output");
	if (strcmp(settings->format, "fdata") != 0 && strcmp(settings->format, "yaml") != 0)
		return diag_fail(diag, -ENOTSUP,
				 "lbrd's stand-in does not support -profile-format=%s",
				 settings->format);
	return convert(settings, operands[0], diag);
}

int main(int argc, char **argv)
{
	static const struct tool tool = { "perf2bolt", "EXECUTABLE", options, run };
	struct settings settings = { .format = "fdata" };

	return stand_in_main(&tool, &settings, argc, argv);
}
