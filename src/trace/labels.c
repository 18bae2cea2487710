#include "trace/labels.h"

#include "base/text.h"

static const char key_characters[] =
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-/";

static size_t key_length(const char *pair)
{
	return strcspn(pair, "=");
}

static size_t pair_length(const char *pair)
{
	return strcspn(pair, " ");
}

static const char *next_pair(const char *pair)
{
	pair += pair_length(pair);
	return *pair ? pair + 1 : pair;
}

static int compare_keys(const char *a, const char *b)
{
	size_t a_length = key_length(a), b_length = key_length(b);
	int order = memcmp(a, b, MIN(a_length, b_length));

	return order ? order : COMPARE(a_length, b_length);
}

static bool same_pair(const char *a, const char *b)
{
	return pair_length(a) == pair_length(b) && memcmp(a, b, pair_length(a)) == 0;
}

/* The first pair whose key is not below that of @pair, or the end of the text. */
static const char *seek(const struct labels *labels, const char *pair)
{
	const char *at = labels->text;

	while (*at && compare_keys(at, pair) < 0)
		at = next_pair(at);
	return at;
}

static size_t count_pairs(const struct labels *labels)
{
	size_t count = 0;

	for (const char *at = labels->text; *at; at = next_pair(at))
		count++;
	return count;
}

/* The caller has made sure that it fits. */
static void append(struct labels *labels, const char *pair)
{
	char *end = labels->text + strlen(labels->text);

	if (end > labels->text)
		*end++ = ' ';
	memcpy(end, pair, pair_length(pair));
}

static int check_pair(const char *key, const char *value, struct diag *diag)
{
	if (!*key || key[strspn(key, key_characters)] || strlen(key) >= LABEL_KEY_SIZE)
		return diag_fail(diag, -EINVAL,
				 "label key '%.80s' must be 1 to %d letters, digits or \"_.-/\"",
				 key, LABEL_KEY_SIZE - 1);
	if (!*value || strlen(value) >= LABEL_VALUE_SIZE)
		return diag_fail(diag, -EINVAL, "label '%s' needs a value of 1 to %d bytes", key,
				 LABEL_VALUE_SIZE - 1);
	while (text_printable_length(value))
		value += text_printable_length(value);
	if (*value)
		return diag_fail(diag, -EINVAL, "the value of label '%s' is not printable UTF-8",
				 key);
	return 0;
}

static void escape(char *out, const char *value)
{
	for (; *value; value++) {
		if (*value == ' ' || *value == '%')
			out = stpcpy(out, *value == ' ' ? "%20" : "%25");
		else
			*out++ = *value;
	}
	*out = '\0';
}

/* Cuts the value off where @out is full. Any other '%' stands for itself. */
static void unescape(char *out, size_t size, const char *at, const char *end)
{
	for (; at < end && size > 1; size--) {
		bool is_escape = end - at >= 3 && (!memcmp(at, "%20", 3) || !memcmp(at, "%25", 3));

		*out++ = (char)(is_escape && at[2] == '0' ? ' ' : *at);
		at += is_escape ? 3 : 1;
	}
	*out = '\0';
}

static int insert(struct labels *labels, const char *pair, bool is_selector, struct diag *diag)
{
	const char *place = seek(labels, pair), *at = labels->text;
	struct labels result = { 0 };

	while (is_selector && *place && compare_keys(place, pair) == 0 && !same_pair(place, pair))
		place = next_pair(place);
	if (same_pair(place, pair))
		return 0;
	if (*place && compare_keys(place, pair) == 0)
		return diag_fail(diag, -EINVAL, "label '%.*s' has two values",
				 (int)key_length(pair), pair);
	if (count_pairs(labels) == LABELS_MAX ||
	    strlen(labels->text) + 1 + strlen(pair) >= LABELS_TEXT_SIZE)
		return diag_fail(diag, -EINVAL, "more than %d labels, or %d bytes of them",
				 LABELS_MAX, LABELS_TEXT_SIZE - 1);
	for (; at < place; at = next_pair(at))
		append(&result, at);
	append(&result, pair);
	for (; *at; at = next_pair(at))
		append(&result, at);
	*labels = result;
	return 0;
}

enum spelling {
	IS_ESCAPED = 1,
	IS_SELECTOR = 2,
};

static int add(struct labels *labels, const char *key, const char *equals, const char *value,
	       bool is_selector, struct diag *diag)
{
	char pair[LABEL_KEY_SIZE + 3 * LABEL_VALUE_SIZE];
	int ret = check_pair(key, value, diag);

	if (ret < 0)
		return ret;
	escape(stpcpy(stpcpy(pair, key), equals), value);
	return insert(labels, pair, is_selector, diag);
}

int labels_add(struct labels *labels, const char *key, const char *value, struct diag *diag)
{
	return add(labels, key, "=", value, false, diag);
}

static int add_split(struct labels *labels, const char *pair, size_t length, unsigned spelling,
		     struct diag *diag)
{
	/* One byte more than a valid pair needs, so that one that is cut off here is refused. */
	char key[LABEL_KEY_SIZE + 1], value[LABEL_VALUE_SIZE + 1];
	const char *equals = memchr(pair, '=', length);
	bool is_selector = spelling & IS_SELECTOR, excludes;

	if (!equals || memchr(pair, '\0', length))
		return diag_fail(diag, -EINVAL, "label '%.*s' is not KEY=VALUE",
				 (int)MIN(length, 80), pair);
	excludes = is_selector && equals > pair && equals[-1] == '!';
	snprintf(key, sizeof(key), "%.*s", (int)MIN(equals - excludes - pair, LABEL_KEY_SIZE),
		 pair);
	if (spelling & IS_ESCAPED)
		unescape(value, sizeof(value), equals + 1, pair + length);
	return add(labels, key, excludes ? "!=" : "=", spelling & IS_ESCAPED ? value : equals + 1,
		   is_selector, diag);
}

int labels_add_pair(struct labels *labels, const char *pair, struct diag *diag)
{
	return add_split(labels, pair, strlen(pair), 0, diag);
}

int label_parse(const char *pair, struct label *out, struct diag *diag)
{
	struct labels labels = { 0 };
	int ret = labels_add_pair(&labels, pair, diag);

	if (ret == 0)
		labels_next(&labels, &(size_t){ 0 }, out);
	return ret;
}

int labels_add_escaped(struct labels *labels, const char *pair, size_t length, struct diag *diag)
{
	return add_split(labels, pair, length, IS_ESCAPED, diag);
}

int labels_select(struct labels *selector, const char *pair, struct diag *diag)
{
	return add_split(selector, pair, strlen(pair), IS_SELECTOR, diag);
}

int labels_parse(const char *text, struct labels *out, struct diag *diag)
{
	struct labels labels = { 0 };

	for (; *text; text = next_pair(text)) {
		int ret =
			add_split(&labels, text, pair_length(text), IS_ESCAPED | IS_SELECTOR, diag);

		if (ret < 0)
			return ret;
	}
	*out = labels;
	return 0;
}

struct labels labels_from_stored(const char *text)
{
	struct labels labels = { 0 };

	memcpy(labels.text, text, strnlen(text, sizeof(labels.text) - 1));
	return labels;
}

bool labels_next(const struct labels *labels, size_t *position, struct label *out)
{
	const char *pair = labels->text + *position;

	if (!*pair)
		return false;
	snprintf(out->key, sizeof(out->key), "%.*s", (int)key_length(pair), pair);
	unescape(out->value, sizeof(out->value), pair + key_length(pair) + 1,
		 pair + pair_length(pair));
	*position = (size_t)(next_pair(pair) - labels->text);
	return true;
}

/* Whether @labels has the key and value of a selector's @term, be it KEY=VALUE or KEY!=VALUE. */
static bool has_pair(const struct labels *labels, const char *term, bool excludes)
{
	size_t length = key_length(term) - excludes;

	for (const char *pair = labels->text; *pair; pair = next_pair(pair))
		if (key_length(pair) == length && memcmp(pair, term, length) == 0)
			return same_pair(pair + length, term + length + excludes);
	return false;
}

bool labels_match(const struct labels *labels, const struct labels *wanted)
{
	for (const char *term = wanted->text, *first; *term;) {
		bool excludes = term[key_length(term) - 1] == '!', has_any = false;

		for (first = term; *term && compare_keys(first, term) == 0; term = next_pair(term))
			has_any |= has_pair(labels, term, excludes);
		if (has_any == excludes)
			return false;
	}
	return true;
}

static const char separators[] = ", \t";

int labels_check_keys(const char *keys, struct diag *diag)
{
	for (const char *at = keys; *at; at++)
		if (!strchr(key_characters, *at) && !strchr(separators, *at))
			return diag_fail(
				diag, -EINVAL,
				"'%.80s' is not a list of label keys, such as 'zone, host'", keys);
	return 0;
}

static bool is_listed(const char *pair, const char *keys)
{
	for (keys += strspn(keys, separators); *keys; keys += strspn(keys, separators)) {
		size_t length = strcspn(keys, separators);

		if (length == key_length(pair) && memcmp(keys, pair, length) == 0)
			return true;
		keys += length;
	}
	return false;
}

void labels_drop(struct labels *labels, const char *keys)
{
	struct labels kept = { 0 };

	for (const char *pair = labels->text; *pair; pair = next_pair(pair))
		if (!is_listed(pair, keys))
			append(&kept, pair);
	*labels = kept;
}

void labels_write_fields(const struct labels *labels, struct writer *out)
{
	for (const char *pair = labels->text; *pair; pair = next_pair(pair))
		writer_printf(out, " label.%.*s", (int)pair_length(pair), pair);
}

json_t *labels_json(const char *text)
{
	json_t *object = json_object();
	struct labels labels = labels_from_stored(text);
	struct label label;

	for (size_t position = 0; labels_next(&labels, &position, &label);)
		object = json_with(object, label.key, json_string(label.value));
	return object;
}
