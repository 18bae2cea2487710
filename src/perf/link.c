#include "perf/link.h"

#include "binary/insn.h"
#include "perf/origin.h"

/* What became of an object. The one for number 0 stands for no file. */
struct binding {
	const struct object *object;
	bool has_run;
	enum likeness likeness;
	enum recording_fate fate;
	struct origin origin;
	const struct image *image; /* NULL unless the fate is FATE_KEPT */
	struct id id, traces_id;
	struct trace_group *branches;
	struct recording_counts counts;
};

struct linker {
	struct replay *replay;
	struct trace_set *traces;
	struct binding *bindings; /* by object number */
	size_t binding_count;
	bool has_other_events; /* than memory events */
};

static struct binding *binding_of(const struct linker *linker, uint64_t place)
{
	return &linker->bindings[place_object(place)];
}

static void mark_running(struct linker *linker)
{
	const struct replay *replay = linker->replay;

	for (size_t worker = 0; worker < COUNTER_MAX_WORKERS; worker++)
		hits_foreach (slot, &replay->counter.workers[worker].counts.hits)
			binding_of(linker, slot->key[0])->has_run =
				binding_of(linker, slot->key[1])->has_run = true;
	hits_foreach (slot, &replay->samples) {
		binding_of(linker, slot->key[1])->has_run = true;
		linker->has_other_events |= !event_is_memory(&replay->events.items[slot->key[0]]);
	}
	hits_foreach (slot, &replay->accesses)
		binding_of(linker, slot->key[1])->has_run = true;
	vec_foreach (event, &replay->events)
		linker->has_other_events |= event->has_stacks;
	linker->bindings[0].has_run = false;
}

static int bind_to_disk(const struct replay *replay, struct binding *binding)
{
	const struct id *only = replay->options->only_id;
	int fate = origin_find(binding->object, replay->source->modified, &binding->origin);

	if (fate < 0)
		return fate;
	binding->fate = fate;
	if (fate != FATE_KEPT)
		return 0;
	binding->id = image_id(binding->origin.image);
	binding->traces_id = binding->origin.is_proven ? binding->id : id_bare(&binding->id);
	if (only && !id_equal(only, &binding->id) &&
	    !id_equal(only, &binding->origin.image->build_id))
		binding->fate = FATE_OTHER_BINARY;
	else
		binding->image = binding->origin.image;
	return 0;
}

static bool may_differ(const struct object *a, const struct object *b, bool is_bolted)
{
	return a->identity.inode != b->identity.inode ||
	       (is_bolted && strcmp(a->path, b->path) != 0);
}

static int no_target(const struct recording_target *target, const struct binding *nearest,
		     struct diag *diag)
{
	const struct id *recorded;

	if (nearest->likeness == LIKE_NOT)
		return diag_fail(
			diag, -ENODATA,
			"nothing was recorded in a file with the build-id or the name of %s",
			target->path);
	recorded = object_build_id(nearest->object);
	if (recorded && id_equal(recorded, &target->image->build_id))
		return diag_fail(
			diag, -ESTALE,
			"this is a recording of another build: %s is another BOLTed variant than %s; "
			"if that file was replaced since, use --ignore-build-id",
			nearest->object->path, target->path);
	return diag_fail(diag, -ESTALE,
			 "this is a recording of another build: %s had %s%s, and %s is %s; "
			 "if their code is the same, use --ignore-build-id",
			 nearest->object->path, recorded ? "the build-id " : "other contents",
			 recorded ? recorded->text : "", target->path, target->id.text);
}

/* Of the objects that resemble the target, only the most alike are taken for it. */
static int bind_to_target(struct linker *linker, struct diag *diag)
{
	const struct recording_target *target = linker->replay->options->target;
	const struct binding *best = &linker->bindings[0];

	for (size_t i = 1; i < linker->binding_count; i++)
		if (linker->bindings[i].likeness > best->likeness)
			best = &linker->bindings[i];
	for (size_t i = 1; i < linker->binding_count; i++) {
		struct binding *binding = &linker->bindings[i];

		binding->fate = binding->likeness ? FATE_OTHER_BUILD : FATE_OTHER_BINARY;
		if (binding->likeness != best->likeness || best->likeness <= LIKE_OTHER_BUILD)
			continue;
		if (best->likeness != LIKE_SAME && !target->ignores_build_id &&
		    may_differ(binding->object, best->object, target->image->is_bolted))
			return diag_fail(
				diag, -ESTALE,
				"%s could be either of two recorded files, %s and %s; choose with --pid",
				target->path, best->object->path, binding->object->path);
		binding->fate = FATE_KEPT;
		binding->image = target->image;
		binding->id = binding->traces_id = target->id;
	}
	return best->likeness > LIKE_OTHER_BUILD ? 0 : no_target(target, best, diag);
}

static int bind_objects(struct linker *linker, struct diag *diag)
{
	const struct replay *replay = linker->replay;
	const struct recording_target *target = replay->options->target;

	linker->bindings[0].fate = FATE_UNMAPPED;
	for (size_t i = 1; i < linker->binding_count; i++) {
		struct binding *binding = &linker->bindings[i];
		int ret;

		binding->object = replay->objects.all.items[i - 1];
		if (!binding->has_run)
			continue;
		ret = target ? origin_likeness(binding->object, replay->source->modified, target)
			     : bind_to_disk(replay, binding);
		binding->likeness = MAX(ret, 0);
		/* holds_return() reads the code of the binaries that return into a BOLTed one. */
		if (ret == LIKE_NOT && target && target->image->is_bolted)
			ret = origin_find(binding->object, replay->source->modified,
					  &binding->origin);
		if (ret < 0)
			return diag_nomem(diag);
	}
	return target ? bind_to_target(linker, diag) : 0;
}

/* Segments may share a page of the file but never a byte, so the offset decides. */
static uint64_t link_address(const struct image *image, uint64_t place)
{
	uint64_t offset = place_offset(place);

	vec_foreach (segment, &image->segments)
		if (segment->is_executable && offset - segment->offset < segment->file_size)
			return segment->address + (offset - segment->offset);
	return TRACE_UNKNOWN;
}

static bool is_same_binary(const struct binding *a, const struct binding *b)
{
	return a->image && b->image && (a == b || id_equal(&a->id, &b->id));
}

/* The link-time address of @place, if that is code of @owner's binary. */
static uint64_t address_in(const struct linker *linker, const struct binding *owner, uint64_t place)
{
	const struct binding *binding = binding_of(linker, place);

	return is_same_binary(binding, owner) ? link_address(binding->image, place) : TRACE_UNKNOWN;
}

static bool holds_return(const struct linker *linker, uint64_t place)
{
	const struct image *image = binding_of(linker, place)->origin.image;
	uint64_t address = image ? link_address(image, place) : TRACE_UNKNOWN;
	const struct section *section = address ? image_section_at(image, address) : NULL;

	return section && section_is_code(section) && section->bytes &&
	       insn_decode(image->arch, section->bytes + (address - section->address), address)
			       .kind == INSN_RETURN;
}

static struct trace_group *group_of(struct linker *linker, const struct binding *binding,
				    enum trace_kind kind, const char *event)
{
	struct trace_key key = { .binary = binding->traces_id, .kind = (uint8_t)kind };

	memcpy(key.event, event, strlen(event));
	return trace_set_group(linker->traces, &key);
}

/* Adds the trace as @owner's binary sees it. Returns its fate there, or -ENOMEM. */
static int link_branch(struct linker *linker, struct binding *owner, const struct hit *slot)
{
	struct trace trace;

	if (!owner->image)
		return (int)owner->fate;
	/* Only in translated code can a doubled branch pass for a run, as perf2bolt found. */
	if (!stack_trace(slot, linker->replay->cpu == CPU_SKYLAKE && owner->image->is_bolted,
			 &trace))
		return FATE_SKYLAKE;
	trace.branch = address_in(linker, owner, trace.branch);
	trace.from = address_in(linker, owner, trace.from);
	if (trace.branch == TRACE_UNKNOWN && trace.from == TRACE_UNKNOWN)
		return FATE_OUTSIDE_CODE;
	if (trace.from == TRACE_UNKNOWN)
		trace.to = TRACE_NONE;
	if (trace.to != TRACE_NONE)
		trace.to = address_in(linker, owner, trace.to);
	/* BAT gives a call its continuation only from a known return. Most CPUs record no branch
	 * types, so the other binary's code is asked. */
	if (trace.branch == TRACE_UNKNOWN && owner->image->is_bolted)
		trace.is_return |= holds_return(linker, slot->key[0]);
	/* A return from another binary is no edge of this one; only the run after it is of use. */
	if (trace.is_return && trace.branch == TRACE_UNKNOWN) {
		if (trace.to == TRACE_NONE)
			return FATE_KEPT;
		trace = (struct trace){ .branch = TRACE_EXTERNAL_RETURN,
					.from = trace.from,
					.to = trace.to,
					.count = trace.count };
	}
	if (!owner->branches)
		owner->branches = group_of(linker, owner, TRACE_BRANCHES, "");
	if (!owner->branches || vec_push(&owner->branches->traces, trace) < 0)
		return -ENOMEM;
	return FATE_KEPT;
}

/* A branch between two binaries gives a trace to each. The report has it once: with its target,
 * unless only its source has a use for it or is a file at all. */
static int link_branches(struct linker *linker, const struct stack_counts *counts)
{
	for (size_t fate = 0; fate < FATE_COUNT; fate++)
		linker->bindings[0].counts.branches[fate] += counts->lost[fate];
	hits_foreach (slot, &counts->hits) {
		struct binding *source = binding_of(linker, slot->key[0]);
		struct binding *owner = binding_of(linker, slot->key[1]);
		int fate = link_branch(linker, owner, slot);

		if (fate >= 0 && source != owner && !is_same_binary(source, owner)) {
			int other = link_branch(linker, source, slot);

			if (other < 0 || !owner->object ||
			    (other == FATE_KEPT && fate != FATE_KEPT)) {
				fate = other;
				owner = source;
			}
		}
		if (fate < 0)
			return fate;
		owner->counts.branches[fate] += slot->count;
	}
	return 0;
}

static int link_sample(struct linker *linker, struct binding *owner, const struct hit *slot)
{
	const struct event *event = &linker->replay->events.items[slot->key[0]];
	struct trace trace = { .from = address_in(linker, owner, slot->key[1]),
			       .count = slot->count };
	struct trace_group *group;

	if (!owner->image)
		return (int)owner->fate;
	if (event->has_stacks)
		return FATE_NO_STACK;
	if (trace.from == TRACE_UNKNOWN)
		return FATE_OUTSIDE_CODE;
	/* Loads are a poor measure of where time goes, so they serve as one only when alone. */
	if (event_is_memory(event) && linker->has_other_events)
		return FATE_KEPT;
	group = group_of(linker, owner, TRACE_SAMPLES, event->name);
	return !group || vec_push(&group->traces, trace) < 0 ? -ENOMEM : FATE_KEPT;
}

static bool is_loaded(const struct image *image, uint64_t address)
{
	vec_foreach (segment, &image->segments)
		if (address - segment->address < segment->memory_size)
			return true;
	return false;
}

/* Code and data are loaded with one bias, so their distance is the same at link time. */
static int link_access(struct linker *linker, const struct hit *slot)
{
	const struct binding *owner = binding_of(linker, slot->key[1]);
	uint64_t instruction = address_in(linker, owner, slot->key[1]);
	struct trace trace = { .from = instruction,
			       .to = instruction + slot->key[2],
			       .count = slot->count };
	struct trace_group *group;

	if (instruction == TRACE_UNKNOWN || !is_loaded(owner->image, trace.to) ||
	    !event_is_memory(&linker->replay->events.items[slot->key[0]]))
		return 0;
	group = group_of(linker, owner, TRACE_MEMORY, "");
	return group ? vec_push(&group->traces, trace) : -ENOMEM;
}

static int link_counts(struct linker *linker)
{
	const struct replay *replay = linker->replay;

	for (size_t worker = 0; worker < COUNTER_MAX_WORKERS; worker++)
		if (link_branches(linker, &replay->counter.workers[worker].counts) < 0)
			return -ENOMEM;
	hits_foreach (slot, &replay->samples) {
		struct binding *owner = binding_of(linker, slot->key[1]);
		int fate = link_sample(linker, owner, slot);

		if (fate < 0)
			return fate;
		owner->counts.samples[fate] += slot->count;
	}
	hits_foreach (slot, &replay->accesses)
		if (link_access(linker, slot) < 0)
			return -ENOMEM;
	return trace_set_normalize(linker->traces);
}

static int compare_bindings(const void *left, const void *right)
{
	const struct binding *a = left, *b = right;
	int order = strcmp(a->object->path, b->object->path);

	if (!order)
		order = id_compare(&a->traces_id, &b->traces_id);
	return order ? order : id_compare(&a->id, &b->id);
}

static int add_row(struct linker *linker, const struct binding *binding)
{
	const struct recording_target *target = linker->replay->options->target;
	struct recording_report *report = linker->replay->report;
	struct recording_binary row = { .path = strdup(binding->object->path),
					.id = binding->id,
					.traces_id = binding->traces_id };

	if (binding->image) {
		row.file = strdup(target ? target->path : binding->origin.file);
		row.is_unproven = !target && !binding->origin.is_proven;
	}
	if (row.path && (row.file || !binding->image) && vec_push(&report->binaries, row) == 0)
		return 0;
	free(row.path);
	free(row.file);
	return -ENOMEM;
}

/* Sorts the bindings, so that those of one binary share a row. */
static int fill_report(struct linker *linker)
{
	struct recording_report *report = linker->replay->report;
	const struct binding *previous = NULL;

	recording_counts_add(&report->elsewhere, &linker->bindings[0].counts);
	qsort(linker->bindings + 1, linker->binding_count - 1, sizeof(*linker->bindings),
	      compare_bindings);
	for (size_t i = 1; i < linker->binding_count; i++) {
		const struct binding *binding = &linker->bindings[i];

		if (!binding->has_run)
			continue;
		if ((!previous || compare_bindings(previous, binding)) &&
		    add_row(linker, binding) < 0)
			return -ENOMEM;
		recording_counts_add(&report->binaries.items[report->binaries.count - 1].counts,
				     &binding->counts);
		previous = binding;
	}
	report->is_complete = true;
	return 0;
}

int link_traces(struct replay *replay, struct trace_set *traces, struct diag *diag)
{
	struct linker linker = { .replay = replay,
				 .traces = traces,
				 .binding_count = replay->objects.all.count + 1 };
	int ret;

	linker.bindings = calloc(linker.binding_count, sizeof(*linker.bindings));
	if (!linker.bindings)
		return diag_nomem(diag);
	mark_running(&linker);
	ret = bind_objects(&linker, diag);
	/* When the target did not run, the report shows what did. */
	if ((ret == 0 || ret == -ENODATA) && (link_counts(&linker) < 0 || fill_report(&linker) < 0))
		ret = diag_nomem(diag);
	for (size_t i = 0; i < linker.binding_count; i++)
		origin_free(&linker.bindings[i].origin);
	free(linker.bindings);
	return ret;
}
