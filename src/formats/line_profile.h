/* line_profile.h - counts by function and source line: the model behind every compiler's format.
 *
 * A compiler finds a count by the function's name and by the line's distance from the function's
 * declaration, so edits elsewhere in the file do no harm. A callee that was inlined has a body of
 * its own under its call site, and the compiler inlines it again. With pseudo-probes, a probe's
 * index takes the place of the line.
 *
 * A profile is a tree of bodies. Its root is nameless, and holds the functions as its inlinees.
 * Builders only append, and line_body_settle() then sorts and merges. Within one build a line has
 * the count of its hottest instruction. Builds are summed.
 */
#pragma once

#include "base/hash.h"
#include "base/vec.h"

/* The offset of a line above its discriminator, so that positions sort as numbers. */
static inline uint64_t line_position(uint32_t offset, uint32_t discriminator)
{
	return (uint64_t)offset << 32 | discriminator;
}

static inline uint32_t line_offset(uint64_t position)
{
	return (uint32_t)(position >> 32);
}

static inline uint32_t line_discriminator(uint64_t position)
{
	return (uint32_t)position;
}

struct line_count {
	uint64_t position, count;
};

struct line_call {
	uint64_t position, count;
	const char *callee;
};

/* Once settled, each list is in order of position. Calls then go from hot to cold, inlinees by
 * name, and each call's position has a line. */
struct line_body {
	const char *name;
	uint64_t position; /* of its call site; 0 for a function */
	uint64_t total;	   /* executed bytes, or the counts of probes; with those of its inlinees */
	uint64_t head;	   /* how often it was entered */
	uint64_t checksum; /* of the control flow that its probes number */
	uint32_t build;	   /* of those in a sum, from 0 */
	VEC(struct line_count) lines;
	VEC(struct line_call) calls;
	VEC(struct line_body) inlinees;
};

/* What a position means. Profiles of different styles cannot be summed. */
enum line_style {
	LINE_STYLE_PLAIN = 0,	       /* lines with LLVM's base discriminators */
	LINE_STYLE_FLOW_SENSITIVE = 1, /* whole discriminators */
	LINE_STYLE_PROBES = 2,	       /* may go with the one before */
	LINE_STYLE_GCC = 4,	       /* no discriminators */
};

/* How counts of one position are merged. */
enum line_merge {
	LINE_MERGE_MAX,
	LINE_MERGE_SUM,
};

/* Not so if many files have a function of that name, as they do for their initializers. */
static inline bool line_name_is_usable(const char *name)
{
	return name && *name && !starts_with(name, "__cxx_global_var_init") &&
	       !starts_with(name, "__tls_init");
}

/* Moves @inlinee into @body and adds its total. Frees it on -ENOMEM. */
int line_body_adopt(struct line_body *body, struct line_body *inlinee);

int line_body_add_call(struct line_body *body, uint64_t position, const char *callee,
		       uint64_t count);

/* Sorts and merges the whole tree, on all cores. A line of a function's own then counts at least
 * as much as its calls. Of bodies that differ in their checksums, the earliest build's stays. 0 or
 * -ENOMEM. */
int line_body_settle(struct line_body *root, enum line_merge merge);

/* The calls of a settled body that start at *@next and are at @position. Moves *@next past them. */
static inline size_t line_body_take_calls(const struct line_body *body, uint64_t position,
					  size_t *next)
{
	size_t first = *next;

	while (*next < body->calls.count && body->calls.items[*next].position == position)
		++*next;
	return *next - first;
}

void line_body_free(struct line_body *body);

struct line_name {
	UT_hash_handle hh;
	uint32_t index; /* in `names`, once the profile is finished */
	char text[];
};

/* A sum of builds. It owns its names. A zeroed one is empty. */
struct line_profile {
	struct line_body root;
	unsigned style; /* a mask of enum line_style */
	uint32_t build_count;
	double weight;
	struct line_name *name_table;
	VEC(const char *) names; /* sorted, once the profile is finished */
};

/* Moves the settled @root of one build into @sum, whose total becomes that of both, shared out by
 * weight. Frees @root whatever the result. 0 or -ENOMEM. */
int line_profile_add(struct line_profile *sum, struct line_body *root, double weight);

/* Lists and numbers the names. 0 or -ENOMEM. */
int line_profile_finish(struct line_profile *profile);

/* The index of a name that a finished profile holds. */
static inline uint32_t line_name_index(const char *name)
{
	return load_u32(name - offsetof(struct line_name, text) +
			offsetof(struct line_name, index));
}

void line_profile_free(struct line_profile *profile);
