#include "perf/attribute.h"

#include "perf/identify.h"
#include "perf/period.h"
#include "trace/event_name.h"

/* What became of an object. The one for number 0 stands for no file. */
struct binding {
	const struct object *object;
	bool has_run;
	bool is_needed; /* it or one of its copies has run */
	enum target_match match;
	/* The other target with the best claim to it, if there is one, and how good that is. */
	const struct recording_target *rival;
	enum target_match rival_match;
	enum recording_fate fate;
	struct found_file found;
	const struct image *image; /* NULL unless the fate is FATE_KEPT */
	struct layout layout;	   /* of that image, or of the file that was found */
	struct id id, traces_id;
	struct trace_group *branches;
	struct recording_counts counts;
	struct period_overlap times;
};

struct attribution {
	struct aggregator *aggregator;
	struct trace_set *traces;
	struct binding *bindings; /* by object number */
	size_t binding_count;
	bool has_other_events; /* than memory events */
};

static struct binding *binding_of(const struct attribution *attribution, uint64_t location)
{
	return &attribution->bindings[location_object(location)];
}

static void mark_running(struct attribution *attribution)
{
	const struct aggregator *aggregator = attribution->aggregator;

	for (size_t worker = 0; worker < STACK_COUNTER_MAX_WORKERS; worker++)
		count_table_foreach (slot, &aggregator->counter.workers[worker].table)
			binding_of(attribution, slot->key[0])->has_run =
				binding_of(attribution, slot->key[1])->has_run = true;
	count_table_foreach (slot, &aggregator->samples) {
		binding_of(attribution, slot->key[1])->has_run = true;
		attribution->has_other_events |=
			!sampled_event_is_memory(&aggregator->events.items[slot->key[0]]);
	}
	count_table_foreach (slot, &aggregator->accesses)
		binding_of(attribution, slot->key[1])->has_run = true;
	vec_foreach (event, &aggregator->events)
		attribution->has_other_events |= event->has_stacks;
	attribution->bindings[0].has_run = false;
	for (size_t i = 1; i < attribution->binding_count; i++) {
		struct object *object = aggregator->objects.all.items[i - 1];

		object->host = (uint8_t)aggregator->host;
		attribution->bindings[i].object = object;
		attribution->bindings[object->original ? object->original->number : i].is_needed |=
			attribution->bindings[i].has_run;
	}
}

static bool find_layout(struct binding *binding, const struct image *copy)
{
	if (binding->object->kind != OBJECT_FILE)
		return kernel_layout(binding->object, copy, &binding->layout);
	return layout_find(binding->object, &binding->found, copy, &binding->layout);
}

static void keep_as(struct binding *binding, const struct image *image)
{
	binding->fate = find_layout(binding, image) ? FATE_KEPT : FATE_OTHER_LAYOUT;
	binding->image = binding->fate == FATE_KEPT ? image : NULL;
}

static int bind_to_disk(const struct aggregator *aggregator, struct binding *binding)
{
	const struct id *only = aggregator->options->only_id;
	int fate = binding->object->kind == OBJECT_FILE
			   ? identify_file(binding->object, aggregator->stream->modified,
					   &binding->found)
			   : kernel_find(binding->object, &binding->found);

	if (fate < 0)
		return fate;
	binding->fate = fate;
	if (fate != FATE_KEPT)
		return 0;
	binding->id = image_id(binding->found.image);
	binding->traces_id = binding->found.is_proven ? binding->id : id_bare(&binding->id);
	if (only && !id_equal(only, &binding->id) &&
	    !id_equal(only, &binding->found.image->build_id))
		binding->fate = FATE_OTHER_BINARY;
	else
		keep_as(binding, binding->found.image);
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

	if (nearest->match == TARGET_NONE)
		return diag_fail(
			diag, -ENODATA,
			"nothing was recorded in a file with the build-id or the name of %s",
			target->path);
	recorded = object_build_id(nearest->object);
	if (recorded && id_equal(recorded, &target->image->build_id))
		return diag_fail(diag, -ESTALE,
				 "this is a recording of another build: %s %s than %s; "
				 "if that file was replaced since, use --ignore-build-id",
				 nearest->object->path,
				 target->image->is_bolted ? "is another BOLTed variant"
							  : "has the same build-id but other code",
				 target->path);
	return diag_fail(diag, -ESTALE,
			 "this is a recording of another build: %s had %s%s, and %s is %s; "
			 "if their code is the same, use --ignore-build-id",
			 nearest->object->path, recorded ? "the build-id " : "other contents",
			 recorded ? recorded->text : "", target->path, target->id.text);
}

/* Marks the objects that @rival would be taken for. 0 or -ENOMEM. */
static int note_claims(struct attribution *attribution, const struct recording_target *rival)
{
	int *matches = calloc(attribution->binding_count, sizeof(*matches));
	int best = TARGET_NONE, ret = matches ? 0 : -ENOMEM;

	for (size_t i = 1; ret >= 0 && i < attribution->binding_count; i++) {
		struct found_file found = { 0 };

		if (!attribution->bindings[i].is_needed)
			continue;
		ret = identify_as_target(attribution->bindings[i].object,
					 attribution->aggregator->stream->modified, rival, &found);
		found_file_free(&found);
		matches[i] = ret;
		best = MAX(best, ret);
	}
	for (size_t i = 1; ret >= 0 && i < attribution->binding_count; i++) {
		struct binding *binding = &attribution->bindings[i];

		if (matches[i] != best ||
		    best <= MAX(TARGET_OTHER_BUILD, (int)binding->rival_match))
			continue;
		binding->rival = rival;
		binding->rival_match = best;
	}
	free(matches);
	return MIN(ret, 0);
}

/* The object that is most like the target, of those to which no other has a better claim. */
static const struct binding *best_binding(const struct attribution *attribution)
{
	const struct binding *best = &attribution->bindings[0];

	for (size_t i = 1; i < attribution->binding_count; i++) {
		const struct binding *binding = &attribution->bindings[i];

		if (binding->match > best->match && binding->match >= binding->rival_match)
			best = binding;
	}
	return best;
}

/* Two targets may both resemble an object, whose counts only one may get. A file that is proven to
 * be the target can be no other, but nothing proves that of a kernel. 0 or -ENOMEM. */
static int weigh_rivals(struct attribution *attribution)
{
	const struct recording_options *options = attribution->aggregator->options;
	enum target_match match = best_binding(attribution)->match;

	if (!options->all_targets || match <= TARGET_OTHER_BUILD ||
	    (match == TARGET_SAME && !options->target->image->is_kernel))
		return 0;
	vec_foreach (rival, options->all_targets)
		if (rival->image != options->target->image && note_claims(attribution, rival) < 0)
			return -ENOMEM;
	return 0;
}

/* Of the objects that resemble the target, only the most alike are taken for it. */
static int bind_to_target(struct attribution *attribution, struct diag *diag)
{
	const struct recording_target *target = attribution->aggregator->options->target;
	const struct binding *nearest = best_binding(attribution), *best;

	if (weigh_rivals(attribution) < 0)
		return diag_nomem(diag);
	best = best_binding(attribution);
	for (size_t i = 1; i < attribution->binding_count; i++) {
		struct binding *binding = &attribution->bindings[i];

		binding->fate = binding->match ? FATE_OTHER_BUILD : FATE_OTHER_BINARY;
		if (binding->match != best->match || best->match <= TARGET_OTHER_BUILD ||
		    binding->match < binding->rival_match)
			continue;
		if (binding->match == binding->rival_match)
			return diag_fail(
				diag, -ENOTUNIQ,
				"the recorded file %s could be either %s or %s; give --binary only the one that ran",
				binding->object->path, target->path, binding->rival->path);
		if (best->match != TARGET_SAME && !target->ignores_build_id &&
		    may_differ(binding->object, best->object, target->image->is_bolted))
			return diag_fail(
				diag, -ENOTUNIQ,
				"%s could be either of two recorded files, %s and %s; choose with --pid",
				target->path, best->object->path, binding->object->path);
		keep_as(binding, target->image);
		binding->id = binding->traces_id = target->id;
	}
	if (best->match > TARGET_OTHER_BUILD)
		return 0;
	if (nearest->rival)
		return diag_fail(diag, -ESTALE, "the recorded file %s is taken for %s, not for %s",
				 nearest->object->path, nearest->rival->path, target->path);
	return no_target(target, best, diag);
}

static int bind_objects(struct attribution *attribution, struct diag *diag)
{
	const struct aggregator *aggregator = attribution->aggregator;
	const struct recording_target *target = aggregator->options->target;

	attribution->bindings[0].fate = FATE_UNMAPPED;
	for (size_t i = 1; i < attribution->binding_count; i++) {
		struct binding *binding = &attribution->bindings[i];
		int ret;

		if (!binding->is_needed)
			continue;
		ret = target ? identify_as_target(binding->object, aggregator->stream->modified,
						  target, &binding->found)
			     : bind_to_disk(aggregator, binding);
		binding->match = MAX(ret, 0);
		/* holds_return() reads the code of the binaries that return into a BOLTed one. */
		if (ret == TARGET_NONE && target && target->image->is_bolted &&
		    !binding->found.image)
			ret = identify_file(binding->object, aggregator->stream->modified,
					    &binding->found);
		if (ret < 0)
			return diag_nomem(diag);
		if (binding->found.image)
			find_layout(binding, binding->found.image);
	}
	return target ? bind_to_target(attribution, diag) : 0;
}

/* A copy for a label set is the same binary as its original, and borrows that one's file. */
static void bind_copies(struct attribution *attribution)
{
	for (size_t i = 1; i < attribution->binding_count; i++) {
		struct binding *binding = &attribution->bindings[i], copy = *binding;

		if (!copy.object->original)
			continue;
		*binding = attribution->bindings[copy.object->original->number];
		binding->object = copy.object;
		binding->has_run = copy.has_run;
	}
}

static uint64_t link_address(const struct binding *binding, uint64_t location)
{
	return layout_address(&binding->layout, location_offset(location));
}

static enum recording_fate outside_fate(const struct binding *binding)
{
	return binding->object->kind == OBJECT_FILE ? FATE_OUTSIDE_CODE : FATE_MODULE;
}

static bool is_same_binary(const struct binding *a, const struct binding *b)
{
	return a->image && b->image && (a == b || id_equal(&a->id, &b->id));
}

/* The link-time address of @location, if that is code of @owner's binary. */
static uint64_t address_in(const struct attribution *attribution, const struct binding *owner,
			   uint64_t location)
{
	const struct binding *binding = binding_of(attribution, location);

	return is_same_binary(binding, owner) ? link_address(binding, location) : TRACE_UNKNOWN;
}

static bool holds_return(const struct attribution *attribution, uint64_t location)
{
	const struct binding *binding = binding_of(attribution, location);
	const struct image *image = binding->layout.image;
	uint64_t address = image ? link_address(binding, location) : TRACE_UNKNOWN;
	const struct section *section = address ? image_section_at(image, address) : NULL;

	return section && section_is_code(section) && section->bytes &&
	       insn_decode(image->arch, section->bytes + (address - section->address), address)
			       .kind == INSN_RETURN;
}

static struct trace_group *group_of(struct attribution *attribution, const struct binding *binding,
				    enum trace_kind kind, const char *event)
{
	struct trace_key key = { .binary = binding->traces_id, .kind = (uint8_t)kind };
	struct labelled_traces *labelled = binding->object->labelled;

	memcpy(key.event, event, strlen(event));
	return trace_set_group(labelled ? &labelled->recorded : attribution->traces, &key);
}

/* Adds the trace as @owner's binary sees it. Returns its fate there, or -ENOMEM. */
static int attribute_branch(struct attribution *attribution, struct binding *owner,
			    const struct count_slot *slot)
{
	struct trace trace;

	if (!owner->image)
		return (int)owner->fate;
	/* Only in translated code can a doubled branch pass for a run, as perf2bolt found. */
	if (!stack_trace(slot,
			 attribution->aggregator->cpu == CPU_SKYLAKE && owner->image->is_bolted,
			 &trace))
		return FATE_SKYLAKE;
	trace.branch = address_in(attribution, owner, trace.branch);
	trace.from = address_in(attribution, owner, trace.from);
	if (trace.branch == TRACE_UNKNOWN && trace.from == TRACE_UNKNOWN)
		return outside_fate(owner);
	if (trace.from == TRACE_UNKNOWN)
		trace.to = TRACE_NONE;
	if (trace.to != TRACE_NONE)
		trace.to = address_in(attribution, owner, trace.to);
	/* BAT gives a call its continuation only from a known return. Most CPUs record no branch
	 * types, so the other binary's code is asked. */
	if (trace.branch == TRACE_UNKNOWN && owner->image->is_bolted)
		trace.is_return |= holds_return(attribution, slot->key[0]);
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
		owner->branches = group_of(attribution, owner, TRACE_BRANCHES, "");
	if (!owner->branches || vec_push(&owner->branches->traces, trace) < 0)
		return -ENOMEM;
	return FATE_KEPT;
}

/* A branch between two binaries gives a trace to each. The report has it once: with its target,
 * unless only its source has a use for it or is a file at all. */
static int attribute_branches(struct attribution *attribution, const struct stack_counts *counts)
{
	for (size_t fate = 0; fate < FATE_COUNT; fate++)
		attribution->bindings[0].counts.branches[fate] += counts->lost[fate];
	count_table_foreach (slot, &counts->table) {
		struct binding *source = binding_of(attribution, slot->key[0]);
		struct binding *owner = binding_of(attribution, slot->key[1]);
		int fate = attribute_branch(attribution, owner, slot);

		if (fate >= 0 && source != owner && !is_same_binary(source, owner)) {
			int other = attribute_branch(attribution, source, slot);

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

static int attribute_sample(struct attribution *attribution, struct binding *owner,
			    const struct count_slot *slot)
{
	const struct sampled_event *event = &attribution->aggregator->events.items[slot->key[0]];
	struct trace trace = { .from = address_in(attribution, owner, slot->key[1]),
			       .count = slot->count };
	struct trace_group *group;

	if (!owner->image)
		return (int)owner->fate;
	if (event->has_stacks)
		return FATE_NO_STACK;
	if (trace.from == TRACE_UNKNOWN)
		return outside_fate(owner);
	/* Loads are a poor measure of where time goes, so they serve as one only when alone. */
	if (sampled_event_is_memory(event) && attribution->has_other_events)
		return FATE_KEPT;
	group = group_of(attribution, owner, TRACE_SAMPLES, event->name);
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
static int attribute_access(struct attribution *attribution, const struct count_slot *slot)
{
	const struct binding *owner = binding_of(attribution, slot->key[1]);
	uint64_t instruction = address_in(attribution, owner, slot->key[1]);
	struct trace trace = { .from = instruction,
			       .to = instruction + slot->key[2],
			       .count = slot->count };
	struct trace_group *group;

	if (instruction == TRACE_UNKNOWN || !is_loaded(owner->image, trace.to) ||
	    !sampled_event_is_memory(&attribution->aggregator->events.items[slot->key[0]]))
		return 0;
	group = group_of(attribution, owner, TRACE_MEMORY, "");
	return group ? vec_push(&group->traces, trace) : -ENOMEM;
}

static int attribute_outcome(struct attribution *attribution, const struct count_slot *slot)
{
	struct aggregator *aggregator = attribution->aggregator;
	const struct sampled_event *event =
		&aggregator->events.items[location_offset(slot->key[0])];
	const struct binding *owner = binding_of(attribution, slot->key[0]);
	struct trace trace = { .from = slot->key[1], .to = slot->key[2], .count = slot->count };
	struct trace_group *group;

	if (!owner->image || !event_name_is_time(event->name) ||
	    !outcomes_are_of(&aggregator->outcomes, owner->object, &owner->id, &owner->layout))
		return 0;
	group = group_of(attribution, owner, TRACE_OUTCOMES, "");
	return group ? vec_push(&group->traces, trace) : -ENOMEM;
}

static void note_times(struct attribution *attribution)
{
	const struct aggregator *aggregator = attribution->aggregator;

	for (const struct period_total *total = aggregator->periods; total;
	     total = total->hh.next) {
		const struct sampled_event *event =
			&aggregator->events.items[total->key % AGGREGATOR_MAX_EVENTS];

		period_overlap_add(&attribution->bindings[total->key / AGGREGATOR_MAX_EVENTS].times,
				   event, period_cpu_ns(event, total->samples, total->periods));
	}
}

/* Gives each group of branches or samples the time that was spent in its binary. */
static int attribute_time(struct attribution *attribution)
{
	const struct aggregator *aggregator = attribution->aggregator;

	for (const struct period_total *total = aggregator->periods; total;
	     total = total->hh.next) {
		const struct binding *owner =
			&attribution->bindings[total->key / AGGREGATOR_MAX_EVENTS];
		const struct sampled_event *event =
			&aggregator->events.items[total->key % AGGREGATOR_MAX_EVENTS];
		uint64_t ns = period_cpu_ns(event, total->samples, total->periods);
		struct trace_group *group;

		if (!owner->image)
			continue;
		group = event->has_stacks
				? group_of(attribution, owner, TRACE_BRANCHES, "")
				: group_of(attribution, owner, TRACE_SAMPLES, event->name);
		if (!group)
			return -ENOMEM;
		group->cpu.ns =
			count_add(group->cpu.ns, period_overlap_share(&owner->times, event, ns));
	}
	return 0;
}

static int finish_traces(struct trace_set *traces)
{
	vec_foreach (group, traces)
		(*group)->cpu.counts = (*group)->cpu.ns ? trace_list_total(&(*group)->traces) : 0;
	return trace_set_normalize(traces);
}

static int attribute_all(struct attribution *attribution)
{
	const struct aggregator *aggregator = attribution->aggregator;

	for (size_t worker = 0; worker < STACK_COUNTER_MAX_WORKERS; worker++)
		if (attribute_branches(attribution, &aggregator->counter.workers[worker]) < 0)
			return -ENOMEM;
	count_table_foreach (slot, &aggregator->samples) {
		struct binding *owner = binding_of(attribution, slot->key[1]);
		int fate = attribute_sample(attribution, owner, slot);

		if (fate < 0)
			return fate;
		owner->counts.samples[fate] += slot->count;
	}
	count_table_foreach (slot, &aggregator->accesses)
		if (attribute_access(attribution, slot) < 0)
			return -ENOMEM;
	count_table_foreach (slot, &aggregator->outcomes.table)
		if (attribute_outcome(attribution, slot) < 0)
			return -ENOMEM;
	note_times(attribution);
	if (attribute_time(attribution) < 0)
		return -ENOMEM;
	if (aggregator->options->cgroups)
		vec_foreach (set, &aggregator->options->cgroups->sets)
			if (finish_traces(&(*set)->recorded) < 0)
				return -ENOMEM;
	return finish_traces(attribution->traces);
}

static const char *labels_text(const struct object *object)
{
	return object->labelled ? object->labelled->labels.text : "";
}

static int compare_bindings(const void *left, const void *right)
{
	const struct binding *a = left, *b = right;
	int order = strcmp(a->object->path, b->object->path);

	if (!order)
		order = id_compare(&a->traces_id, &b->traces_id);
	if (!order)
		order = id_compare(&a->id, &b->id);
	return order ? order : strcmp(labels_text(a->object), labels_text(b->object));
}

static int add_row(struct attribution *attribution, const struct binding *binding)
{
	const struct recording_target *target = attribution->aggregator->options->target;
	struct recording_report *report = attribution->aggregator->report;
	struct recording_binary row = { .path = strdup(binding->object->kind == OBJECT_FILE
							       ? binding->object->path
							       : "vmlinux"),
					.id = binding->id,
					.traces_id = binding->traces_id };
	const struct object *original =
		binding->object->original ? binding->object->original : binding->object;

	if (binding->object->labelled)
		row.labels = &binding->object->labelled->labels;
	if (binding->image) {
		row.file = strdup(target ? target->path : binding->found.file);
		row.is_unproven =
			original->has_doubtful_id || (!target && !binding->found.is_proven);
	}
	if (row.path && (row.file || !binding->image) && vec_push(&report->binaries, row) == 0)
		return 0;
	free(row.path);
	free(row.file);
	return -ENOMEM;
}

/* perf adds a dummy event to follow the mappings of a whole host. */
static void name_events(const struct aggregator *aggregator, struct recording_report *report)
{
	vec_foreach (event, &aggregator->events) {
		size_t used = strlen(report->events), length = strlen(event->name);

		if (length > 1 && !starts_with(event->name, "dummy"))
			snprintf(report->events + used, sizeof(report->events) - used, "%s%.*s",
				 used ? " " : "", (int)length - 1, event->name);
	}
}

/* Sorts the bindings, so that those of one binary share a row. */
static int fill_report(struct attribution *attribution)
{
	struct recording_report *report = attribution->aggregator->report;
	const struct binding *previous = NULL;

	recording_counts_add(&report->elsewhere, &attribution->bindings[0].counts);
	qsort(attribution->bindings + 1, attribution->binding_count - 1,
	      sizeof(*attribution->bindings), compare_bindings);
	for (size_t i = 1; i < attribution->binding_count; i++) {
		const struct binding *binding = &attribution->bindings[i];

		if (!binding->has_run)
			continue;
		if (binding->fate == FATE_KERNEL) {
			recording_counts_add(&report->elsewhere, &binding->counts);
			continue;
		}
		if ((!previous || compare_bindings(previous, binding)) &&
		    add_row(attribution, binding) < 0)
			return -ENOMEM;
		recording_counts_add(&report->binaries.items[report->binaries.count - 1].counts,
				     &binding->counts);
		report->binaries.items[report->binaries.count - 1].unmapped_samples +=
			binding->object->unmapped_samples;
		previous = binding;
	}
	name_events(attribution->aggregator, report);
	report->is_complete = true;
	return 0;
}

int attribute_counts(struct aggregator *aggregator, struct trace_set *traces, struct diag *diag)
{
	struct attribution attribution = { .aggregator = aggregator,
					   .traces = traces,
					   .binding_count = aggregator->objects.all.count + 1 };
	int ret;

	attribution.bindings = calloc(attribution.binding_count, sizeof(*attribution.bindings));
	if (!attribution.bindings)
		return diag_nomem(diag);
	mark_running(&attribution);
	ret = bind_objects(&attribution, diag);
	bind_copies(&attribution);
	/* When the target did not run, the report shows what did. */
	if (ret < 0 && ret != -ENODATA)
		goto out;
	if (attribute_all(&attribution) < 0 || fill_report(&attribution) < 0)
		ret = diag_nomem(diag);
out:
	for (size_t i = 0; i < attribution.binding_count; i++)
		if (!attribution.bindings[i].object || !attribution.bindings[i].object->original)
			found_file_free(&attribution.bindings[i].found);
	free(attribution.bindings);
	return ret;
}
