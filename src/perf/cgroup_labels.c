#include "perf/cgroup_labels.h"

#include <fnmatch.h>

enum {
	/* The first part of a UUID. Ids of containers and pods are longer. */
	ID_MIN_DIGITS = 8
};

static const char decimal[] = "0123456789";

int cgroup_labels_add_rule(struct cgroup_labels *cgroups, const char *text, struct diag *diag)
{
	const char *equals = strchr(text, '=');
	/* A path may hold colons, and a key cannot. */
	const char *colon = equals ? memrchr(text, ':', (size_t)(equals - text)) : NULL;
	struct cgroup_rule rule;
	int ret;

	if (!colon || colon == text)
		return diag_fail(diag, -EINVAL, "'%s' is not PATTERN:KEY=VALUE", text);
	ret = label_parse(colon + 1, &rule.label, diag);
	if (ret < 0)
		return ret;
	rule.pattern = strndup(text, (size_t)(colon - text));
	if (rule.pattern && vec_push(&cgroups->rules, rule) == 0)
		return 0;
	free(rule.pattern);
	return diag_nomem(diag);
}

static bool has_suffix(const char *name, size_t length, const char *suffix)
{
	return length > strlen(suffix) && ends_with(name, length, suffix);
}

/*
 * Finds the innermost service, so that one in a container that runs systemd counts as itself, or
 * else the outermost scope. What a user's own manager starts is all "user": anyone could name that
 * after a real service, or make up names without end.
 */
static size_t find_unit(const char *path, const char **unit, bool *is_scope)
{
	size_t found = 0;

	for (size_t length; *path; path += length + (path[length] == '/')) {
		length = strcspn(path, "/");
		if (has_suffix(path, length, ".service") ||
		    (!found && has_suffix(path, length, ".scope"))) {
			*unit = path;
			*is_scope = has_suffix(path, length, ".scope");
			found = length - strlen(*is_scope ? ".scope" : ".service");
			if (starts_with(path, "user@"))
				break;
		}
	}
	return found;
}

/* A short number is an id only in a scope, as in session-c2; postgresql-15 is a service's name. */
static bool is_id(const char *word, size_t length, bool is_scope)
{
	size_t hex = strspn(word, "0123456789abcdef"), letter = isalpha((unsigned char)*word) != 0;

	if (hex >= ID_MIN_DIGITS && strcspn(word, decimal) < hex)
		return true;
	return is_scope && length > letter && letter + strspn(word + letter, decimal) == length;
}

/* The unit's name up to its instance or first id; empty if there is none. */
static void name_service(const char *path, char name[LABEL_VALUE_SIZE])
{
	const char *unit = "";
	bool is_scope = false;
	size_t length = find_unit(path, &unit, &is_scope), used = 0;

	for (size_t i = 0; i < length && unit[i] != '@' && used < LABEL_VALUE_SIZE - 1; i++) {
		bool is_escaped_dash = starts_with(unit + i, "\\x2d");

		name[used++] = (char)(is_escaped_dash ? '-' : unit[i]);
		i += is_escaped_dash ? strlen("x2d") : 0;
	}
	name[used] = '\0';
	/* systemd-run makes up such names, for services too. */
	is_scope |= starts_with(name, "run-");
	for (size_t at = 0; at < used; at += length + 1) {
		length = strcspn(name + at, "-_.");
		if (is_id(name + at, length, is_scope && at) ||
		    (at == strlen("run-") && starts_with(name, "run-r") &&
		     is_id(name + at + 1, length - 1, false))) {
			name[at ? at - 1 : 0] = '\0';
			return;
		}
	}
}

/* labels_add() refuses a second value for a key, and whatever would not be a valid set. */
static struct labels labels_of(const struct cgroup_labels *cgroups, const char *path)
{
	struct labels labels = cgroups->fixed;
	char service[LABEL_VALUE_SIZE];
	struct diag refusal;

	vec_foreach (rule, &cgroups->rules)
		if (fnmatch(rule->pattern, path, FNM_NOESCAPE) == 0)
			(void)labels_add(&labels, rule->label.key, rule->label.value, &refusal);
	name_service(path, service);
	(void)labels_add(&labels, "service", service, &refusal);
	return labels;
}

int cgroup_labels_find(struct cgroup_labels *cgroups, const char *path,
		       struct labelled_traces **out)
{
	struct labels labels = labels_of(cgroups, path);

	for (size_t i = 0; i < cgroups->sets.count; i++) {
		*out = cgroups->sets.items[i];
		if (strcmp((*out)->labels.text, labels.text) == 0)
			return 0;
	}
	*out = NULL;
	if (strcmp(labels.text, cgroups->fixed.text) == 0 ||
	    cgroups->sets.count == CGROUP_MAX_LABEL_SETS)
		return 0;
	if (vec_reserve(&cgroups->sets, 1) < 0)
		return -ENOMEM;
	*out = calloc(1, sizeof(**out));
	if (!*out)
		return -ENOMEM;
	(*out)->labels = labels;
	cgroups->sets.items[cgroups->sets.count++] = *out;
	return 0;
}

int cgroup_labels_absorb(struct cgroup_labels *cgroups)
{
	vec_foreach (set, &cgroups->sets)
		if (trace_set_absorb(&(*set)->traces, &(*set)->recorded) < 0)
			return -ENOMEM;
	return 0;
}

void cgroup_labels_free(struct cgroup_labels *cgroups)
{
	vec_foreach (rule, &cgroups->rules)
		free(rule->pattern);
	vec_free(&cgroups->rules);
	for (size_t i = 0; i < cgroups->sets.count; i++) {
		trace_set_free(&cgroups->sets.items[i]->traces);
		trace_set_free(&cgroups->sets.items[i]->recorded);
		free(cgroups->sets.items[i]);
	}
	vec_free(&cgroups->sets);
}
