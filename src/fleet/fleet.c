#include "fleet/fleet.h"

enum {
	/* Senders name the reasons, so there could be any number. */
	MAX_LOSS_REASONS = 32,
};

void activity_add(struct activity *sum, const struct activity *part)
{
	if (!part->kinds)
		return;
	sum->first_time = sum->kinds ? MIN(sum->first_time, part->first_time) : part->first_time;
	sum->last_time = MAX(sum->last_time, part->last_time);
	sum->count = count_add(sum->count, part->count);
	sum->kinds |= part->kinds;
	sum->is_live |= part->is_live;
	sum->cpu_s += part->cpu_s;
}

int losses_add_samples(struct losses *losses, const char *reason, uint64_t samples)
{
	struct loss_reason added = { .samples = samples };

	if (!reason) {
		losses->kept = count_add(losses->kept, samples);
		return 0;
	}
	losses->lost = count_add(losses->lost, samples);
	vec_foreach (known, &losses->reasons) {
		if (strcmp(known->name, reason) != 0)
			continue;
		known->samples = count_add(known->samples, samples);
		return 0;
	}
	snprintf(added.name, sizeof(added.name), "%s", reason);
	return losses->reasons.count < MAX_LOSS_REASONS ? vec_push(&losses->reasons, added) : 0;
}

/* Arranging */

DEFINE_FALLING_ORDER(compare_largest_first, struct loss_reason, samples)

/* Builds run side by side, so the newest is the one whose traces began last. */
static int compare_builds(const void *left, const void *right)
{
	const struct fleet_build *a = *(struct fleet_build *const *)left;
	const struct fleet_build *b = *(struct fleet_build *const *)right;
	int order = COMPARE(b->activity.is_live, a->activity.is_live);

	order = order ? order : COMPARE(b->activity.first_time, a->activity.first_time);
	return order ? order : id_compare(&a->id, &b->id);
}

static int compare_programs(const void *left, const void *right)
{
	const struct program *a = *(struct program *const *)left;
	const struct program *b = *(struct program *const *)right;
	int order = COMPARE(b->activity.cpu_s, a->activity.cpu_s);

	order = order ? order : COMPARE(b->activity.last_time, a->activity.last_time);
	return order ? order : strcmp(a->name, b->name);
}

void fleet_arrange(struct fleet *fleet)
{
	vec_foreach (build, &fleet->builds) {
		vec_foreach (file, &build->files)
			activity_add(&build->activity, &file->activity);
		if (!build->activity.kinds)
			build->verdict.kind = PROFILE_NONE;
		if (build->program)
			activity_add(&build->program->activity, &build->activity);
		activity_add(&fleet->activity, &build->activity);
	}
	vec_foreach (program, &fleet->programs) {
		vec_sort(&(*program)->builds, compare_builds);
		vec_sort(&(*program)->losses.reasons, compare_largest_first);
	}
	vec_sort(&fleet->programs, compare_programs);
	vec_sort(&fleet->losses.reasons, compare_largest_first);
}

/* Concluding */

bool fleet_file_is_missing(const struct fleet_build *build, const struct fleet_file *file)
{
	const unsigned needed = PART_CODE | PART_SYMBOLS;
	bool has_traces = file->activity.kinds;

	/* An export may have found the file since, or may do with the symbols that there are. */
	if (build->verdict.kind != PROFILE_UNCHECKED && !build->verdict.lacks_file)
		return false;
	vec_foreach (other, &build->files)
		has_traces |= other->is_bare && other->activity.kinds && id_is_variant(&file->id);
	return has_traces && !file->is_bare && (file->parts & needed) != needed;
}

struct verdict program_verdict(const struct program *program)
{
	return program->builds.count ? program->builds.items[0]->verdict
				     : (struct verdict){ .kind = PROFILE_NONE };
}

static void count_files(struct program *program, const struct fleet_build *build)
{
	size_t variants = 0;
	bool has_shared = false;

	vec_foreach (file, &build->files) {
		variants += file->activity.is_live && id_is_variant(&file->id);
		has_shared |= file->activity.is_live && file->is_bare;
		if (fleet_file_is_missing(build, file) && !program->missing_files++)
			program->missing = file;
	}
	program->live_builds += build->activity.is_live;
	program->live_variants += MAX(variants, has_shared);
}

/* The live file that began last, if that was lately and after another that still runs. */
static const struct fleet_file *find_newcomer(const struct fleet *fleet,
					      const struct program *program)
{
	const struct fleet_file *newest = NULL;
	int64_t oldest = INT64_MAX;

	vec_foreach (build, &program->builds) {
		vec_foreach (file, &(*build)->files) {
			/* In a long selection, files are live that stopped long ago. */
			if (!file->activity.is_live ||
			    fleet->now - file->activity.last_time > FLEET_RECENT_S)
				continue;
			oldest = MIN(oldest, file->activity.first_time);
			if (!newest || file->activity.first_time > newest->activity.first_time)
				newest = file;
		}
	}
	if (!newest || newest->activity.first_time == oldest)
		return NULL;
	return newest->activity.first_time > fleet->now - FLEET_RETIRED_S ? newest : NULL;
}

static void conclude_program(const struct fleet *fleet, struct program *program)
{
	const struct losses *losses = &program->losses;
	int64_t age = fleet->now - program->activity.last_time;
	bool is_retired = age > FLEET_RETIRED_S, has[FINDING_COUNT] = { 0 };

	vec_foreach (build, &program->builds) {
		if (build > program->builds.items && !(*build)->activity.is_live)
			break;
		count_files(program, *build);
		has[FINDING_MISFIT] |= !is_retired && (*build)->verdict.kind == PROFILE_MISFIT;
	}
	program->newcomer = find_newcomer(fleet, program);
	has[FINDING_MISSING_FILE] = program->missing && !is_retired;
	has[FINDING_STALLED] = age > FLEET_RECENT_S && !is_retired;
	has[FINDING_REFUSED] = program->refusals;
	has[FINDING_LOSSY] = losses->lost >= FLEET_LOSSY_SAMPLES &&
			     losses_percent(losses) >= FLEET_LOSSY_PERCENT;
	has[FINDING_ROLLOUT] = program->newcomer;
	for (enum finding finding = 0; finding < FINDING_COUNT; finding++)
		program->findings |= (unsigned)has[finding] << finding;
}

void fleet_conclude(struct fleet *fleet)
{
	vec_foreach (program, &fleet->programs)
		conclude_program(fleet, *program);
}

/* Looking up */

struct fleet_build *fleet_find_build(const struct fleet *fleet, const struct id *id)
{
	const struct id candidates[] = { *id, *id->text ? id_across_bolt(id) : *id };

	for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
		struct fleet_build *build = vec_find(&fleet->builds, &candidates[i], id_compare);

		if (build && build->program)
			return build;
	}
	return NULL;
}

int fleet_find_program(const struct fleet *fleet, const char *name, const struct program **out,
		       struct diag *diag)
{
	vec_foreach (program, &fleet->programs) {
		*out = *program;
		if (strcmp((*program)->name, name) == 0)
			return 0;
	}
	return diag_fail(diag, -ENOENT, "no program named '%.200s' has traces in this selection",
			 name);
}

void fleet_free(struct fleet *fleet)
{
	if (!fleet)
		return;
	vec_foreach (file, &fleet->files) {
		free(file->name);
		free(file->bars);
	}
	vec_foreach (program, &fleet->programs) {
		free((*program)->name);
		free((*program)->refusal_reason);
		vec_free(&(*program)->builds);
		vec_free(&(*program)->losses.reasons);
		free(*program);
	}
	vec_foreach (labels, &fleet->label_sets)
		free(*labels);
	vec_free(&fleet->label_sets);
	vec_free(&fleet->files);
	vec_free(&fleet->builds);
	vec_free(&fleet->programs);
	vec_free(&fleet->losses.reasons);
	vec_free(&fleet->refusals);
	free(fleet);
}
