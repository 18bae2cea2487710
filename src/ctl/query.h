/* query.h - from a command line's BINARY, selectors and export options to a request. */
#pragma once

#include "ctl/client.h"
#include "ctl/command.h"

/*
 * Appends to a request's @target what the daemon knows @binary by. For an ELF file that is its
 * id; an id or a name goes as it is. With @uploads, a file that the daemon lacks is sent to it,
 * if this user may push.
 */
int query_add_binary(struct writer *target, const struct invocation *invocation, const char *binary,
		     bool uploads, struct diag *diag);

/* Appends the parameters for @selectors, each with @prefix before its name. */
int query_add_selectors(struct writer *target, const char *prefix,
			const struct selectors *selectors, struct diag *diag);

/* Appends the parameters for the selectors, the export options and --onto, whose file is
 * uploaded likewise. */
int query_add_options(struct writer *target, const struct invocation *invocation,
		      struct diag *diag);

/* Starts @target with the path of a @view ("profile") of @binary, which may be NULL, and adds the
 * options. */
int query_start(struct writer *target, const struct invocation *invocation, const char *binary,
		const char *view, struct diag *diag);

/* Sends the request. The body goes to the invocation's output, and the summary to stderr. */
int query_download(const struct invocation *invocation, enum service service, struct writer *target,
		   struct diag *diag);

/* Prints @value as --json does. */
void query_print_json(const json_t *value);
