#include "base/text.h"
#include "binary/parts.h"
#include "ctl/inquiry.h"

static void print_text(const struct image *image, const struct id *id, const char *path)
{
	printf("%s  %s%s  %s  %s\n", id->text, image->arch->name, image->is_bolted ? ",bolted" : "",
	       parts_format(parts_of(image)).text, path);
}

static json_t *describe(const struct image *image, const struct id *id, const char *path)
{
	struct id original = image->is_bolted ? id_across_bolt(id) : (struct id){ 0 };

	return json_pack("{ss ss ss? ss sb ss? sb sb sb sb}", "id", id->text, "path", path,
			 "build_id", *image->build_id.text ? image->build_id.text : NULL,
			 "architecture", image->arch->name, "bolted", image->is_bolted, "original",
			 *original.text ? original.text : NULL, "has_code", image->has_code,
			 "has_symbols", image->has_symbols, "has_relocations",
			 image->has_relocations, "has_bat", image->has_bat);
}

/* Prints a line, or adds to @array if there is one. */
static int identify(char *path, json_t *array, struct diag *diag)
{
	struct image *image;
	struct id id;
	int ret = image_open(path, &image, diag);

	if (ret < 0)
		return diag_wrap(diag, ret, "%s", path);
	id = image_id(image);
	text_sanitize(path);
	if (!*id.text)
		ret = diag_fail(diag, -EINVAL, "%s: a debug file without a build-id has no id",
				path);
	else if (!array)
		print_text(image, &id, path);
	else if (json_array_append_new(array, describe(image, &id, path)) < 0)
		ret = diag_nomem(diag);
	image_close(image);
	return ret;
}

static int run(const struct invocation *invocation, struct diag *diag)
{
	json_t *array = invocation->json ? json_array() : NULL;
	int ret = 0;

	if (invocation->json && !array)
		return diag_nomem(diag);
	for (size_t i = 0; i < invocation->operand_count; i++) {
		ret = identify(invocation->operands[i], array, diag);
		if (ret < 0)
			goto out;
	}
	if (array)
		inquiry_print_json(array);
out:
	json_decref(array);
	return ret;
}

const struct command command_id = {
	.name = "id",
	.operands = "ELF...",
	.min_operands = 1,
	.max_operands = OPERANDS_ANY,
	.summary = "print the id that lbrd knows a file by",
	.example = "id ./server",
	.takes = TAKES_JSON,
	.run = run,
};
