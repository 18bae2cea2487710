#include "profile/blend.h"

/* Scaling keeps the sum of a profile's counts below this, and leaves llvm-bolt room to multiply. */
#define MAX_SCALED_TOTAL 1e14
/* Units this close are taken as one, so that builds which did alike add up unscaled. */
#define SAME_UNIT 0.05
/* Keeps a unit above zero, however far it fades. */
#define MIN_WEIGHT 1e-100
/* Measured and inferred odds are trusted alike at so many measured counts for each edge. */
#define EVEN_TRUST_COUNTS 1.0

static double edge_total(const struct edge *edges, size_t count)
{
	double total = 0;

	for (size_t i = 0; i < count; i++)
		total += (double)edges[i].count;
	return total;
}

static double profile_total(const struct profile *profile)
{
	return edge_total(profile->edges.items, profile->edges.count);
}

static void scale_edge(struct edge *edge, double factor)
{
	edge->count = count_scale(edge->count, factor);
	edge->mispreds = count_scale(edge->mispreds, factor);
}

static void scale_profile(struct profile *profile, double factor)
{
	if (factor == 1)
		return;
	vec_foreach (edge, &profile->edges)
		scale_edge(edge, factor);
	vec_foreach (entry, &profile->functions)
		entry->executed_bytes *= factor;
}

static bool is_same_unit(double a, double b)
{
	return fabs(a / b - 1) < SAME_UNIT;
}

/* Brings two profiles to one unit, and returns that. */
static double equalize(struct profile *a, double a_unit, struct profile *b, double b_unit)
{
	double weight = profile_total(a) * a_unit + profile_total(b) * b_unit;
	double unit = MAX(MIN(a_unit, b_unit), weight / MAX_SCALED_TOTAL);

	if (is_same_unit(a_unit, b_unit))
		return a_unit;
	scale_profile(a, a_unit / unit);
	scale_profile(b, b_unit / unit);
	return unit;
}

static void move_profile(struct profile *to, struct profile *from)
{
	profile_free(to);
	*to = *from;
	*from = (struct profile){ 0 };
}

double blend_unit(const struct profile *profile, double weight)
{
	return MAX(weight, MIN_WEIGHT) / MAX(profile_total(profile), 1);
}

int blend_add(struct blend *blend, struct profile *part, double unit)
{
	if (!part->edges.count && !part->accesses.count)
		return 0;
	blend->recorded += profile_total(part);
	if (blend->unit > 0) {
		blend->is_scaled |= !is_same_unit(blend->unit, unit);
		blend->unit = equalize(&blend->profile, blend->unit, part, unit);
		return profile_add(&blend->profile, part);
	}
	blend->unit = unit;
	move_profile(&blend->profile, part);
	return 0;
}

/* Rises along a function's edges. */
static uint64_t source_of(const struct edge *edge)
{
	return edge->from.function == PLACE_EXTERNAL ? UINT64_MAX : edge->from.offset;
}

/* The edges of one function. */
struct edges {
	struct edge *first;
	size_t count;
};

static struct edges edges_of(const struct profile *profile, const struct profile_function *entry)
{
	return (struct edges){ profile->edges.items + entry->first_edge, entry->edge_count };
}

/*
 * Hands a share of one function's inferred counts over to its measured edges. Inferred edges from
 * code that the measured work never reached stay whole: the samples may be of other work.
 * @recorded_share is how much of a measured count was really recorded.
 */
static void prefer_measured(struct edges measured, struct edges inferred, double recorded_share)
{
	double total = edge_total(measured.first, measured.count), moved = 0;
	double recorded = total * recorded_share;
	double trust = recorded / (recorded + EVEN_TRUST_COUNTS * (double)inferred.count);
	size_t next = 0;

	if (total <= 0)
		return;
	for (struct edge *edge = inferred.first; edge < inferred.first + inferred.count; edge++) {
		while (next < measured.count && source_of(&measured.first[next]) < source_of(edge))
			next++;
		if (next == measured.count || source_of(&measured.first[next]) != source_of(edge))
			continue;
		moved += trust * (double)edge->count;
		scale_edge(edge, 1 - trust);
	}
	for (size_t i = 0; i < measured.count; i++)
		scale_edge(&measured.first[i], 1 + moved / total);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct profile_function *)a)->function->name,
		      ((const struct profile_function *)b)->function->name);
}

int blend_join(struct blend *measured, struct blend *inferred, struct profile *out)
{
	struct profile *sure = &measured->profile, *guessed = &inferred->profile;
	double recorded_share;

	if (!sure->edges.count || !guessed->edges.count) {
		move_profile(out, sure->edges.count ? sure : guessed);
		return 0;
	}
	equalize(sure, measured->unit, guessed, inferred->unit);
	recorded_share = measured->recorded / MAX(profile_total(sure), 1);
	vec_foreach (entry, &guessed->functions) {
		const struct profile_function *same =
			vec_find(&sure->functions, entry, compare_names);

		if (same)
			prefer_measured(edges_of(sure, same), edges_of(guessed, entry),
					recorded_share);
	}
	move_profile(out, sure);
	return profile_add(out, guessed);
}
