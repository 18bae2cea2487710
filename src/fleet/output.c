/* output.c - the fleet as JSON and as Prometheus's text. */
#include "fleet/fleet.h"

/* JSON */

/* Takes @object, and returns it with more members. */
static json_t *with_activity(json_t *object, const struct fleet *fleet,
			     const struct activity *activity, const struct activity *whole)
{
	json_t *kinds = json_array();
	bool has_traces = activity->kinds;

	for (enum trace_kind kind = TRACE_BRANCHES; kind <= TRACE_OUTCOMES; kind++)
		if (activity->kinds >> kind & 1)
			kinds = json_appended(kinds, json_string(trace_kind_name(kind)));
	object = json_with(object, "is_live", json_boolean(activity->is_live));
	object = json_with(object, "cpu_seconds", json_real(activity->cpu_s));
	object = json_with(object, "cpu_percent",
			   json_real(percent_of(activity->cpu_s, whole->cpu_s)));
	object = json_with(object, "first_batch", json_time(has_traces, activity->first_time));
	object = json_with(object, "last_batch", json_time(has_traces, activity->last_time));
	object = json_with(object, "age_seconds",
			   has_traces ? json_integer(MAX(fleet->now - activity->last_time, 0))
				      : json_null());
	return json_with(object, "kinds", kinds);
}

static json_t *with_verdict(json_t *object, struct verdict verdict)
{
	bool is_measured = verdict.kind == PROFILE_READY || verdict.kind == PROFILE_THIN;

	object = json_with(object, "profile", json_string(verdict_words[verdict.kind].name));
	object = json_with(object, "profile_text", json_string(verdict_describe(&verdict).text));
	object = json_with(object, "is_ready", json_boolean(verdict.kind == PROFILE_READY));
	return json_with(object, "times_more",
			 is_measured ? json_real(verdict.readiness.times_more) : json_null());
}

static json_t *build_json(const struct fleet *fleet, const struct fleet_build *build)
{
	const struct activity *whole = &build->program->activity;
	json_t *files = json_array(), *object = json_pack("{ss}", "id", build->id.text);

	vec_foreach (file, &build->files) {
		json_t *one = json_pack("{ss so sb ss sb}", "id", file->id.text, "name",
					json_text_or_null(file->name), "bolted",
					!id_equal(&file->id, &build->id), "state",
					file_state(&file->id, file->parts, file->is_bare).name,
					"is_missing", fleet_file_is_missing(build, file));

		files = json_appended(files, with_activity(one, fleet, &file->activity, whole));
	}
	object = with_activity(object, fleet, &build->activity, whole);
	return json_with(with_verdict(object, build->verdict), "files", files);
}

static json_t *losses_json(const struct losses *losses)
{
	json_t *reasons = json_object();

	vec_foreach (reason, &losses->reasons)
		reasons = json_with(reasons, reason->name, json_count(reason->samples));
	return json_pack("{so so sf so}", "kept", json_count(losses->kept), "lost",
			 json_count(losses->lost), "lost_percent", losses_percent(losses),
			 "reasons", reasons);
}

static json_t *findings_json(const struct fleet *fleet, const struct program *program)
{
	json_t *findings = json_array();

	for (enum finding each = 0; each < FINDING_COUNT; each++)
		if (program_has(program, each))
			findings = json_appended(
				findings,
				json_pack("{ss so}", "kind", finding_words[each].name, "text",
					  json_text_or_null(
						  program_describe(fleet, program, each).text)));
	return findings;
}

json_t *program_json(const struct fleet *fleet, const struct program *program)
{
	struct next_step step = program_next_step(fleet, program);
	json_t *builds = json_array();
	json_t *object = json_pack("{so so so}", "name", json_printable(program->name),
				   "live_builds", json_count(program->live_builds), "live_variants",
				   json_count(program->live_variants));

	vec_foreach (build, &program->builds)
		if (build == program->builds.items || (*build)->activity.is_live)
			builds = json_appended(builds, build_json(fleet, *build));
	object = json_with(object, "all_builds", json_count(program->builds.count));
	object = with_activity(object, fleet, &program->activity, &fleet->activity);
	object = with_verdict(object, program_verdict(program));
	object = json_with(object, "samples", losses_json(&program->losses));
	object = json_with(object, "missing_files", json_count(program->missing_files));
	object = json_with(object, "refusals", json_count(program->refusals));
	object = json_with(object, "findings", findings_json(fleet, program));
	object = json_with(object, "next_step",
			   json_pack("{ss ss so}", "kind", step.name, "text", step.words.text,
				     "command", json_text_or_null(step.command.text)));
	return json_with(object, "builds", builds);
}

json_t *arrivals_json(const struct fleet *fleet, const struct arrival_list *arrivals)
{
	json_t *array = json_array();

	vec_foreach (arrival, arrivals) {
		const struct fleet_build *build = fleet_find_build(fleet, &arrival->binary);

		array = json_appended(
			array,
			json_pack("{so ss so so so so so}", "time", json_time(true, arrival->time),
				  "outcome", arrival->outcome->name, "requests",
				  json_count(arrival->requests), "program",
				  json_text_or_null(build ? build->program->name : NULL), "binary",
				  json_text_or_null(arrival->binary.text), "labels",
				  labels_json(arrival->labels), "reason",
				  json_text_or_null(arrival->reason)));
	}
	return array;
}

/* Metrics. A value that is not known is NAN, and has no series. */

enum gauge {
	GAUGE_LAST_PROFILE,
	GAUGE_CPU,
	GAUGE_BUILDS,
	GAUGE_VARIANTS,
	GAUGE_READY,
	GAUGE_TIMES_MORE,
	GAUGE_KEPT,
	GAUGE_LOST,
	GAUGE_MISSING,
	GAUGE_REFUSALS,
	GAUGE_COUNT
};

static const struct {
	const char *name, *help;
} gauges[GAUGE_COUNT] = {
	{ "last_profile_timestamp_seconds", "When the program's newest batch was recorded." },
	{ "cpu_ratio", "Its share of the CPU time that was recorded in the last day." },
	{ "live_builds", "Its builds that have traces from the last day." },
	{ "live_variants", "Its BOLTed variants that have traces from the last day." },
	{ "ready", "1 if the profile of its newest build is ready for BOLT." },
	{ "data_needed_ratio",
	  "How many times as much data that profile needs; 1 if it is ready." },
	{ "kept_samples", "Its samples that hosts delivered in the last day." },
	{ "lost_samples", "Its samples that hosts lost in the last day." },
	{ "missing_files", "Its ELF files and debug files that lbrd lacks." },
	{ "refusals", "Its requests that were answered with ERROR in the last day." },
};

static double measure(const struct fleet *fleet, const struct program *program, enum gauge gauge)
{
	struct verdict verdict = program_verdict(program);
	bool is_ready = verdict.kind == PROFILE_READY;
	const double values[GAUGE_COUNT] = {
		[GAUGE_LAST_PROFILE] =
			program->activity.kinds ? (double)program->activity.last_time : NAN,
		[GAUGE_CPU] = percent_of(program->activity.cpu_s, fleet->activity.cpu_s) / 100,
		[GAUGE_BUILDS] = (double)program->live_builds,
		[GAUGE_VARIANTS] = (double)program->live_variants,
		[GAUGE_READY] = verdict.kind == PROFILE_UNCHECKED ? NAN : (double)is_ready,
		[GAUGE_TIMES_MORE] = is_ready || verdict.kind == PROFILE_THIN
					     ? verdict.readiness.times_more
					     : NAN,
		[GAUGE_KEPT] = (double)program->losses.kept,
		[GAUGE_LOST] = (double)program->losses.lost,
		[GAUGE_MISSING] = (double)program->missing_files,
		[GAUGE_REFUSALS] = (double)program->refusals,
	};

	return values[gauge];
}

static void write_series(const char *gauge, const char *program, double value, struct writer *out)
{
	if (isnan(value))
		return;
	writer_printf(out, "lbrd_program_%s{program=\"", gauge);
	for (const char *at = program; *at; at++) {
		if (*at == '"' || *at == '\\')
			writer_text(out, "\\");
		writer_bytes(out, at, 1);
	}
	writer_printf(out, "\"} %.12g\n", value);
}

/* Faults that an alert is about come before the others, of which a fleet may have thousands. */
static unsigned urgency_of(const struct program *program)
{
	if (program_has(program, FINDING_STALLED) || program_has(program, FINDING_LOSSY))
		return 2;
	return program_verdict(program).kind != PROFILE_NO_FILE || program->refusals;
}

static void write_total(const char *name, const char *help, int64_t value, struct writer *out)
{
	writer_printf(out, "# HELP lbrd_%s %s\n# TYPE lbrd_%s gauge\nlbrd_%s %" PRId64 "\n", name,
		      help, name, name, value);
}

void fleet_write_metrics(const struct fleet *fleet, struct writer *out)
{
	const struct program *shown[FLEET_METRICS_PROGRAMS];
	size_t count = 0;

	for (unsigned urgency = 3; urgency-- > 0;)
		vec_foreach (program, &fleet->programs)
			if (urgency_of(*program) == urgency && count < ARRAY_SIZE(shown))
				shown[count++] = *program;
	write_total("programs", "Programs that lbrd knows.", (int64_t)fleet->programs.count, out);
	write_total("programs_omitted", "Those of them that have no series of their own.",
		    (int64_t)(fleet->programs.count - count), out);
	write_total("programs_timestamp_seconds", "When the programs were last listed.", fleet->now,
		    out);
	for (enum gauge gauge = 0; count && gauge < GAUGE_COUNT; gauge++) {
		const char *name = gauges[gauge].name;

		writer_printf(out, "# HELP lbrd_program_%s %s\n# TYPE lbrd_program_%s gauge\n",
			      name, gauges[gauge].help, name);
		for (size_t i = 0; i < count; i++)
			write_series(name, shown[i]->name, measure(fleet, shown[i], gauge), out);
	}
}
