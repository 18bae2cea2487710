/* profile.c - brings functions and edges into fdata's order, and sums what is equal. */
#include "profile/profile.h"

#include "base/pages.h"
#include "base/parallel.h"
#include "base/sort.h"

enum {
	/* About so many edges are sorted at a time, which keeps them in the cache. */
	TASK_EDGES = 4096,
	POSITION_SHIFT = 33,
	/* Fewer edges are grouped sooner than a thread starts. */
	SHARE_EDGES = 64 << 10,
	MAX_SHARES = 4,
	PREFETCH_AHEAD = 32,
};

/* A function on its way into a profile. */
struct candidate {
	const char *key; /* the name that is being sorted by */
	struct profile_function entry;
	uint32_t origin; /* the index that places know it by */
	uint32_t rank;	 /* by printed name */
};

struct assembly {
	struct profile *profile;
	VEC(struct candidate) candidates;
	uint32_t *rank_of;     /* by origin */
	uint32_t *position_of; /* in the profile, by rank */
	struct edge_list *lists;
	size_t list_count;
	struct sort_pair *order; /* each edge's key and where it is listed, by function */
};

/* By key, and then by origin. */
static int sort_candidates(struct assembly *assembly)
{
	size_t count = assembly->candidates.count;
	struct candidate *all = assembly->candidates.items;
	struct candidate *sorted = reallocarray(NULL, count + 1, sizeof(*sorted));
	struct sort_pair *order = reallocarray(NULL, count + 1, sizeof(*order));
	const char **keys = reallocarray(NULL, count + 1, sizeof(*keys));
	int ret = -ENOMEM;

	if (!sorted || !order || !keys)
		goto out;
	for (size_t i = 0; i < count; i++) {
		keys[i] = all[i].key;
		order[i] = (struct sort_pair){ all[i].origin, i };
	}
	if (sort_pairs(order, count) < 0 || sort_by_text(order, count, keys) < 0)
		goto out;
	for (size_t i = 0; i < count; i++)
		sorted[i] = all[order[i].value];
	assembly->candidates.items = sorted;
	assembly->candidates.capacity = count + 1;
	sorted = all;
	ret = 0;
out:
	free(sorted);
	free(order);
	free(keys);
	return ret;
}

/* Leaves one candidate for each printed name, ranked by it. They are sorted by it. */
static void rank_candidates(struct assembly *assembly)
{
	struct candidate *all = assembly->candidates.items;
	size_t count = 0;

	vec_foreach (candidate, &assembly->candidates) {
		if (count && strcmp(all[count - 1].key, candidate->key) == 0) {
			all[count - 1].entry.executed_bytes += candidate->entry.executed_bytes;
		} else {
			candidate->rank = (uint32_t)count;
			all[count++] = *candidate;
		}
		assembly->rank_of[candidate->origin] = (uint32_t)count - 1;
	}
	assembly->candidates.count = count;
}

/* Functions go by their first names, and targets by printed names. Under BAT the two differ. */
static int place_functions(struct assembly *assembly)
{
	struct profile *profile = assembly->profile;
	bool is_renamed = false;

	if (sort_candidates(assembly) < 0)
		return -ENOMEM;
	rank_candidates(assembly);
	vec_foreach (candidate, &assembly->candidates) {
		is_renamed |= candidate->key != candidate->entry.function->name;
		candidate->key = candidate->entry.function->name;
	}
	if (is_renamed && sort_candidates(assembly) < 0)
		return -ENOMEM;
	assembly->position_of = calloc(assembly->candidates.count + 1, sizeof(uint32_t));
	if (!assembly->position_of ||
	    vec_reserve(&profile->functions, assembly->candidates.count) < 0)
		return -ENOMEM;
	vec_foreach (candidate, &assembly->candidates) {
		assembly->position_of[candidate->rank] = (uint32_t)profile->functions.count;
		candidate->entry.first_edge = candidate->entry.edge_count = 0;
		profile->functions.items[profile->functions.count++] = candidate->entry;
	}
	return 0;
}

static void renumber(struct place *place, const uint32_t *new_index)
{
	if (place->function != PLACE_EXTERNAL)
		place->function = new_index[place->function];
}

/* The function that an edge is listed under, then whether it enters that from outside, then its
 * offset there. */
static uint64_t edge_key(const struct assembly *assembly, const struct edge *edge)
{
	bool enters = edge->from.function == PLACE_EXTERNAL;
	const struct place *place = enters ? &edge->to : &edge->from;
	uint64_t position = assembly->position_of[assembly->rank_of[place->function]];

	return position << POSITION_SHIFT | (uint64_t)enters << 32 | place->offset;
}

/* For edges from one place, whose functions are ranks. PLACE_EXTERNAL wraps round to be first. */
static int compare_targets(const void *left, const void *right)
{
	const struct place *a = &((const struct edge *)left)->to,
			   *b = &((const struct edge *)right)->to;

	if (a->function != b->function)
		return COMPARE(a->function + 1, b->function + 1);
	return COMPARE(a->offset, b->offset);
}

static void sort_targets(struct edge *edges, size_t count)
{
	if (count == 2 && compare_targets(edges, edges + 1) > 0) {
		struct edge first = edges[1];

		edges[1] = edges[0];
		edges[0] = first;
	} else if (count > 2) {
		qsort(edges, count, sizeof(*edges), compare_targets);
	}
}

static const struct edge *listed_edge(const struct assembly *assembly, const struct sort_pair *pair)
{
	return &assembly->lists[pair->value >> 40].items[pair->value << 24 >> 24];
}

/* Adds the @count edges that @order lists, which have one key, to those of their function. */
static void append_edges(const struct assembly *assembly, const struct sort_pair *order,
			 size_t count)
{
	struct profile *profile = assembly->profile;
	struct profile_function *owner = &profile->functions.items[order->key >> POSITION_SHIFT];
	struct edge *group = profile->edges.items + owner->first_edge + owner->edge_count;
	size_t distinct = 0;

	for (size_t i = 0; i < count; i++) {
		group[i] = *listed_edge(assembly, &order[i]);
		renumber(&group[i].from, assembly->rank_of);
		renumber(&group[i].to, assembly->rank_of);
	}
	sort_targets(group, count);
	for (size_t i = 0; i < count; i++) {
		renumber(&group[i].from, assembly->position_of);
		renumber(&group[i].to, assembly->position_of);
		if (!distinct || !edge_absorb(&group[distinct - 1], &group[i]))
			group[distinct++] = group[i];
	}
	owner->edge_count += distinct;
}

/* The lists are grouped in a few shares, side by side. */
struct grouping {
	const struct assembly *assembly;
	size_t share_count;
	/* For each share and function: first how many edges it has, then where the next one goes.
	 */
	size_t *slots;
	bool is_counted;
};

static int group_share(void *context, size_t share, unsigned worker UNUSED)
{
	const struct grouping *grouping = context;
	const struct assembly *assembly = grouping->assembly;
	size_t *slots = grouping->slots + share * assembly->profile->functions.count;
	size_t first = share * assembly->list_count / grouping->share_count;
	size_t end = (share + 1) * assembly->list_count / grouping->share_count;
	struct sort_pair *order = grouping->is_counted ? assembly->order : NULL;

	for (uint64_t list = first; list < end; list++) {
		const struct edge_list edges = assembly->lists[list];

		for (uint64_t i = 0; i < edges.count; i++) {
			uint64_t key = edge_key(assembly, &edges.items[i]);
			size_t slot = slots[key >> POSITION_SHIFT]++;

			if (order)
				order[slot] = (struct sort_pair){ key, list << 40 | i };
		}
	}
	return 0;
}

/* Fills `order` with the @count edges, and leaves each function's `first_edge` at the start of its
 * part of that. */
static int group_by_function(const struct assembly *assembly, size_t count)
{
	struct profile *profile = assembly->profile;
	size_t functions = profile->functions.count, start = 0;
	struct grouping grouping = { assembly,
				     .share_count = MIN(count / SHARE_EDGES + 1, MAX_SHARES) };

	grouping.slots = calloc(grouping.share_count * functions + 1, sizeof(*grouping.slots));
	if (!grouping.slots)
		return -ENOMEM;
	parallel_for(grouping.share_count, group_share, &grouping);
	for (size_t i = 0; i < functions; i++) {
		profile->functions.items[i].first_edge = start;
		for (size_t share = 0; share < grouping.share_count; share++) {
			size_t *slot = &grouping.slots[share * functions + i], edges = *slot;

			*slot = start;
			start += edges;
		}
	}
	grouping.is_counted = true;
	parallel_for(grouping.share_count, group_share, &grouping);
	free(grouping.slots);
	return 0;
}

/* The edges of one function all go to the task that holds the last of them. */
static size_t task_start(const struct profile *profile, size_t task)
{
	const struct profile_function *functions = profile->functions.items;
	size_t wanted = task * TASK_EDGES;

	if (wanted >= profile->edges.count)
		return profile->edges.count;
	return functions[count_up_to(functions, profile->functions.count, first_edge, wanted) - 1]
		.first_edge;
}

static int place_some_edges(void *context, size_t task, unsigned worker UNUSED)
{
	const struct assembly *assembly = context;
	size_t start = task_start(assembly->profile, task);
	size_t count = task_start(assembly->profile, task + 1) - start;
	struct sort_pair *order = assembly->order + start;

	if (sort_pairs(order, count) < 0)
		return -ENOMEM;
	for (size_t first = 0, end = 0; first < count; first = end) {
		for (; end < count && order[end].key == order[first].key; end++)
			__builtin_prefetch(listed_edge(
				assembly, &order[MIN(end + PREFETCH_AHEAD, count - 1)]));
		append_edges(assembly, order + first, end - first);
	}
	return 0;
}

/* Edges that were summed have left room behind their function's. */
static void close_gaps(struct profile *profile)
{
	struct edge_list *edges = &profile->edges;

	edges->count = 0;
	vec_foreach (entry, &profile->functions) {
		if (entry->edge_count && entry->first_edge != edges->count)
			memmove(edges->items + edges->count, edges->items + entry->first_edge,
				entry->edge_count * sizeof(*edges->items));
		entry->first_edge = entry->edge_count ? edges->count : 0;
		edges->count += entry->edge_count;
	}
}

static int place_edges(struct assembly *assembly)
{
	struct profile *profile = assembly->profile;
	size_t count = 0;
	int ret;

	for (size_t list = 0; list < assembly->list_count; list++)
		count += assembly->lists[list].count;
	assembly->order = reallocarray(NULL, count + 1, sizeof(*assembly->order));
	if (!assembly->order || vec_reserve(&profile->edges, count) < 0)
		return -ENOMEM;
	pages_prefer_huge(assembly->order, count * sizeof(*assembly->order));
	pages_prefer_huge(profile->edges.items, vec_bytes(&profile->edges));
	if (group_by_function(assembly, count) < 0)
		return -ENOMEM;
	profile->edges.count = count;
	ret = parallel_for(howmany(count, TASK_EDGES), place_some_edges, assembly);
	close_gaps(profile);
	return ret;
}

static int assemble(struct assembly *assembly, size_t origin_count)
{
	assembly->rank_of = calloc(origin_count + 1, sizeof(uint32_t));
	if (!assembly->rank_of || place_functions(assembly) < 0)
		return -ENOMEM;
	return place_edges(assembly);
}

static void assembly_free(struct assembly *assembly)
{
	for (size_t list = 0; list < assembly->list_count; list++)
		vec_free(&assembly->lists[list]);
	vec_free(&assembly->candidates);
	free(assembly->order);
	free(assembly->rank_of);
	free(assembly->position_of);
}

static int nominate(struct assembly *assembly, const struct profile_function *entry, size_t origin)
{
	return vec_push(&assembly->candidates, (struct candidate){ entry->function->printed_name,
								   *entry, (uint32_t)origin, 0 });
}

int profile_assemble(struct profile *profile, const struct binary *binary, struct edge_list *lists,
		     size_t list_count, const double *executed_bytes)
{
	struct assembly assembly = { .profile = profile, .lists = lists, .list_count = list_count };
	size_t count = binary->functions.count;
	uint64_t *used = bitmap_new(count);
	int ret = -ENOMEM;

	if (!used)
		goto out;
	for (size_t list = 0; list < list_count; list++) {
		vec_foreach (edge, &lists[list]) {
			bitmap_add(used, MIN(edge->from.function, count));
			bitmap_add(used, MIN(edge->to.function, count));
		}
	}
	for (size_t i = 0; (i = bitmap_next(used, i, count)) < count; i++) {
		struct profile_function entry = { .binary = binary,
						  .function = &binary->functions.items[i],
						  .executed_bytes = executed_bytes[i] };

		if (nominate(&assembly, &entry, i) < 0)
			goto out;
	}
	ret = assemble(&assembly, count);
out:
	free(used);
	assembly_free(&assembly);
	return ret;
}

/* Copies @profile into the assembly, with its functions numbered from @first_origin. */
static int take_in(struct assembly *assembly, const struct profile *profile, uint32_t first_origin)
{
	struct edge_list *list = &assembly->lists[assembly->list_count++];

	for (size_t i = 0; i < profile->functions.count; i++)
		if (nominate(assembly, &profile->functions.items[i], first_origin + i) < 0)
			return -ENOMEM;
	if (vec_reserve(list, profile->edges.count) < 0)
		return -ENOMEM;
	vec_foreach (edge, &profile->edges) {
		struct edge *copy = &list->items[list->count++];

		*copy = *edge;
		copy->from.function += edge->from.function == PLACE_EXTERNAL ? 0 : first_origin;
		copy->to.function += edge->to.function == PLACE_EXTERNAL ? 0 : first_origin;
	}
	return vec_append(&assembly->profile->accesses, &profile->accesses);
}

int profile_add(struct profile *sum, const struct profile *part)
{
	struct profile total = { .kind = part->kind, .is_translated = part->is_translated };
	struct edge_list lists[2] = { 0 };
	struct assembly assembly = { .profile = &total, .lists = lists };
	int ret = -ENOMEM;

	if (take_in(&assembly, sum, 0) == 0 &&
	    take_in(&assembly, part, (uint32_t)sum->functions.count) == 0)
		ret = assemble(&assembly, sum->functions.count + part->functions.count);
	assembly_free(&assembly);
	if (ret < 0) {
		profile_free(&total);
		return ret;
	}
	profile_sort_accesses(&total);
	profile_free(sum);
	*sum = total;
	return 0;
}

static int compare_accesses(const void *left, const void *right)
{
	const struct access *a = left, *b = right;
	int order = strcmp(a->function->printed_name, b->function->printed_name);

	if (!order)
		order = COMPARE(a->offset, b->offset);
	if (!order)
		order = strcmp(a->object->name, b->object->name);
	if (!order)
		order = COMPARE(a->object->number, b->object->number);
	return order ? order : COMPARE(a->object_offset, b->object_offset);
}

void profile_sort_accesses(struct profile *profile)
{
	struct access *all = profile->accesses.items;
	size_t count = 0;

	vec_sort(&profile->accesses, compare_accesses);
	vec_foreach (access, &profile->accesses) {
		if (count && compare_accesses(&all[count - 1], access) == 0)
			all[count - 1].count = count_add(all[count - 1].count, access->count);
		else
			all[count++] = *access;
	}
	profile->accesses.count = count;
}

void profile_free(struct profile *profile)
{
	vec_free(&profile->functions);
	vec_free(&profile->edges);
	vec_free(&profile->accesses);
}
