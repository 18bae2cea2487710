#include "formats/line_profile.h"

#include <math.h>

#include "base/parallel.h"

void line_body_free(struct line_body *body)
{
	vec_foreach (inlinee, &body->inlinees)
		line_body_free(inlinee);
	vec_free(&body->inlinees);
	vec_free(&body->lines);
	vec_free(&body->calls);
}

int line_body_adopt(struct line_body *body, struct line_body *inlinee)
{
	if (vec_push(&body->inlinees, *inlinee) < 0) {
		line_body_free(inlinee);
		return -ENOMEM;
	}
	body->total = count_add(body->total, inlinee->total);
	*inlinee = (struct line_body){ 0 };
	return 0;
}

int line_body_add_call(struct line_body *body, uint64_t position, const char *callee,
		       uint64_t count)
{
	if (vec_push(&body->lines, (struct line_count){ position, 0 }) < 0)
		return -ENOMEM;
	return vec_push(&body->calls, (struct line_call){ position, count, callee });
}

DEFINE_RISING_ORDER(compare_lines, struct line_count, position)

static int compare_callees(const void *a, const void *b)
{
	const struct line_call *x = a, *y = b;

	return x->position != y->position ? COMPARE(x->position, y->position)
					  : strcmp(x->callee, y->callee);
}

static int compare_call_heat(const void *a, const void *b)
{
	const struct line_call *x = a, *y = b;

	return x->position == y->position && x->count != y->count ? COMPARE(y->count, x->count)
								  : compare_callees(a, b);
}

static int compare_sites(const struct line_body *x, const struct line_body *y)
{
	return x->position != y->position ? COMPARE(x->position, y->position)
					  : strcmp(x->name, y->name);
}

static int compare_inlinees(const void *a, const void *b)
{
	const struct line_body *x = a, *y = b;
	int order = compare_sites(x, y);

	return order ? order : COMPARE(x->build, y->build);
}

static void merge_calls(struct line_body *body)
{
	struct line_call *calls = body->calls.items;
	size_t kept = 0;

	vec_sort(&body->calls, compare_callees);
	vec_foreach (call, &body->calls) {
		if (kept && compare_callees(&calls[kept - 1], call) == 0)
			calls[kept - 1].count = count_add(calls[kept - 1].count, call->count);
		else
			calls[kept++] = *call;
	}
	body->calls.count = kept;
	vec_sort(&body->calls, compare_call_heat);
}

static void merge_lines(struct line_body *body, enum line_merge merge)
{
	struct line_count *lines = body->lines.items;
	size_t kept = 0;

	vec_sort(&body->lines, compare_lines);
	vec_foreach (line, &body->lines) {
		if (!kept || lines[kept - 1].position != line->position)
			lines[kept++] = *line;
		else if (merge == LINE_MERGE_MAX)
			lines[kept - 1].count = MAX(lines[kept - 1].count, line->count);
		else
			lines[kept - 1].count = count_add(lines[kept - 1].count, line->count);
	}
	body->lines.count = kept;
}

/* Copies of a call add up where those of other code do not. */
static void raise_lines_to_calls(struct line_body *body)
{
	size_t next_call = 0;

	vec_foreach (line, &body->lines) {
		uint64_t called = 0;

		for (size_t left = line_body_take_calls(body, line->position, &next_call); left;
		     left--)
			called = count_add(called, body->calls.items[next_call - left].count);
		line->count = MAX(line->count, called);
	}
}

/* Moves what @part holds into @sum, unless its probes number other blocks. */
static int absorb(struct line_body *sum, struct line_body *part)
{
	if (sum->checksum != part->checksum)
		return 0;
	sum->total = count_add(sum->total, part->total);
	sum->head = count_add(sum->head, part->head);
	if (vec_append(&sum->lines, &part->lines) < 0 ||
	    vec_append(&sum->calls, &part->calls) < 0 ||
	    vec_append(&sum->inlinees, &part->inlinees) < 0)
		return -ENOMEM;
	part->inlinees.count = 0; /* The sum owns them now. */
	return 0;
}

static int merge_inlinees(struct line_body *body)
{
	struct line_body *inlinees = body->inlinees.items;
	size_t kept = 0;
	int ret = 0;

	vec_sort(&body->inlinees, compare_inlinees);
	vec_foreach (inlinee, &body->inlinees) {
		if (!kept || compare_sites(&inlinees[kept - 1], inlinee) != 0) {
			inlinees[kept++] = *inlinee;
			continue;
		}
		if (absorb(&inlinees[kept - 1], inlinee) < 0)
			ret = -ENOMEM;
		line_body_free(inlinee);
	}
	body->inlinees.count = kept;
	return ret;
}

static int settle(struct line_body *body, enum line_merge merge)
{
	merge_calls(body);
	merge_lines(body, merge);
	if (merge_inlinees(body) < 0)
		return -ENOMEM;
	vec_foreach (inlinee, &body->inlinees)
		if (settle(inlinee, merge) < 0)
			return -ENOMEM;
	return 0;
}

struct settling {
	struct line_body *functions;
	enum line_merge merge;
};

static int settle_function(void *context, size_t index, unsigned worker UNUSED)
{
	const struct settling *settling = context;

	if (settle(&settling->functions[index], settling->merge) < 0)
		return -ENOMEM;
	raise_lines_to_calls(&settling->functions[index]);
	return 0;
}

int line_body_settle(struct line_body *root, enum line_merge merge)
{
	struct settling settling = { root->inlinees.items, merge };

	if (merge_inlinees(root) < 0)
		return -ENOMEM;
	return parallel_for(root->inlinees.count, settle_function, &settling);
}

/* Replaces *@text by the profile's own copy. */
static int own_name(struct line_profile *profile, const char **text)
{
	size_t length = strlen(*text);
	struct line_name *name;

	HASH_FIND(hh, profile->name_table, *text, length, name);
	if (!name) {
		name = malloc(sizeof(*name) + length + 1);
		if (!name)
			return -ENOMEM;
		memcpy(name->text, *text, length + 1);
		HASH_ADD_KEYPTR(hh, profile->name_table, name->text, length, name);
		if (!hash_holds(name)) {
			free(name);
			return -ENOMEM;
		}
	}
	*text = name->text;
	return 0;
}

static int own_names(struct line_profile *profile, struct line_body *body)
{
	vec_foreach (call, &body->calls)
		if (own_name(profile, &call->callee) < 0)
			return -ENOMEM;
	vec_foreach (inlinee, &body->inlinees) {
		inlinee->build = profile->build_count;
		if (own_name(profile, &inlinee->name) < 0 || own_names(profile, inlinee) < 0)
			return -ENOMEM;
	}
	return 0;
}

static void scale_count(uint64_t *count, double factor)
{
	*count = count_floor(round((double)*count * factor));
}

static void scale(struct line_body *body, double factor)
{
	scale_count(&body->total, factor);
	scale_count(&body->head, factor);
	vec_foreach (line, &body->lines)
		scale_count(&line->count, factor);
	vec_foreach (call, &body->calls)
		scale_count(&call->count, factor);
	vec_foreach (inlinee, &body->inlinees)
		scale(inlinee, factor);
}

static void share_out(struct line_profile *sum, struct line_body *root, double weight)
{
	double ours = (double)sum->root.total, theirs = (double)root->total;
	double per_weight = (ours + theirs) / (sum->weight + weight);

	if (!(ours > 0 && theirs > 0 && isfinite(per_weight)))
		return;
	scale(&sum->root, per_weight * sum->weight / ours);
	scale(root, per_weight * weight / theirs);
}

int line_profile_add(struct line_profile *sum, struct line_body *root, double weight)
{
	int ret = own_names(sum, root);

	if (ret < 0)
		goto out;
	share_out(sum, root, weight);
	sum->weight += weight;
	ret = absorb(&sum->root, root);
	if (ret < 0)
		goto out;
	if (sum->build_count++)
		ret = line_body_settle(&sum->root, LINE_MERGE_SUM);
out:
	line_body_free(root);
	return ret;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int line_profile_finish(struct line_profile *profile)
{
	for (struct line_name *name = profile->name_table; name; name = name->hh.next)
		if (vec_push(&profile->names, name->text) < 0)
			return -ENOMEM;
	vec_sort(&profile->names, compare_names);
	for (size_t i = 0; i < profile->names.count; i++) {
		void *name = (char *)profile->names.items[i] - offsetof(struct line_name, text);

		((struct line_name *)name)->index = (uint32_t)i;
	}
	return 0;
}

void line_profile_free(struct line_profile *profile)
{
	line_body_free(&profile->root);
	hash_free(profile->name_table, free);
	vec_free(&profile->names);
}
