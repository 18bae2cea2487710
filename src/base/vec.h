/* vec.h - growable arrays. A zeroed one is empty and ready for use.
 *
 *	VEC(struct edge) edges = { 0 };
 *
 *	if (vec_push(&edges, edge) < 0)
 *		return diag_nomem(diag);
 *
 * The macros take any struct with these three members, and evaluate @vec more than once.
 */
#pragma once

#include "base/util.h"

#define VEC(type) VEC_STRUCT(, type)

/* The same with a tag, for an array that functions pass to each other. */
#define VEC_STRUCT(tag, type) \
	struct tag { \
		type *items; \
		size_t count, capacity; \
	}

/* Makes room for @extra more items. 0 or -ENOMEM; failure changes nothing. */
#define vec_reserve(vec, extra) \
	((vec)->capacity - (vec)->count >= (size_t)(extra) \
		 ? 0 \
		 : ((vec)->items = vec_grow((vec)->items, &(vec)->capacity, (vec)->count, extra, \
					    sizeof(__typeof__(*(vec)->items))), \
		    (vec)->items && (vec)->capacity - (vec)->count >= (size_t)(extra) ? 0 \
										      : -ENOMEM))

#define vec_push(vec, ...) \
	(vec_reserve(vec, 1) < 0 ? -ENOMEM : ((vec)->items[(vec)->count++] = (__VA_ARGS__), 0))

/* Appends the items of @other, which is another array of the same type. 0 or -ENOMEM. */
#define vec_append(vec, other) \
	(vec_reserve(vec, (other)->count) < 0 \
		 ? -ENOMEM \
		 : ((other)->count \
			    ? memcpy(&(vec)->items[(vec)->count], (other)->items, \
				     (other)->count * sizeof(__typeof__(*(1 ? (vec)->items \
									    : (other)->items)))) \
			    : NULL, \
		    (vec)->count += (other)->count, 0))

#define vec_foreach(item, vec) \
	for (__auto_type item = (vec)->items; (item) && (item) < (vec)->items + (vec)->count; \
	     (item)++)

#define vec_sort(vec, compare) \
	((vec)->count > 1 \
		 ? qsort((vec)->items, (vec)->count, sizeof(__typeof__(*(vec)->items)), compare) \
		 : (void)0)

/* An item that matches @key in an array that is sorted by @compare, or NULL. */
#define vec_find(vec, key, compare) \
	((vec)->count ? bsearch(key, (vec)->items, (vec)->count, \
				sizeof(__typeof__(*(vec)->items)), compare) \
		      : NULL)

/* The memory that it holds. */
#define vec_bytes(vec) ((vec)->capacity * sizeof(__typeof__(*(vec)->items)))

#define vec_free(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

/* Returns the larger array, or @items with *capacity unchanged. */
void *vec_grow(void *items, size_t *capacity, size_t count, size_t extra, size_t item_bytes);
