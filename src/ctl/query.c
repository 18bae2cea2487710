#include "ctl/query.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/outfile.h"
#include "base/when.h"
#include "binary/image.h"
#include "ctl/sender.h"
#include "trace/labels.h"

/* 1 if the daemon has all that @image would bring, 0 if not, or an error. It asks as a reader,
 * which may be all that this user is. */
static int daemon_has(const struct endpoint *endpoint, const struct image *image,
		      const struct id *id, struct diag *diag)
{
	int code = 0, symbols = 0, relocations = 0, bat = 0, ret;
	struct writer target = { 0 };
	json_t *stored = NULL;

	/* No window is so late, which spares the daemon its totals. */
	writer_printf(&target, "/v1/binaries/%s?since=%" PRId64, id->text, WHEN_MAX);
	ret = client_json(endpoint, SERVICE_QUERY, "GET", &target, &stored, diag);
	json_unpack(stored, "{sb sb sb sb}", "has_code", &code, "has_symbols", &symbols,
		    "has_relocations", &relocations, "has_bat", &bat);
	json_decref(stored);
	writer_free(&target);
	if (ret < 0)
		return ret == -ENOENT ? 0 : ret;
	return code && symbols >= image->has_symbols && relocations >= image->has_relocations &&
	       bat >= image->has_bat;
}

static int upload_if_allowed(const struct endpoint *endpoint, const char *path,
			     const struct image *image, const struct id *id, struct diag *diag)
{
	int ret = daemon_has(endpoint, image, id, diag);

	if (ret != 0)
		return MIN(ret, 0);
	ret = sender_offer(endpoint, path, image, id, diag);
	/* The daemon may find the file by itself, and otherwise says what it lacks. */
	return ret == -EACCES || ret == -ECONNREFUSED ? 0 : MIN(ret, 0);
}

/* Sets *text to @binary itself, or to the text of *id. */
static int identify(const struct invocation *invocation, const char *binary, bool uploads,
		    struct id *id, const char **text, struct diag *diag)
{
	struct image *image;
	int ret;

	if (!*binary)
		return diag_fail(diag, -EUSAGE, "the binary's name is empty");
	*text = binary;
	ret = image_open(binary, &image, diag);
	/* Only a word without a slash can be an id or a name. */
	if (ret < 0)
		return strchr(binary, '/') || ret == -ENOMEM ? diag_wrap(diag, ret, "%s", binary)
							     : 0;
	*id = image_id(image);
	*text = id->text;
	if (!*id->text)
		ret = diag_fail(diag, -EINVAL,
				"%s: a debug file without a build-id names no binary", binary);
	else if (uploads)
		ret = upload_if_allowed(&invocation->endpoint, binary, image, id, diag);
	image_close(image);
	return ret;
}

int query_add_binary(struct writer *target, const struct invocation *invocation, const char *binary,
		     bool uploads, struct diag *diag)
{
	struct id id;
	int ret = identify(invocation, binary, uploads, &id, &binary, diag);

	if (ret == 0)
		url_escape(target, binary);
	return ret;
}

static void add_selector(struct writer *target, const char *prefix, const char *name,
			 const char *value)
{
	url_add_parameter(target, prefix, NULL);
	url_escape(target, name);
	writer_text(target, "=");
	url_escape(target, value);
}

static int add_labels(struct writer *target, const char *prefix, const struct text_list *pairs,
		      struct diag *diag)
{
	struct labels labels = { 0 };
	struct label label;

	vec_foreach (pair, pairs)
		if (labels_add_pair(&labels, *pair, diag) < 0)
			return -EUSAGE;
	for (size_t position = 0; labels_next(&labels, &position, &label);) {
		char name[sizeof("label.") + LABEL_KEY_SIZE];

		snprintf(name, sizeof(name), "label.%s", label.key);
		add_selector(target, prefix, name, label.value);
	}
	return 0;
}

int query_add_selectors(struct writer *target, const char *prefix,
			const struct selectors *selectors, struct diag *diag)
{
	const struct optional_time *since = &selectors->since, *until = &selectors->until;

	if (until->is_set && until->seconds <= since->seconds)
		return diag_fail(diag, -EUSAGE, "--until (%s) is not after --since (%s)",
				 when_format(until->seconds).text,
				 when_format(since->seconds).text);
	if (since->is_set)
		add_selector(target, prefix, "since", when_format(since->seconds).text);
	if (until->is_set)
		add_selector(target, prefix, "until", when_format(until->seconds).text);
	return add_labels(target, prefix, &selectors->labels, diag);
}

/* Of an option that is repeated the last counts, as it does without a daemon. */
static void add_export_options(struct writer *target, const struct invocation *invocation)
{
	for (const struct export_option *option = export_option_table; option->name; option++) {
		const struct given_option *last = NULL;

		vec_foreach (given, &invocation->export_given)
			if (strcmp(given->name, option->name) == 0)
				last = given;
		if (last)
			url_add_parameter(target, last->name, last->value);
	}
}

int query_add_options(struct writer *target, const struct invocation *invocation, struct diag *diag)
{
	int ret = query_add_selectors(target, "", &invocation->selectors, diag);

	add_export_options(target, invocation);
	if (ret < 0 || !invocation->onto)
		return ret;
	url_add_parameter(target, "onto", "");
	return query_add_binary(target, invocation, invocation->onto, true, diag);
}

int query_start(struct writer *target, const struct invocation *invocation, const char *binary,
		const char *view, struct diag *diag)
{
	struct writer options = { 0 };
	/* Wrong usage shows before anything is uploaded. */
	int ret = query_add_options(&options, invocation, diag);

	writer_text(target, binary ? "/v1/binaries/" : "/v1");
	if (ret == 0 && binary)
		ret = query_add_binary(target, invocation, binary, true, diag);
	if (ret == 0 && !writer_string(&options))
		ret = diag_nomem(diag);
	if (ret == 0)
		writer_printf(target, "/%s%s", view, options.data);
	writer_free(&options);
	return ret;
}

int query_download(const struct invocation *invocation, enum service service, struct writer *target,
		   struct diag *diag)
{
	struct response response = { 0 };
	struct outfile out;
	int ret = outfile_open(&out, invocation->output, diag);

	if (ret == 0)
		ret = client_request(&invocation->endpoint, service, "GET", target, &response,
				     diag);
	if (ret == 0)
		ret = response_copy(&response, &out, diag);
	if (ret == 0)
		ret = outfile_commit(&out, diag);
	if (ret == 0 && response.summary.length)
		fwrite(response.summary.data, 1, response.summary.length, stderr);
	response_close(&response);
	outfile_close(&out);
	return ret;
}

void query_print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2));
	putchar('\n');
}
