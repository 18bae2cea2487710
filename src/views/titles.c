#include "views/titles.h"

#include "base/hash.h"
#include "base/sort.h"
#include "base/text.h"
#include "binary/names.h"

#define ELLIPSIS "..."
/* A longer name is hard to read even where it fits. */
#define MAX_UNFOLDED_BYTES 100

int titles_add(struct titles *titles, const struct function *function)
{
	struct demangle_buffer name;
	char *text = arena_concat(&titles->texts, function_title(function, DEMANGLE_FULL, &name));

	return text ? vec_push(titles, (struct title){ function, text }) : -ENOMEM;
}

/* The bytes of the first @columns characters. */
static size_t prefix_bytes(const char *text, size_t columns)
{
	size_t bytes = 0;

	for (; text[bytes] && columns; columns--)
		bytes += MAX(text_printable_length(text + bytes), 1);
	return bytes;
}

/* Sorts the titles so that those which agree in their first @columns have the same key. */
static int sort_by_prefix(const struct titles *titles, size_t columns, struct sort_pair *order)
{
	for (size_t i = 0; i < titles->count; i++) {
		const char *text = titles->items[i].text;

		order[i] =
			(struct sort_pair){ hash_bytes(0, text, prefix_bytes(text, columns)), i };
	}
	return sort_pairs(order, titles->count);
}

static bool has_twin(const struct sort_pair *order, size_t count, size_t at)
{
	return (at > 0 && order[at - 1].key == order[at].key) ||
	       (at + 1 < count && order[at + 1].key == order[at].key);
}

static int mark_namesakes(struct titles *titles, struct sort_pair *order)
{
	if (sort_by_prefix(titles, SIZE_MAX, order) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < titles->count; i++) {
		struct title *title = &titles->items[order[i].value];
		char address[32];

		if (!has_twin(order, titles->count, i))
			continue;
		snprintf(address, sizeof(address), " at 0x%" PRIx64, title->function->address);
		title->text = arena_concat(&titles->texts, title->text, address);
		if (!title->text)
			return -ENOMEM;
	}
	return 0;
}

/* Empties the template arguments: "a<b<int> >::f(c<d>)" becomes "a<>::f(c<>)". A name that begins
 * with a bracket, as Rust's "<a as Trait>::f" does, keeps that one. False if the brackets do not
 * pair, as in an operator's name. */
static bool fold_arguments(char *text)
{
	size_t depth = 0, kept_depth = *text == '<';
	char *to = text, before = '\0';

	for (const char *at = text; *at; before = *at++) {
		if (*at == '>' && before != '-' && depth-- == 0)
			return false;
		if (depth <= kept_depth)
			*to++ = *at;
		if (*at == '>' && !depth)
			kept_depth = 0;
		depth += *at == '<';
	}
	*to = '\0';
	return !depth;
}

/* @folded is scratch space for as many titles. */
static int fold(struct titles *titles, size_t columns, struct titles *folded,
		struct sort_pair *order)
{
	vec_foreach (title, titles) {
		struct title copy = { .text = arena_concat(&titles->texts, title->text) };

		if (!copy.text)
			return -ENOMEM;
		if (strlen(copy.text) <= MIN(columns, MAX_UNFOLDED_BYTES) ||
		    !fold_arguments(copy.text))
			copy.text = title->text;
		if (vec_push(folded, copy) < 0)
			return -ENOMEM;
	}
	if (sort_by_prefix(folded, SIZE_MAX, order) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < folded->count; i++)
		if (!has_twin(order, folded->count, i))
			titles->items[order[i].value].text = folded->items[order[i].value].text;
	return 0;
}

static int cut(struct titles *titles, size_t columns, struct sort_pair *order)
{
	size_t kept = columns - strlen(ELLIPSIS);

	if (sort_by_prefix(titles, kept, order) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < titles->count; i++) {
		char *text = titles->items[order[i].value].text;

		if (text[prefix_bytes(text, columns)] && !has_twin(order, titles->count, i))
			memcpy(text + prefix_bytes(text, kept), ELLIPSIS, sizeof(ELLIPSIS));
	}
	return 0;
}

int titles_finish(struct titles *titles, size_t columns)
{
	struct sort_pair *order = calloc(titles->count + 1, sizeof(*order));
	struct titles folded = { 0 };
	int ret = -ENOMEM;

	if (!order || mark_namesakes(titles, order) < 0)
		goto out;
	if (columns != TITLES_WHOLE && fold(titles, columns, &folded, order) < 0)
		goto out;
	ret = cut(titles, columns, order);
out:
	vec_free(&folded);
	free(order);
	return ret;
}

void titles_free(struct titles *titles)
{
	vec_free(titles);
	arena_free(&titles->texts);
}

bool title_holds(const struct function *function, const char *text)
{
	struct demangle_buffer name;

	return !text || strcasestr(function->name, text) ||
	       strcasestr(function_title(function, DEMANGLE_FULL, &name), text);
}
