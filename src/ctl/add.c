#include "base/text.h"
#include "ctl/command.h"
#include "ctl/sender.h"

struct settings {
	struct id binary; /* empty unless given */
	const char *program;
};

static const struct command_option options[] = {
	{ "binary-id", 0, "ID", "the binary that a debug file without a build-id belongs to",
	  option_id, offsetof(struct settings, binary) },
	{ "program", 0, "NAME",
	  "the program that these are builds of (default: by their file names)", option_text,
	  offsetof(struct settings, program) },
	{ 0 },
};

/* Returns as sender_upload() does. A file that the daemon has may still bring a new name. */
static int send_file(struct sender *sender, const char *path, const struct image *image,
		     const struct id *id, const char *program, struct diag *diag)
{
	struct binary_names names = { 0 };
	int added = sender_upload(sender, path, image, id, diag), ret;

	if (added < 0 || (added && !program))
		return added;
	ret = binary_names_add(&names, id, path, image, program) < 0
		      ? diag_nomem(diag)
		      : sender_name(sender, id, &names, diag);
	vec_free(&names);
	return ret < 0 ? ret : added;
}

static int add_file(struct sender *sender, const struct settings *settings, char *path,
		    struct diag *diag)
{
	struct image *image;
	struct id id;
	int ret = image_open(path, &image, diag);

	if (ret < 0)
		return diag_wrap(diag, -EINVAL, "%s", path);
	id = *settings->binary.text ? settings->binary : image_id(image);
	if (*id.text)
		ret = send_file(sender, path, image, &id, settings->program, diag);
	else
		ret = diag_fail(diag, -EINVAL,
				"%s: a debug file without a build-id needs --binary-id", path);
	image_close(image);
	if (ret < 0)
		return ret;
	text_sanitize(path);
	printf("%s  %s  %s\n", id.text, ret ? "added" : "known", path);
	return 0;
}

/* A file that is refused does not keep the others out. */
static int run(const struct invocation *invocation, struct diag *diag)
{
	struct sender sender = sender_for(&invocation->endpoint);
	size_t count = invocation->operand_count, refused = 0;
	int ret = 0;

	for (size_t i = 0; ret == 0 && i < count; i++) {
		ret = add_file(&sender, invocation->settings, invocation->operands[i], diag);
		if ((ret == -EINVAL || ret == -ESTALE) && count > 1) {
			fprintf(stderr, "lbrctl: %s\n", diag->text);
			refused++;
			ret = 0;
		}
	}
	sender_close(&sender);
	if (ret < 0 || !refused)
		return ret;
	return diag_fail(diag, -EINVAL, "%zu of %zu files were not added", refused, count);
}

const struct command command_add = {
	.name = "add",
	.operands = "ELF...",
	.min_operands = 1,
	.max_operands = OPERANDS_ANY,
	.summary = "upload binaries or their debug files",
	.example = "add ./server ./server.debug",
	.options = options,
	.settings_bytes = sizeof(struct settings),
	.run = run,
};
