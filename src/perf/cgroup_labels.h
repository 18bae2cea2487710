/* cgroup_labels.h - gives the samples of each cgroup their labels, and keeps their traces apart.
 *
 * A label's value comes from the first of these that has its key: the labels of the whole push, the
 * rules whose pattern matches the cgroup's path, in their order, and the systemd unit in that path,
 * which gives `service`. Cgroups with equal labels, such as the instances of one service, share one
 * set of traces.
 */
#pragma once

#include "base/vec.h"
#include "trace/labels.h"
#include "trace/set.h"

enum {
	/* Cgroups that would need further label sets get only the labels of the push. */
	CGROUP_MAX_LABEL_SETS = 1024,
};

struct cgroup_rule {
	char *pattern; /* for fnmatch(), in which a star matches slashes too */
	struct label label;
};

struct labelled_traces {
	struct labels labels;
	struct trace_set traces;
	struct trace_set recorded; /* of the recording that is being read */
};

/* A zeroed one gives each cgroup only its service. */
struct cgroup_labels {
	struct labels fixed;
	VEC(struct cgroup_rule) rules;
	VEC(struct labelled_traces *) sets;
};

/* Takes PATTERN:KEY=VALUE. */
int cgroup_labels_add_rule(struct cgroup_labels *cgroups, const char *text, struct diag *diag);

/* Sets *out to the set for the cgroup at @path, or to NULL if that adds no label to the fixed ones.
 * 0 or -ENOMEM. */
int cgroup_labels_find(struct cgroup_labels *cgroups, const char *path,
		       struct labelled_traces **out);

/* Ends a recording: adds what each set has recorded to its traces. 0 or -ENOMEM. */
int cgroup_labels_absorb(struct cgroup_labels *cgroups);

void cgroup_labels_free(struct cgroup_labels *cgroups);
