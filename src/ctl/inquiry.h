/* inquiry.h - asks the daemon for what a command line describes.
 *
 * The daemon makes every export and view. lbrctl only turns the paths of ELF files into ids, adapts
 * the options to the terminal, writes them into a URL, and copies the reply.
 */
#pragma once

#include "ctl/client.h"
#include "ctl/command.h"

/* Asks for the JSON of @route ("status"; or "") under the command's BINARY, if it has one, with its
 * selectors. With --json the answer is printed too. The caller releases *out. */
int inquiry_json(const struct invocation *invocation, enum service service, const char *method,
		 const char *route, json_t **out, struct diag *diag);

/* Fetches a @view ("profile", "top") with these @options. A file that they name and
 * the daemon lacks is uploaded first, if this user may push. Returns as inquiry_download(). */
int inquiry_fetch(const struct invocation *invocation, const char *view, struct options options,
		  struct diag *diag);

/* Sends the request. The body goes to the invocation's output, and the summary to stderr.
 * Returns an error, or the reply's enum difference, which is 0 for all but a comparison. */
int inquiry_download(const struct invocation *invocation, enum service service,
		     struct writer *target, struct diag *diag);

/* Prints @value as --json does. */
void inquiry_print_json(const json_t *value);

/* The text under @key in @object; "-" if there is none. */
static inline const char *inquiry_text_of(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "-";
}
