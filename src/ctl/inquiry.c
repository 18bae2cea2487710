#include "ctl/inquiry.h"

#include <sys/ioctl.h>

#include "base/when.h"
#include "binary/parts.h"
#include "ctl/sender.h"

/* A binary that was named by the path of a file. */
struct named_file {
	const char *path;
	struct id id;
	struct contents contents;
	bool is_target;	   /* of --onto, whose program goes by its names */
	bool is_unchecked; /* the daemon had no code to compare it with, and took no upload */
};

enum {
	MAX_NAMED_FILES = 3
};

struct stored_file {
	struct contents contents;
	bool has_name; /* the daemon shows it under the name that the file has here */
};

/* What the daemon has of the file's binary; -ESTALE if that is other code. It asks as a reader,
 * which may be all that this user is. */
static int ask_about(const struct endpoint *endpoint, const struct named_file *file,
		     struct stored_file *answer, struct diag *diag)
{
	static const struct {
		const char *member;
		enum part part;
	} parts[] = { { "has_code", PART_CODE },
		      { "has_relocations", PART_RELOCATIONS },
		      { "has_bat", PART_BAT },
		      { "has_symbols", PART_SYMBOLS },
		      { "has_lines", PART_LINES } };
	struct writer target = { 0 };
	struct contents *out = &answer->contents;
	json_t *stored = NULL;
	const char *hash, *name;
	int ret;

	/* No window is so late, which spares the daemon its totals. */
	writer_printf(&target, "/v1/binaries/%s?since=%" PRId64, file->id.text, WHEN_MAX);
	ret = client_json(endpoint, SERVICE_QUERY, "GET", &target, &stored, diag);
	hash = json_string_value(json_object_get(stored, "code_hash"));
	*out = (struct contents){ .code_hash = hash ? strtoull(hash, NULL, 16) : 0 };
	out->symbol_count = (uint32_t)json_integer_value(json_object_get(stored, "symbol_count"));
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		out->parts |=
			json_is_true(json_object_get(stored, parts[i].member)) ? parts[i].part : 0;
	name = json_string_value(json_object_get(stored, "name"));
	answer->has_name = name && strcmp(name, basename(file->path)) == 0;
	json_decref(stored);
	writer_free(&target);
	if (contents_conflict(&file->contents, out))
		return diag_wrap(diag, contents_refuse(&file->id, -ESTALE, diag), "%s", file->path);
	return ret == -ENOENT ? 0 : ret;
}

static int send_names(const struct endpoint *endpoint, const struct named_file *file,
		      const struct image *image, struct diag *diag)
{
	struct sender sender = sender_for(endpoint);
	struct binary_names names = { 0 };
	int ret = binary_names_add(&names, &file->id, file->path, image, NULL) < 0
			  ? diag_nomem(diag)
			  : sender_name(&sender, &file->id, &names, diag);

	vec_free(&names);
	sender_close(&sender);
	return ret;
}

static int upload_if_allowed(const struct endpoint *endpoint, struct named_file *file,
			     const struct image *image, struct diag *diag)
{
	struct stored_file stored;
	int ret;

	file->contents = contents_of(image);
	ret = ask_about(endpoint, file, &stored, diag);
	if (ret < 0)
		return ret;
	if (contents_add_to(&file->contents, &stored.contents))
		ret = sender_offer(endpoint, file->path, image, &file->id, diag);
	/* An upload has brought the name along. */
	if (ret == 0 && file->is_target && !stored.has_name)
		ret = send_names(endpoint, file, image, diag);
	if (ret != -EACCES && ret != -ECONNREFUSED)
		return MIN(ret, 0);
	/* The daemon may find a file by itself, and otherwise says what it lacks. */
	file->is_unchecked = !stored.contents.code_hash;
	return 0;
}

/* Once the daemon has answered, it has the files that it looked for. @files may be NULL. */
static int check_found_files(const struct endpoint *endpoint, const struct named_file *files,
			     struct diag *diag)
{
	for (size_t i = 0; files && i < MAX_NAMED_FILES; i++) {
		struct stored_file stored;
		int ret = files[i].is_unchecked ? ask_about(endpoint, &files[i], &stored, diag) : 0;

		if (ret < 0)
			return ret;
	}
	return 0;
}

/* If *binary is the path of an ELF file, points it at the text of that file's id. */
static int identify(const struct invocation *invocation, const char **binary, bool uploads,
		    struct named_file *file, struct diag *diag)
{
	const char *path = *binary;
	struct image *image;
	int ret;

	*file = (struct named_file){ .path = path, .is_target = path == invocation->options.onto };
	if (!path)
		return 0;
	if (!*path)
		return diag_fail(diag, -EUSAGE, "the binary's name is empty");
	ret = image_open(path, &image, diag);
	/* Only a word without a slash can be an id or a name. */
	if (ret < 0)
		return strchr(path, '/') || ret == -ENOMEM ? diag_wrap(diag, ret, "%s", path) : 0;
	file->id = image_id(image);
	*binary = file->id.text;
	if (!*file->id.text)
		ret = diag_fail(diag, -EINVAL,
				"%s: a debug file without a build-id names no binary", path);
	else if (uploads)
		ret = upload_if_allowed(&invocation->endpoint, file, image, diag);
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

int inquiry_json(const struct invocation *invocation, enum service service, const char *method,
		 const char *route, json_t **out, struct diag *diag)
{
	struct options options = invocation->options;
	struct writer target = { 0 };
	struct named_file file;
	int ret = identify(invocation, &options.binary, false, &file, diag);

	if (ret < 0)
		return ret;
	write_target(&target, &options, invocation->takes & TAKES_SELECTORS, route);
	ret = client_json(&invocation->endpoint, service, method, &target, out, diag);
	writer_free(&target);
	if (ret < 0)
		return ret;
	if (invocation->json)
		inquiry_print_json(*out);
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

/* @summary is NULL unless one was asked for. */
static int download(const struct invocation *invocation, enum service service,
		    struct writer *target, const struct named_file *files, struct outfile *summary,
		    struct diag *diag)
{
	struct response response = { 0 };
	struct outfile out;
	int ret = outfile_open(&out, invocation->output, diag);

	if (ret < 0)
		goto out;
	ret = client_request(&invocation->endpoint, service, "GET", target, &response, diag);
	if (ret < 0)
		goto out;
	ret = check_found_files(&invocation->endpoint, files, diag);
	if (ret < 0)
		goto out;
	ret = summary ? response_copy_summary(&response, summary, diag) : 0;
	if (ret < 0)
		goto out;
	ret = response_copy(&response, &out, diag);
	if (ret < 0)
		goto out;
	ret = outfile_commit(&out, diag);
	if (ret < 0)
		goto out;
	if (response.summary.length)
		fwrite(response.summary.data, 1, response.summary.length, stderr);
	ret = (int)response.difference;
out:
	response_close(&response);
	outfile_close(&out);
	return ret;
}

static int download_with_summary(const struct invocation *invocation, enum service service,
				 struct writer *target, const struct named_file *files,
				 struct diag *diag)
{
	struct outfile summary;
	int ret;

	if (!invocation->summary)
		return download(invocation, service, target, files, NULL, diag);
	ret = outfile_open(&summary, invocation->summary, diag);
	if (ret < 0)
		goto out;
	ret = download(invocation, service, target, files, &summary, diag);
	if (ret < 0)
		goto out;
	ret = outfile_commit(&summary, diag);
out:
	outfile_close(&summary);
	return ret;
}

int inquiry_download(const struct invocation *invocation, enum service service,
		     struct writer *target, struct diag *diag)
{
	return download_with_summary(invocation, service, target, NULL, diag);
}

int inquiry_fetch(const struct invocation *invocation, const char *view, struct options options,
		  struct diag *diag)
{
	const char **binaries[MAX_NAMED_FILES] = { &options.onto, &options.binary,
						   &options.base_binary };
	struct named_file files[MAX_NAMED_FILES];
	struct writer target = { 0 };
	int ret;

	for (size_t i = 0; i < ARRAY_SIZE(binaries); i++) {
		ret = identify(invocation, binaries[i], true, &files[i], diag);
		if (ret < 0)
			return ret;
	}
	adapt_to_terminal(invocation, &options);
	if (invocation->json)
		options.format = VIEW_JSON;
	options.with_summary = invocation->summary;
	write_target(&target, &options, invocation->takes, view);
	ret = download_with_summary(invocation, SERVICE_QUERY, &target, files, diag);
	writer_free(&target);
	return ret;
}

void inquiry_print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2));
	putchar('\n');
}
