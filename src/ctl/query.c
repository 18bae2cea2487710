#include "ctl/query.h"

#include <sys/ioctl.h>

#include "base/when.h"
#include "ctl/sender.h"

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

/* If *binary is the path of an ELF file, points it at the text of that file's *id. */
static int identify(const struct invocation *invocation, const char **binary, bool uploads,
		    struct id *id, struct diag *diag)
{
	const char *path = *binary;
	struct image *image;
	int ret;

	if (!path)
		return 0;
	if (!*path)
		return diag_fail(diag, -EUSAGE, "the binary's name is empty");
	ret = image_open(path, &image, diag);
	/* Only a word without a slash can be an id or a name. */
	if (ret < 0)
		return strchr(path, '/') || ret == -ENOMEM ? diag_wrap(diag, ret, "%s", path) : 0;
	*id = image_id(image);
	*binary = id->text;
	if (!*id->text)
		ret = diag_fail(diag, -EINVAL,
				"%s: a debug file without a build-id names no binary", path);
	else if (uploads)
		ret = upload_if_allowed(&invocation->endpoint, path, image, id, diag);
	image_close(image);
	return ret;
}

static void write_target(struct writer *target, const struct options *options, unsigned takes,
			 const char *route)
{
	writer_text(target, options->binary ? "/v1/binaries/" : "/v1");
	url_escape(target, options->binary ? options->binary : "");
	if (*route)
		writer_printf(target, "/%s", route);
	options_write(options, takes, target);
}

int query_json(const struct invocation *invocation, enum service service, const char *method,
	       const char *route, json_t **out, struct diag *diag)
{
	struct options options = invocation->options;
	struct writer target = { 0 };
	struct id id;
	int ret = identify(invocation, &options.binary, false, &id, diag);

	if (ret < 0)
		return ret;
	write_target(&target, &options, invocation->takes & TAKES_SELECTORS, route);
	ret = client_json(&invocation->endpoint, service, method, &target, out, diag);
	writer_free(&target);
	if (ret < 0)
		return ret;
	if (invocation->json)
		query_print_json(*out);
	return 0;
}

static bool allows_color(void)
{
	const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");

	return !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0);
}

static void adapt_to_terminal(const struct invocation *invocation, struct options *options)
{
	struct winsize size;

	if ((invocation->output && strcmp(invocation->output, "-") != 0) || !isatty(STDOUT_FILENO))
		return;
	if (options->color_mode == COLOR_AUTO && allows_color())
		options->color_mode = COLOR_ALWAYS;
	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
		options->width = size.ws_col;
}

int query_fetch(const struct invocation *invocation, const char *view, struct options options,
		struct diag *diag)
{
	const char **binaries[] = { &options.onto, &options.binary, &options.base_binary };
	struct id ids[ARRAY_SIZE(binaries)];
	struct writer target = { 0 };
	int ret;

	for (size_t i = 0; i < ARRAY_SIZE(binaries); i++) {
		ret = identify(invocation, binaries[i], true, &ids[i], diag);
		if (ret < 0)
			return ret;
	}
	adapt_to_terminal(invocation, &options);
	if (invocation->json)
		options.format = VIEW_JSON;
	options.with_summary = invocation->summary;
	write_target(&target, &options, invocation->takes, view);
	ret = query_download(invocation, SERVICE_QUERY, &target, diag);
	writer_free(&target);
	return ret;
}

/* @summary is NULL unless one was asked for. */
static int download(const struct invocation *invocation, enum service service,
		    struct writer *target, struct outfile *summary, struct diag *diag)
{
	struct response response = { 0 };
	struct outfile out;
	int ret = outfile_open(&out, invocation->output, diag);

	if (ret < 0)
		goto out;
	ret = client_request(&invocation->endpoint, service, "GET", target, &response, diag);
	if (ret < 0)
		goto out;
	ret = summary ? response_copy_summary(&response, summary, diag) : 0;
	if (ret < 0)
		goto out;
	ret = response_copy(&response, &out, diag);
	if (ret < 0)
		goto out;
	ret = outfile_commit(&out, diag);
	if (ret == 0 && response.summary.length)
		fwrite(response.summary.data, 1, response.summary.length, stderr);
out:
	response_close(&response);
	outfile_close(&out);
	return ret;
}

int query_download(const struct invocation *invocation, enum service service, struct writer *target,
		   struct diag *diag)
{
	struct outfile summary;
	int ret;

	if (!invocation->summary)
		return download(invocation, service, target, NULL, diag);
	ret = outfile_open(&summary, invocation->summary, diag);
	if (ret < 0)
		goto out;
	ret = download(invocation, service, target, &summary, diag);
	if (ret < 0)
		goto out;
	ret = outfile_commit(&summary, diag);
out:
	outfile_close(&summary);
	return ret;
}

void query_print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2));
	putchar('\n');
}
