#include "daemon/query/census.h"

#include "base/hash.h"
#include "base/when.h"
#include "daemon/files/rank.h"
#include "daemon/query/release.h"
#include "export/weights.h"

enum {
	/* Bounds the windows that are in memory at once. */
	BINARIES_AT_ONCE = 256,
	REFUSALS_KEPT = 5,
	LABEL_SETS_KEPT = 100,
};

struct program_entry {
	UT_hash_handle hh;
	struct program *program;
};

struct census {
	struct store *store;
	const struct selection *selection;
	struct fleet *fleet;
	struct program_entry *programs; /* by name */
	struct diag *diag;
};

static struct store_selection select_since(const struct census *census, int64_t since)
{
	struct store_selection selection = selection_for_store(census->selection, NULL);

	selection.since = MAX(selection.since, since);
	return selection;
}

/* Files */

/* The CPU time of @list, measured or estimated as an export does. */
static int sum_seconds(const struct store_series_list *list, double *out)
{
	struct export_options options = options_default().export;
	struct export_source source = { 0 };
	struct weights weights;
	struct diag ignored;

	*out = 0;
	if (vec_reserve(&source.series, list->count) < 0)
		return -ENOMEM;
	vec_foreach (series, list)
		source.series.items[source.series.count++] =
			release_list_series(series, &options.shares);
	/* Samples of other events say nothing of time. */
	if (weights_init(&weights, &options, &source, 1, &ignored) == 0 && !weights.is_one_event)
		vec_foreach (series, &source.series)
			if (!weights_refusal(&weights, series))
				*out += weights_seconds(&weights, series);
	vec_free(&source.series);
	return 0;
}

static struct activity activity_of(const struct store_series_list *list)
{
	struct activity sum = { 0 };

	vec_foreach (series, list)
		activity_add(&sum, &(struct activity){ .first_time = series->totals.first_time,
						       .last_time = series->totals.last_time,
						       .count = series->key.kind == TRACE_OUTCOMES
									? 0
									: series->totals.count,
						       .kinds = 1U << series->key.kind });
	return sum;
}

/* A window is spread evenly over the time from its first batch to its last. */
static void add_to_bars(const struct fleet *fleet, const struct store_totals *window,
			double seconds, float *bars)
{
	int64_t since = window->first_time - fleet->bars_since;
	int64_t until = window->last_time + 1 - fleet->bars_since;

	for (int64_t bar = MAX(since, 0) / fleet->bar_s; bar < FLEET_BARS; bar++) {
		int64_t overlap =
			MIN(until, (bar + 1) * fleet->bar_s) - MAX(since, bar * fleet->bar_s);

		if (overlap <= 0)
			return;
		bars[bar] += (float)(seconds * (double)overlap / (double)(until - since));
	}
}

static int describe_file(const struct fleet *fleet, struct fleet_file *file,
			 const struct store_series_list *all,
			 const struct store_series_list *recent,
			 const struct store_timeline *windows)
{
	double seconds;

	file->activity = activity_of(all);
	file->activity.is_live = recent->count && file->activity.last_time >= fleet->recent_since;
	if (file->activity.is_live && sum_seconds(recent, &file->activity.cpu_s) < 0)
		return -ENOMEM;
	if (!windows->count || !file->activity.count)
		return 0;
	file->bars = calloc(FLEET_BARS, sizeof(*file->bars));
	if (!file->bars || sum_seconds(all, &seconds) < 0)
		return -ENOMEM;
	vec_foreach (window, windows) {
		/* Counts that came without their CPU time are taken to have the file's average. */
		uint64_t untimed = window->count - MIN(window->cpu.counts, window->count);
		double estimate = seconds * (double)untimed / (double)file->activity.count;

		add_to_bars(fleet, window, (double)window->cpu.ns / 1e9 + estimate, file->bars);
	}
	return 0;
}

/* What came in for @count binaries, whose @ids are in order. */
struct intake {
	struct id ids[BINARIES_AT_ONCE];
	size_t count;
	struct store_series_list all, recent;
	struct store_series_list
		ever; /* with what came before the selection, if that has a start */
	struct store_timeline windows[BINARIES_AT_ONCE + 1];
};

static int read_intake(const struct census *census, struct intake *intake)
{
	struct store_selection selection = selection_for_store(census->selection, intake->ids);
	int64_t since = selection.since;
	int ret;

	selection.last_binary = &intake->ids[intake->count - 1];
	ret = store_list_series(census->store, &selection, &intake->all, census->diag);
	if (ret < 0)
		return ret;
	selection.since = 0;
	ret = since ? store_list_series(census->store, &selection, &intake->ever, census->diag) : 0;
	if (ret < 0)
		return ret;
	selection.since = census->fleet->recent_since;
	ret = store_list_series(census->store, &selection, &intake->recent, census->diag);
	if (ret < 0)
		return ret;
	selection.since = MAX(since, census->fleet->bars_since);
	return store_list_windows_of(census->store, &selection, intake->ids, intake->count,
				     intake->windows, census->diag);
}

static int note_label_set(struct fleet *fleet, const char *labels)
{
	if (fleet->label_sets.count == LABEL_SETS_KEPT)
		return 0;
	vec_foreach (known, &fleet->label_sets)
		if (strcmp(*known, labels) == 0)
			return 0;
	if (vec_push(&fleet->label_sets, NULL) < 0)
		return -ENOMEM;
	fleet->label_sets.items[fleet->label_sets.count - 1] = strdup(labels);
	return fleet->label_sets.items[fleet->label_sets.count - 1] ? 0 : -ENOMEM;
}

static int add_files(struct fleet *fleet, const struct store_binary *binaries,
		     const struct intake *intake)
{
	size_t next_all = 0, next_recent = 0, next_ever = 0;

	vec_foreach (series, &intake->all)
		if (note_label_set(fleet, series->labels) < 0)
			return -ENOMEM;
	if (vec_reserve(&fleet->files, intake->count) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < intake->count; i++) {
		const struct store_binary *stored = &binaries[i];
		struct store_series_list all =
			store_series_of(&intake->all, &stored->id, &next_all);
		struct store_series_list recent =
			store_series_of(&intake->recent, &stored->id, &next_recent);
		struct store_series_list ever =
			store_series_of(&intake->ever, &stored->id, &next_ever);
		struct fleet_file *file = &fleet->files.items[fleet->files.count++];

		*file = (struct fleet_file){
			.id = stored->id,
			.name = strdup(stored->name),
			.parts = rank_all_parts(stored),
			.stamp = hash_number(stored->files[STORE_CODE].hash,
					     stored->files[STORE_COMPANION].hash),
		};
		if (!file->name ||
		    describe_file(fleet, file, &all, &recent, &intake->windows[i]) < 0)
			return -ENOMEM;
		/* Which build is the newest does not depend on where the selection starts. */
		if (all.count && ever.count)
			file->activity.first_time = activity_of(&ever).first_time;
	}
	return 0;
}

static int list_some_files(struct census *census, const struct store_binary *binaries, size_t count)
{
	struct intake *intake = calloc(1, sizeof(*intake));
	int ret;

	if (!intake)
		return diag_nomem(census->diag);
	for (; intake->count < count; intake->count++)
		intake->ids[intake->count] = binaries[intake->count].id;
	ret = read_intake(census, intake);
	if (ret == 0 && add_files(census->fleet, binaries, intake) < 0)
		ret = diag_nomem(census->diag);
	for (size_t i = 0; i <= count; i++)
		vec_free(&intake->windows[i]);
	store_series_list_free(&intake->all);
	store_series_list_free(&intake->recent);
	store_series_list_free(&intake->ever);
	free(intake);
	return ret;
}

static int list_files(struct census *census)
{
	for (struct id after = { 0 };;) {
		struct store_binary_list page = { 0 };
		int ret = store_page_binaries(census->store, &after, &page, census->diag);

		if (ret < 0 || !page.count)
			return ret;
		after = page.items[page.count - 1].id;
		for (size_t at = 0; ret == 0 && at < page.count; at += BINARIES_AT_ONCE)
			ret = list_some_files(census, page.items + at,
					      MIN(page.count - at, BINARIES_AT_ONCE));
		vec_free(&page);
		if (ret < 0)
			return ret;
	}
}

/* Builds */

/* BOLT's input comes first. */
static int compare_by_build(const void *left, const void *right)
{
	const struct fleet_file *a = left, *b = right;
	int order = id_compare(&a->build, &b->build);

	order = order ? order : COMPARE(id_equal(&b->id, &b->build), id_equal(&a->id, &a->build));
	return order ? order : id_compare(&a->id, &b->id);
}

static int group_builds(struct fleet *fleet)
{
	/* In the order of ids, variants follow their bare build-id. */
	vec_foreach (file, &fleet->files) {
		bool has_next = file + 1 < fleet->files.items + fleet->files.count;

		file->is_bare = has_next && !(file->parts & PART_CODE) &&
				id_is_bare_of(&file->id, &file[1].id);
		file->build = file->is_bare || id_is_variant(&file->id) ? id_across_bolt(&file->id)
									: file->id;
	}
	vec_sort(&fleet->files, compare_by_build);
	vec_foreach (file, &fleet->files) {
		bool is_first =
			file == fleet->files.items || !id_equal(&file->build, &file[-1].build);

		if (is_first &&
		    vec_push(&fleet->builds,
			     (struct fleet_build){ .id = file->build, .files.items = file }) < 0)
			return -ENOMEM;
		fleet->builds.items[fleet->builds.count - 1].files.count++;
	}
	return 0;
}

/* Programs */

/* Adds one if there is none of that name. NULL when out of memory. */
static struct program *program_named(struct census *census, const char *name)
{
	struct program_entry *entry;
	struct program *program;

	HASH_FIND_STR(census->programs, name, entry);
	if (entry)
		return entry->program;
	program = calloc(1, sizeof(*program));
	if (!program || vec_push(&census->fleet->programs, program) < 0) {
		free(program);
		return NULL;
	}
	program->name = strdup(name);
	entry = program->name ? calloc(1, sizeof(*entry)) : NULL;
	if (!entry)
		return NULL;
	entry->program = program;
	HASH_ADD_KEYPTR(hh, census->programs, program->name, strlen(name), entry);
	if (hash_holds(entry))
		return program;
	free(entry);
	return NULL;
}

/* A name that a build could go by. */
struct candidate {
	struct fleet_build *build;
	const char *text;
	bool is_declared, is_original, is_soname, is_main;
	size_t bearers;
};

VEC_STRUCT(candidate_list, struct candidate);

static int compare_texts(const void *a, const void *b)
{
	return strcmp(((const struct candidate *)a)->text, ((const struct candidate *)b)->text);
}

static int compare_best_first(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	const int orders[] = {
		COMPARE(b->is_declared, a->is_declared), COMPARE(b->is_original, a->is_original),
		COMPARE(b->bearers, a->bearers),	 COMPARE(b->is_soname, a->is_soname),
		COMPARE(b->is_main, a->is_main),
	};

	for (size_t i = 0; i < ARRAY_SIZE(orders); i++)
		if (orders[i])
			return orders[i];
	return compare_texts(a, b);
}

/* A build is listed for its traces or, if nothing is selected, for its code. */
static bool is_listed(const struct census *census, const struct fleet_build *build)
{
	vec_foreach (file, &build->files)
		if (file->activity.kinds ||
		    (file->parts & PART_CODE && selection_is_everything(census->selection)))
			return true;
	return false;
}

static int list_candidates(struct fleet_build *build, const struct fleet_file *file,
			   const struct store_name_list *names, struct candidate_list *out)
{
	const struct store_name *name = vec_find(names, &file->id, id_compare);

	while (name && name > names->items && id_equal(&name[-1].binary, &file->id))
		name--;
	for (; name && name < names->items + names->count && id_equal(&name->binary, &file->id);
	     name++)
		if (vec_push(out,
			     (struct candidate){ build, name->text, name->kind == STORE_PROGRAM,
						 id_equal(&file->id, &build->id),
						 name->kind == STORE_SONAME,
						 strcmp(name->text, file->name) == 0, 0 }) < 0)
			return -ENOMEM;
	return 0;
}

static void count_bearers(struct candidate_list *list)
{
	vec_sort(list, compare_texts);
	for (size_t first = 0, end = 0; first < list->count; first = end) {
		while (end < list->count && !compare_texts(&list->items[first], &list->items[end]))
			end++;
		for (size_t i = first; i < end; i++)
			list->items[i].bearers = end - first;
	}
}

static int join_program(struct census *census, struct fleet_build *build, const char *name)
{
	if (build->program || !is_listed(census, build))
		return 0;
	build->program = program_named(census, name);
	return build->program ? vec_push(&build->program->builds, build) : -ENOMEM;
}

/* A build that has no name goes by its id. */
static int join_programs(struct census *census, const struct store_name_list *names)
{
	struct candidate_list candidates = { 0 };
	int ret = -ENOMEM;

	vec_foreach (build, &census->fleet->builds)
		vec_foreach (file, &build->files)
			if (list_candidates(build, file, names, &candidates) < 0)
				goto out;
	count_bearers(&candidates);
	vec_sort(&candidates, compare_best_first);
	vec_foreach (candidate, &candidates)
		if (join_program(census, candidate->build, candidate->text) < 0)
			goto out;
	vec_foreach (build, &census->fleet->builds)
		if (join_program(census, build, build->id.text) < 0)
			goto out;
	ret = 0;
out:
	vec_free(&candidates);
	return ret;
}

static int list_programs(struct census *census)
{
	struct store_name_list names = { 0 };
	int ret = store_list_names(census->store, NULL, &names, census->diag);

	if (ret == 0 && (group_builds(census->fleet) < 0 || join_programs(census, &names) < 0))
		ret = diag_nomem(census->diag);
	vec_free(&names);
	return ret;
}

/* Losses and refusals */

/* A program whose every sample is lost is known only by the name that its hosts give. */
static int add_loss(struct census *census, const struct store_loss *loss)
{
	const char *reason = strcmp(loss->reason, STORE_KEPT) == 0 ? NULL : loss->reason;
	const struct fleet_build *build = fleet_find_build(census->fleet, &loss->binary);
	struct program *program;

	if (losses_add_samples(&census->fleet->losses, reason, loss->samples) < 0)
		return -ENOMEM;
	if (!build && (!*loss->name || !reason))
		return 0;
	program = build ? build->program : program_named(census, loss->name);
	return program ? losses_add_samples(&program->losses, reason, loss->samples) : -ENOMEM;
}

static int list_losses(struct census *census)
{
	struct store_selection selection = select_since(census, census->fleet->recent_since);
	struct store_loss_list losses = { 0 };
	int ret = store_list_losses(census->store, &selection, &losses, census->diag);

	for (size_t i = 0; ret == 0 && i < losses.count; i++)
		if (add_loss(census, &losses.items[i]) < 0)
			ret = diag_nomem(census->diag);
	vec_free(&losses);
	return ret;
}

/* The newest comes first. */
static int add_refusal(const struct fleet *fleet, const struct store_event *event)
{
	const struct fleet_build *build = fleet_find_build(fleet, &event->binary);
	struct program *program = build ? build->program : NULL;

	if (!program || event->outcome != STORE_REFUSED)
		return 0;
	program->refusals = count_add(program->refusals, event->requests);
	if (program->refusal_reason)
		return 0;
	program->refusal_time = event->time;
	program->refusal_reason = strdup(event->reason);
	return program->refusal_reason ? 0 : -ENOMEM;
}

static int list_refusals(struct census *census)
{
	struct fleet *fleet = census->fleet;
	struct store_selection selection = select_since(census, fleet->recent_since);
	struct selection charted = *census->selection;
	struct store_event_list events = { 0 };
	int ret =
		store_list_events(census->store, &selection, true, SIZE_MAX, &events, census->diag);

	for (size_t i = 0; ret == 0 && i < events.count; i++)
		if (add_refusal(fleet, &events.items[i]) < 0)
			ret = diag_nomem(census->diag);
	vec_free(&events);
	if (ret < 0)
		return ret;
	charted.since = MAX(charted.since, fleet->bars_since);
	return census_list_arrivals(census->store, &charted, true, REFUSALS_KEPT, &fleet->refusals,
				    census->diag);
}

int census_list_arrivals(struct store *store, const struct selection *selection, bool refusals,
			 size_t limit, struct arrival_list *out, struct diag *diag)
{
	static const struct verdict_words outcomes[] = {
		[STORE_ARRIVED] = { "stored", "Stored", "" },
		[STORE_REPEATED] = { "repeated", "Sent again, and counted once", "" },
		[STORE_UPLOADED] = { "uploaded", "File uploaded", "" },
		[STORE_DEFERRED] = { "deferred", "Told to try again", "poor" },
		[STORE_REFUSED] = { "refused", "Refused", "bad" },
	};
	struct store_selection wanted = selection_for_store(selection, NULL);
	struct store_event_list events = { 0 };
	int ret = store_list_events(store, &wanted, refusals, limit, &events, diag);

	for (size_t i = 0; ret == 0 && i < events.count; i++) {
		const struct store_event *event = &events.items[i];
		struct arrival arrival = { .time = event->time,
					   .outcome = &outcomes[event->outcome],
					   .binary = event->binary,
					   .requests = event->requests };

		snprintf(arrival.labels, sizeof(arrival.labels), "%s", event->labels);
		snprintf(arrival.reason, sizeof(arrival.reason), "%s", event->reason);
		if (vec_push(out, arrival) < 0)
			ret = diag_nomem(diag);
	}
	vec_free(&events);
	return ret;
}

/* The whole */

/* The last bar holds the end of the selection. */
static void choose_times(struct fleet *fleet, const struct selection *selection)
{
	int64_t now = time(NULL);

	fleet->now = selection->until ? MIN(selection->until - 1, now) : now;
	fleet->recent_since =
		selection->since ? selection->since : MAX(fleet->now - FLEET_RECENT_S, 0);
	fleet->bar_s = WEEK_S / FLEET_BARS;
	if (selection->since)
		fleet->bar_s = when_round_step((fleet->now - selection->since) / (FLEET_BARS - 1));
	fleet->bars_since = (fleet->now / fleet->bar_s + 1 - FLEET_BARS) * fleet->bar_s;
}

int census_take(struct store *store, const struct selection *selection, struct fleet **out,
		struct diag *diag)
{
	static int (*const steps[])(struct census *) = { list_files, list_programs, list_losses,
							 list_refusals };
	struct census census = { store, selection, calloc(1, sizeof(struct fleet)), NULL, diag };
	int ret = 0;

	if (!census.fleet)
		return diag_nomem(diag);
	choose_times(census.fleet, selection);
	for (size_t i = 0; ret == 0 && i < ARRAY_SIZE(steps); i++)
		ret = steps[i](&census);
	hash_free(census.programs, free);
	if (ret < 0) {
		fleet_free(census.fleet);
		return ret;
	}
	fleet_arrange(census.fleet);
	*out = census.fleet;
	return 0;
}
