#include "binary/names.h"

#include "base/text.h"
#include "binary/state.h"

enum {
	/* BOLT may split a compiler's cold part again. Symbols could make a cycle. */
	MAX_FRAGMENT_DEPTH = 3,
	HINT_SIZE = 64,
	LISTED_NAME_BYTES = 120,
};

/* How well a symbol fits what the user typed; less is better. */
enum name_match {
	LIKE_IN_FULL,
	LIKE_WITHOUT_PARAMETERS,
	LIKE_WITHOUT_SUFFIX,
	LIKE_WITHOUT_ARGUMENTS,
	LIKE_WITHOUT_SCOPE,
	UNLIKE,
};

struct search {
	const struct binary *binary;
	char *text;
	unsigned long number; /* the N of a "/N" that was cut off the text; or 0 */
	enum name_match best;
	VEC(const struct symbol *) found; /* that are as good as the best */
};

const struct function *function_whole(const struct binary *binary, const struct function *function)
{
	for (int depth = 0; depth < MAX_FRAGMENT_DEPTH && function->parent != FUNCTION_NONE;
	     depth++)
		function = &binary->functions.items[function->parent];
	return function;
}

size_t symbol_length_before_bolt(const char *symbol)
{
	const char *suffix = *symbol ? strstr(symbol + 1, ".org.") : NULL;

	return suffix && isdigit((unsigned char)suffix[strlen(".org.")]) ? (size_t)(suffix - symbol)
									 : strlen(symbol);
}

const char *function_title(const struct function *function, enum demangle_style style,
			   struct demangle_buffer *buffer)
{
	char *text = buffer->text;
	size_t length;

	if (demangle(function->name, style, buffer) != text)
		snprintf(text, sizeof(buffer->text), "%s", function->name);
	length = strlen(text);
	if (length > 2 && strcmp(text + length - 2, "/1") == 0)
		text[length - 2] = '\0';
	text_sanitize(text);
	return text;
}

/* Cuts a final "/N" off @text and returns N; or 0. */
static unsigned long cut_number(char *text)
{
	char *slash = strrchr(text, '/'), *end;
	unsigned long number = slash ? strtoul(slash + 1, &end, 10) : 0;

	if (!number || *end)
		return 0;
	*slash = '\0';
	return number;
}

/* The function of the local symbol @name with that @file, if one is given, and @number. */
static uint32_t function_of_symbol(const struct binary *binary, const char *name, const char *file,
				   unsigned long number)
{
	struct namesakes namesakes = symbols_named(binary, name);

	for (const struct symbol *symbol = namesakes_next(&namesakes); symbol;
	     symbol = namesakes_next(&namesakes))
		if (file ? symbol->file_number == number && strcmp(symbol->file, file) == 0
			 : symbol->number == number)
			return symbol->function;
	return FUNCTION_NONE;
}

/* Cuts up @name. Symbols and files may hold slashes too, so each one is tried as the border. */
static uint32_t local_function_named(const struct binary *binary, char *name)
{
	unsigned long number = cut_number(name);
	uint32_t function;

	if (!number)
		return FUNCTION_NONE;
	function = function_of_symbol(binary, name, NULL, number);
	for (char *slash = strchr(name, '/'); slash && function == FUNCTION_NONE;
	     slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		function = function_of_symbol(binary, name, slash + 1, number);
		*slash = '/';
	}
	return function;
}

int binary_function_named(const struct binary *binary, const char *name, uint32_t *out)
{
	const struct symbol *global = namesakes_find(symbols_named(binary, name), SCOPE_GLOBAL);
	uint32_t function = global ? global->function : FUNCTION_NONE;

	if (function == FUNCTION_NONE && (strstr(name, "@PLT") || starts_with(name, "__BOLT_")))
		vec_foreach (slot, &binary->state->plt_slots)
			if (strcmp(binary->functions.items[*slot].name, name) == 0)
				function = *slot;
	if (function == FUNCTION_NONE && strchr(name, '/')) {
		char *copy = strdup(name);

		if (!copy)
			return -ENOMEM;
		function = local_function_named(binary, copy);
		free(copy);
	}
	*out = function;
	return 0;
}

/* Whether @name is @text, but for a suffix that begins with a dot. */
static bool is_stem(const char *name, const char *text)
{
	return starts_with(name, text) && (!name[strlen(text)] || name[strlen(text)] == '.');
}

static bool is_stem_in_scope(const char *name, const char *text)
{
	for (name = strstr(name, "::"); name; name = strstr(name + 2, "::"))
		if (is_stem(name + 2, text))
			return true;
	return false;
}

/* Turns "a<int>::b[abi:cxx11]" and Rust's "<a as Trait>::b::<u8>" into "a::b". */
static void drop_arguments(char *name)
{
	const char *at = name + (*name == '<');
	size_t depth = 0;

	for (; *at && (depth || !starts_with(at, "::operator")); at++) {
		at += starts_with(at, "::<") ? strlen("::") : 0;
		if (*at == '<' || *at == '[' || (!depth && starts_with(at, " as ")))
			depth++;
		else if (*at == '>' || *at == ']')
			depth -= depth > 0;
		else if (!depth)
			*name++ = *at;
	}
	memmove(name, at, strlen(at) + 1);
}

static enum name_match compare_name(const char *symbol, const char *text)
{
	struct demangle_buffer buffer;
	const char *name = demangle(symbol, DEMANGLE_FULL, &buffer);
	bool is_in_scope;

	if (strcmp(symbol, text) == 0 || strcmp(name, text) == 0)
		return LIKE_IN_FULL;
	if (is_stem(symbol, text) || is_stem(name, text))
		return LIKE_WITHOUT_SUFFIX;
	if (name == symbol)
		return UNLIKE;
	is_in_scope = is_stem_in_scope(name, text);
	name = demangle(symbol, DEMANGLE_NAME_ONLY, &buffer);
	if (is_stem(name, text))
		return name[strlen(text)] ? LIKE_WITHOUT_SUFFIX : LIKE_WITHOUT_PARAMETERS;
	is_in_scope |= is_stem_in_scope(name, text);
	drop_arguments(buffer.text);
	if (is_stem(buffer.text, text))
		return LIKE_WITHOUT_ARGUMENTS;
	return is_in_scope || is_stem_in_scope(buffer.text, text) ? LIKE_WITHOUT_SCOPE : UNLIKE;
}

/* The longest word of @text that its mangled form is likely to spell out. */
static void choose_hint(const char *text, char hint[HINT_SIZE])
{
	static const char abbreviated[] = "allocator anonymous basic_string char_traits const "
					  "namespace operator unsigned volatile";
	char word[HINT_SIZE];

	*hint = '\0';
	while (*text) {
		size_t length = 0;

		while (isalnum((unsigned char)text[length]) || text[length] == '_')
			length++;
		snprintf(word, sizeof(word), "%.*s", (int)MIN(length, HINT_SIZE - 1), text);
		if (strlen(word) > strlen(hint) && !strstr(abbreviated, word))
			memcpy(hint, word, sizeof(word));
		text += MAX(length, 1);
	}
}

/* Demangling every symbol is slow, so only those that hold @hint are tried. */
static int scan(struct search *search, const char *hint)
{
	vec_foreach (symbol, &search->binary->symbols) {
		enum name_match match;

		if (symbol->function == FUNCTION_NONE ||
		    (search->number && symbol->number != search->number) ||
		    !strstr(symbol->name, hint))
			continue;
		match = compare_name(symbol->name, search->text);
		if (match < search->best) {
			search->best = match;
			search->found.count = 0;
		}
		if (match != UNLIKE && match == search->best &&
		    vec_push(&search->found, symbol) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int scan_with_and_without(struct search *search, const char *hint)
{
	if (scan(search, hint) < 0)
		return -ENOMEM;
	if (search->found.count || !*hint || strcmp(hint, search->text) == 0)
		return 0;
	return scan(search, "");
}

static const struct function *whole_of(const struct binary *binary, uint32_t index)
{
	return function_whole(binary, &binary->functions.items[index]);
}

/* Keeps one symbol for each whole function. */
static int drop_aliases(struct search *search)
{
	const struct binary *binary = search->binary;
	uint64_t *seen = bitmap_new(binary->functions.count);
	size_t kept = 0;

	if (!seen)
		return -ENOMEM;
	vec_foreach (symbol, &search->found) {
		size_t whole = function_index(binary, whole_of(binary, (*symbol)->function));

		if (!bitmap_has(seen, whole))
			search->found.items[kept++] = *symbol;
		bitmap_add(seen, whole);
	}
	search->found.count = kept;
	free(seen);
	return 0;
}

static int list_candidates(const struct search *search, struct diag *diag)
{
	diag_set(diag, "%zu functions are called '%.80s'; give the name or address of one:",
		 search->found.count, search->text);
	vec_foreach (each, &search->found) {
		const struct function *function = whole_of(search->binary, (*each)->function);
		const char *file = (*each)->file;
		struct diag before = *diag, entry;
		struct demangle_buffer buffer;

		diag_set(&entry, "0x%" PRIx64 " %.*s%s%.40s", function->address, LISTED_NAME_BYTES,
			 demangle(function->name, DEMANGLE_FULL, &buffer), file ? " in " : "",
			 file ? file : "");
		if (strlen(before.text) + strlen(entry.text) + sizeof("; ; ...") >
		    sizeof(before.text))
			return diag_fail(diag, -ENOTUNIQ, "%s; ...", before.text);
		diag_set(diag, "%s%s%s", before.text, each == search->found.items ? " " : "; ",
			 entry.text);
	}
	return -ENOTUNIQ;
}

static int search_symbols(const struct binary *binary, const char *text, uint32_t *out,
			  struct diag *diag)
{
	struct search search = { .binary = binary, .text = strdup(text), .best = UNLIKE };
	char hint[HINT_SIZE];
	int ret;

	if (!search.text)
		return diag_nomem(diag);
	search.number = cut_number(search.text);
	choose_hint(search.text, hint);
	ret = scan_with_and_without(&search, hint);
	if (ret < 0 || drop_aliases(&search) < 0)
		ret = diag_nomem(diag);
	else if (search.found.count > 1)
		ret = list_candidates(&search, diag);
	else if (search.found.count)
		*out = search.found.items[0]->function;
	vec_free(&search.found);
	free(search.text);
	return ret;
}

int function_find(const struct binary *binary, const char *text, const struct function **out,
		  struct diag *diag)
{
	uint32_t index = FUNCTION_NONE;
	char *end;
	uint64_t address = strtoull(text, &end, 16);
	int ret = 0;

	if (starts_with(text, "0x") && !*end)
		index = binary_function_at(binary, address);
	else if (binary_function_named(binary, text, &index) < 0)
		ret = diag_nomem(diag);
	else if (index == FUNCTION_NONE && *text)
		ret = search_symbols(binary, text, &index, diag);
	if (ret < 0)
		return ret;
	if (index == FUNCTION_NONE)
		return diag_fail(diag, -ENOENT, "there is no function '%.200s'; see 'lbrctl top'",
				 text);
	*out = whole_of(binary, index);
	return 0;
}
