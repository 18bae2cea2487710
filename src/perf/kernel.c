#include "perf/kernel.h"

#include <glob.h>

int kernel_map(struct objects *objects, const char *path, uint64_t address,
	       const struct file_identity *identity, struct kernel_mapping *out, struct diag *diag)
{
	bool is_stext = strcmp(path, KERNEL_PATH "_stext") == 0;
	struct object *object;
	int ret;

	/* Under kptr_restrict, perf is given 0 for every address. */
	if ((!is_stext && strcmp(path, KERNEL_PATH "_text") != 0) || !is_kernel_address(address))
		return 0;
	ret = objects_intern(objects, KERNEL_PATH, identity, &object, diag);
	if (ret < 0)
		return ret;
	object->kind = is_stext ? OBJECT_KERNEL_FROM_STEXT : OBJECT_KERNEL;
	*out = (struct kernel_mapping){ address, (uint64_t)object->number << LOCATION_OFFSET_BITS };
	return 0;
}

static int try_kernel(const struct id *id, const char *path, struct found_file *out)
{
	struct diag ignored;
	int ret = image_open(path, &out->image, &ignored);

	if (ret < 0)
		return ret == -ENOMEM ? ret : FATE_KERNEL;
	if (out->image->is_kernel && identify_has_build_id(out->image, id)) {
		out->file = strdup(path);
		out->is_proven = !out->image->is_bolted;
		return out->file ? FATE_KEPT : -ENOMEM;
	}
	found_file_free(out);
	return FATE_KERNEL;
}

int kernel_find(const struct object *object, struct found_file *out)
{
	const struct id *id = object_build_id(object);
	char pattern[512];
	int ret = FATE_KERNEL;
	glob_t paths;

	if (!id)
		return ret;
	snprintf(
		pattern, sizeof(pattern),
		"{/usr/lib/debug/boot/vmlinux*,/usr/lib/debug/lib/modules/*/vmlinux,/boot/vmlinux*,"
		"/lib/modules/*/build/vmlinux,~/.debug/.build-id/%.2s/%s/elf}",
		id->text, id->text + 2);
	if (glob(pattern, GLOB_BRACE | GLOB_TILDE, NULL, &paths) == GLOB_NOSPACE)
		ret = -ENOMEM;
	for (size_t i = 0; ret == FATE_KERNEL && i < paths.gl_pathc; i++)
		ret = try_kernel(id, paths.gl_pathv[i], out);
	globfree(&paths);
	return ret;
}

/* _stext is the start of .text. _text is that of the image, which on AArch64 has .head.text first.
 */
bool kernel_layout(const struct object *object, const struct image *image, struct layout *out)
{
	const struct section *start = image_section_named(image, ".text");
	const struct section *head = image_section_named(image, ".head.text");

	if (!image->is_kernel || !start)
		return false;
	if (object->kind == OBJECT_KERNEL && head && head->address < start->address)
		start = head;
	*out = (struct layout){ image, start->address };
	return true;
}
