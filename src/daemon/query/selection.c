#include "daemon/query/selection.h"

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

const char *selection_name_of(const struct store_binary *binary)
{
	return *binary->name ? binary->name : binary->id.text;
}

void selection_list_binary(const struct id *id, const char *name, struct diag *diag)
{
	struct diag before = *diag;
	size_t length = strlen(before.text);
	const char *separator = before.text[length - 1] == ':' ? " " : ", ";

	if (length + strlen(id->text) + strlen(name) + 16 < sizeof(before.text))
		diag_set(diag, "%s%s%s (%s)", before.text, separator, id->text,
			 *name ? name : "no file");
	else if (before.text[length - 1] != '.')
		diag_set(diag, "%s, ...", before.text);
}

/* Whether @binary is only the build-id of a BOLTed file in @named, and so the same binary. */
static bool stands_for_variant(const struct store_binary *binary,
			       const struct store_binary_list *named)
{
	if (id_is_variant(&binary->id) || binary->files[STORE_CODE].bytes)
		return false;
	vec_foreach (other, named) {
		struct id bare = id_bare(&other->id);

		if (other->files[STORE_CODE].bytes && id_equal(&bare, &binary->id))
			return true;
	}
	return false;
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
		if (stands_for_variant(binary, &named))
			continue;
		selection_list_binary(&binary->id, binary->name, diag);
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
	if (ret == -ENOENT) {
		ret = find_by_name(store, text, out, diag);
		if (ret != -ENOENT)
			return ret;
	}
	if (!is_id || (ret < 0 && ret != -ENOENT))
		return ret;
	*out = id;
	return 0;
}
