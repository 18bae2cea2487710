/* words.c - a program's findings and its next step, in sentences. */
#include "base/when.h"
#include "fleet/fleet.h"
#include "views/figure.h"

const struct verdict_words finding_words[FINDING_COUNT] = {
	[FINDING_MISSING_FILE] = { "missing-file", "Missing file", "bad" },
	[FINDING_MISFIT] = { "misfit", "Wrong build", "bad" },
	[FINDING_STALLED] = { "stalled", "Stalled", "bad" },
	[FINDING_REFUSED] = { "refused", "Refused", "bad" },
	[FINDING_LOSSY] = { "lossy", "Samples lost", "poor" },
	[FINDING_ROLLOUT] = { "roll-out", "Roll-out", "" },
};

PRINTF_LIKE(1, 2) static struct sentence say(const char *format, ...)
{
	struct sentence sentence;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(sentence.text, sizeof(sentence.text), format, arguments);
	va_end(arguments);
	return sentence;
}

const char *loss_describe(const char *reason)
{
	static const char *const meanings[][2] = {
		{ "kernel", "taken in the kernel" },
		{ "no-file", "taken in code that has no file, such as a JIT's" },
		{ "unknown-process", "taken in a process that perf did not see start" },
		{ "other-build", "taken in another build" },
		{ "empty-stack", "the branch stack was empty" },
		{ "no-address", "recorded without an address" },
		{ "unknown-event", "of an unknown event" },
		{ "file-missing", "the file was missing or deleted" },
		{ "file-unusable", "the file was no ELF file that lbrd can read" },
		{ "file-changed", "the file was replaced while it ran" },
		{ "file-unproven", "nothing showed which file ran" },
		{ "other-layout", "the file that ran had another layout" },
		{ "outside-code", "taken outside the file's code" },
		{ "withheld", "taken in a file that the host may not share" },
		{ "other-code",
		  "taken in a file with the build-id of a stored one, but other code" },
		{ "buffer-full", "perf's buffers were full" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
		if (strcmp(reason, meanings[i][0]) == 0)
			return meanings[i][1];
	return reason;
}

struct parts_state file_state(const struct id *id, unsigned parts, bool is_bare)
{
	if (is_bare)
		return (struct parts_state){ "bare id", "bare build-id", false };
	return parts_state(parts, id_is_variant(id));
}

static const char *missing_part(const struct fleet_file *file)
{
	return file->parts & PART_CODE ? "debug file" : "ELF file";
}

static const char *kind_of(const struct fleet_file *file)
{
	return id_equal(&file->id, &file->build) ? "build" : "BOLTed variant";
}

static const struct fleet_build *find_misfit(const struct program *program)
{
	struct fleet_build *const *build = program->builds.items;

	while ((*build)->verdict.kind != PROFILE_MISFIT)
		build++;
	return *build;
}

static struct sentence describe_missing(const struct program *program)
{
	const struct fleet_file *file = program->missing;
	struct sentence more = { "" };

	if (program->missing_files > 1)
		more = say(" In all, %zu files are missing.", program->missing_files);
	if (file->parts & PART_CODE)
		return say("The %s %s is stripped, and lbrd has no debug file for it.%s",
			   kind_of(file), id_short(&file->id).text, more.text);
	return say("lbrd has traces of the %s %s, but not its ELF file.%s", kind_of(file),
		   id_short(&file->id).text, more.text);
}

struct sentence program_describe(const struct fleet *fleet, const struct program *program,
				 enum finding finding)
{
	const struct fleet_file *newcomer = program->newcomer;

	switch (finding) {
	case FINDING_MISSING_FILE:
		return describe_missing(program);
	case FINDING_MISFIT:
		return say("The traces of the build %s do not fit the file that lbrd has.",
			   id_short(&find_misfit(program)->id).text);
	case FINDING_STALLED:
		return say("No profile has come in for %s.",
			   when_span(fleet->now - program->activity.last_time).text);
	case FINDING_REFUSED:
		return say("lbrd refused %" PRIu64 " %s %s ago: %s", program->refusals,
			   program->refusals == 1 ? "request" : "requests, the last",
			   when_span(fleet->now - program->refusal_time).text,
			   program->refusal_reason);
	case FINDING_LOSSY:
		return say("Hosts lost %s of its samples; the main reason: %s.",
			   figure_share(losses_percent(&program->losses), 100).text,
			   loss_describe(program->losses.reasons.items->name));
	default:
		return say("The %s %s appeared %s ago, and has %s of the program's CPU time.",
			   kind_of(newcomer), id_short(&newcomer->id).text,
			   when_span(fleet->now - newcomer->activity.first_time).text,
			   figure_share(newcomer->activity.cpu_s, program->activity.cpu_s).text);
	}
}

struct sentence verdict_describe(const struct verdict *verdict)
{
	if (verdict->kind == PROFILE_THIN)
		return say("Needs %.1f times the data", verdict->readiness.times_more);
	return say("%s", verdict_words[verdict->kind].title);
}

struct sentence activity_describe_kinds(const struct activity *activity)
{
	struct sentence kinds = { "" };

	for (enum trace_kind kind = TRACE_BRANCHES; kind <= TRACE_OUTCOMES; kind++)
		if (activity->kinds >> kind & 1)
			kinds = say("%s%s%s", kinds.text, *kinds.text ? ", " : "",
				    trace_kind_name(kind));
	return *kinds.text ? kinds : say("none");
}

struct sentence program_describe_live(const struct program *program)
{
	size_t builds = program->live_builds, variants = program->live_variants;
	struct sentence live = say("%zu build%s", builds, plural(builds));

	if (!variants)
		return builds ? live : say("none");
	return say("%s, %zu BOLTed", live.text, variants);
}

static struct next_step step(const char *name, const char *words, struct sentence command)
{
	return (struct next_step){ name, say("%s", words), command };
}

static struct next_step ask_for_file(const struct fleet *fleet, const struct fleet_file *file)
{
	if (fleet->may_download)
		return (struct next_step){
			"upload",
			say("Upload the %s of %s, or view that build to ask debuginfod for it.",
			    missing_part(file), id_short(&file->id).text),
			say("lbrctl top %s", file->id.text)
		};
	return (struct next_step){
		"upload", say("Upload the %s of %s.", missing_part(file), id_short(&file->id).text),
		say("lbrctl add FILE")
	};
}

static struct next_step follow_verdict(const struct program *program)
{
	const struct fleet_build *build = program->builds.count ? program->builds.items[0] : NULL;
	struct sentence none = { "" }, look = build ? say("lbrctl top %s", build->id.text) : none;

	switch (build ? build->verdict.kind : PROFILE_NONE) {
	case PROFILE_READY:
		return step("export",
			    program->live_variants
				    ? "Export the profile and run BOLT on the original again."
				    : "Export the profile and run BOLT.",
			    say("lbrctl export %s -o profile.fdata", build->id.text));
	case PROFILE_THIN:
		if (build->activity.is_live)
			return step("record", "Keep recording.", none);
		return step("record", "Record it again.", none);
	case PROFILE_NO_RUNS:
		return step("record", "Send runs as well as branches.", none);
	case PROFILE_NONE:
		return step("record", "Record it, and push the recording.",
			    say("lbrctl push perf.data"));
	case PROFILE_UNCHECKED:
		return step("inspect", "View the build to check it now.", look);
	default:
		return step("inspect", "View the build to see what is wrong.", look);
	}
}

struct next_step program_next_step(const struct fleet *fleet, const struct program *program)
{
	struct sentence none = { "" };

	if (program->missing)
		return ask_for_file(fleet, program->missing);
	if (program_has(program, FINDING_MISFIT))
		return step("inspect", "Find out which build the hosts run.",
			    say("lbrctl top %s", find_misfit(program)->id.text));
	/* Refusals may well be why a program has stalled. */
	if (program_has(program, FINDING_REFUSED))
		return step("mend-sender", "Mend the sender that is refused.", none);
	if (program_has(program, FINDING_LOSSY))
		return step("mend-losses", "Read the agent's log on its hosts.", none);
	if (program_has(program, FINDING_STALLED))
		return step("check-agents", "Check the agent on its hosts.", none);
	return follow_verdict(program);
}
