/* selection.h - which traces and which binary a request asks for. */
#pragma once

#include "daemon/http/request.h"
#include "export/options.h"
#include "store/store.h"
#include "trace/labels.h"

struct selection {
	struct labels labels;
	int64_t since, until; /* 0 where there is no bound */
};

/* Whether the parameter is since, until or label.KEY. */
bool selection_takes(const char *name);

/* Reads those parameters. -EINVAL for a bad value. */
int selection_parse(const struct request *request, struct selection *out, struct diag *diag);

/* Reads the parameters that export/options.h declares. The result borrows from @request. */
int selection_parse_options(const struct request *request, struct export_options *out,
			    struct diag *diag);

/* The store's form of it, which borrows both arguments. @binary may be NULL. */
struct store_selection selection_for_store(const struct selection *selection,
					   const struct id *binary);

bool selection_is_everything(const struct selection *selection);

/*
 * The id that @text stands for: an id, or a file name or SONAME that one binary has. An id need
 * not be stored, since a binary's BOLTed variants may be.
 *
 *   -ENOENT    no binary has that name
 *   -ENOTUNIQ  several have
 */
int selection_find_binary(struct store *store, const char *text, struct id *out, struct diag *diag);
