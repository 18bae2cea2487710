#include "daemon/query/selection.h"

#include <stdio.h>
#include <time.h>

#include "base/when.h"

#define LABEL_PREFIX "label."

bool selection_takes(const char *name)
{
	return strcmp(name, "since") == 0 || strcmp(name, "until") == 0 ||
	       starts_with(name, LABEL_PREFIX);
}

/* An empty value, as a form sends for a blank field, is no bound. */
static int parse_bound(const struct request *request, const char *name, int64_t now, int64_t *out,
		       struct diag *diag)
{
	const char *text = request_get(request, name);
	int ret = text && *text ? when_parse(text, now, out, diag) : 0;

	return ret < 0 ? diag_wrap(diag, ret, "%s", name) : 0;
}

int selection_parse(const struct request *request, struct selection *out, struct diag *diag)
{
	struct selection selection = { .until = -1 };
	int64_t now = time(NULL);
	int ret = parse_bound(request, "since", now, &selection.since, diag);

	if (ret == 0)
		ret = parse_bound(request, "until", now, &selection.until, diag);
	if (ret == 0 && selection.until >= 0 && selection.until <= selection.since)
		ret = diag_fail(diag, -EINVAL, "until (%s) is not after since (%s)",
				when_format(selection.until).text,
				when_format(selection.since).text);
	vec_foreach (parameter, &request->parameters)
		if (ret == 0 && starts_with(parameter->name, LABEL_PREFIX))
			ret = labels_add(&selection.labels, parameter->name + strlen(LABEL_PREFIX),
					 parameter->value, diag);
	selection.until = MAX(selection.until, 0);
	if (ret == 0)
		*out = selection;
	return ret;
}

int selection_parse_options(const struct request *request, struct export_options *out,
			    struct diag *diag)
{
	*out = export_options_default();
	for (const struct export_option *option = export_option_table; option->name; option++) {
		const char *value = request_get(request, option->name);
		bool is_blank = !value || (!*value && option->argument);

		if (!is_blank && export_options_set(out, option->name, value, diag) < 0)
			return -EINVAL;
	}
	return 0;
}

struct store_selection selection_for_store(const struct selection *selection,
					   const struct id *binary)
{
	return (struct store_selection){
		.binary = binary,
		.labels = *selection->labels.text ? selection->labels.text : NULL,
		.since = selection->since,
		.until = selection->until,
	};
}

bool selection_is_everything(const struct selection *selection)
{
	return !*selection->labels.text && !selection->since && !selection->until;
}

/* Adds "ID (NAME)" to the list of binaries in a message, as far as there is room. */
static void list_binary(const struct store_binary *binary, struct diag *diag)
{
	struct diag before = *diag;
	size_t length = strlen(before.text);
	const char *separator = before.text[length - 1] == ':' ? " " : ", ";

	if (length + strlen(binary->id.text) + strlen(binary->name) + 16 < sizeof(before.text))
		diag_set(diag, "%s%s%s (%s)", before.text, separator, binary->id.text,
			 *binary->name ? binary->name : "no file");
	else if (before.text[length - 1] != '.')
		diag_set(diag, "%s, ...", before.text);
}

/* A debug file that waits for its code does not make a name ambiguous. */
static int find_by_name(struct store *store, const char *name, struct id *out, struct diag *diag)
{
	struct store_binary_list named = { 0 };
	size_t count = 0;
	int ret = store_list_binaries(store, STORE_MATCH_NAME, name, &named, diag);

	if (ret < 0)
		return ret;
	diag_set(diag, "several binaries are named '%.100s'; give the id of one:", name);
	vec_foreach (binary, &named) {
		if (!binary->files[STORE_CODE].bytes && !binary->has_traces)
			continue;
		list_binary(binary, diag);
		*out = binary->id;
		count++;
	}
	vec_free(&named);
	if (!count)
		return diag_fail(diag, -ENOENT,
				 "no binary has the id or name '%.200s'; see 'lbrctl list'", name);
	return count > 1 ? -ENOTUNIQ : 0;
}

int selection_find_binary(struct store *store, const char *text, struct id *out, struct diag *diag)
{
	struct store_binary binary;
	struct id id;
	bool is_id = id_parse(text, strlen(text), &id, diag) == 0;
	int ret = is_id ? store_find_binary(store, &id, &binary, diag) : -ENOENT;

	/* Some names are hex too: "cc", "dd". */
	if (ret == -ENOENT && (ret = find_by_name(store, text, out, diag)) != -ENOENT)
		return ret;
	if (!is_id || (ret < 0 && ret != -ENOENT))
		return ret;
	*out = id;
	return 0;
}
