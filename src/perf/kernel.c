#include "perf/kernel.h"

#include <glob.h>

#include "base/cursor.h"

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
	object->start = address;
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

static const char *symbol_of(const struct object *object)
{
	return object->kind == OBJECT_KERNEL ? "_text" : "_stext";
}

/* Whether this machine's kernel is loaded where the recorded one was. */
static bool is_running(const struct object *object)
{
	FILE *symbols = object->host == HOST_THIS ? fopen("/proc/kallsyms", "re") : NULL;
	char line[1024], wanted[64];
	bool is_found = false;

	if (!symbols)
		return false;
	snprintf(wanted, sizeof(wanted), "%016" PRIx64 " T %s\n", object->start, symbol_of(object));
	while (!is_found && fgets(line, sizeof(line), symbols))
		is_found = strcmp(line, wanted) == 0;
	fclose(symbols);
	return is_found;
}

/* Empty if it cannot be read. */
static struct id running_build_id(void)
{
	int fd = open("/sys/kernel/notes", O_RDONLY | O_CLOEXEC);
	uint8_t bytes[4096];
	ssize_t length = fd < 0 ? 0 : read(fd, bytes, sizeof(bytes));
	struct cursor notes = cursor_over(bytes, (size_t)MAX(length, 0));

	if (fd >= 0)
		close(fd);
	while (cursor_left(&notes)) {
		uint64_t name_size = cursor_uint(&notes, 4), size = cursor_uint(&notes, 4);
		uint64_t type = cursor_uint(&notes, 4);
		const uint8_t *name = cursor_take(&notes, roundup(name_size, 4));
		const uint8_t *value = cursor_take(&notes, roundup(size, 4));

		if (!notes.failed && type == NT_GNU_BUILD_ID && name_size == sizeof(ELF_NOTE_GNU) &&
		    memcmp(name, ELF_NOTE_GNU, name_size) == 0 && size &&
		    size <= ID_BUILD_ID_MAX_BYTES)
			return id_from_build_id(value, size);
	}
	return (struct id){ 0 };
}

int kernel_find(const struct object *object, struct found_file *out)
{
	const struct id *id = object_build_id(object);
	struct id running = { 0 };
	char pattern[512];
	int ret = FATE_KERNEL;
	glob_t paths;

	/* A pipe has no table of build-ids. */
	if (!id && is_running(object))
		running = running_build_id();
	id = id ? id : &running;
	if (!id->text[0])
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

/* In a stripped kernel, _stext is the start of .text. So is _text, unless .head.text comes first.
 */
bool kernel_layout(const struct object *object, const struct image *image, struct layout *out)
{
	const struct section *start = image_section_named(image, ".text");
	const struct section *head = image_section_named(image, ".head.text");
	uint64_t address = image_symbol_value(image, symbol_of(object));

	if (!image->is_kernel)
		return false;
	if (object->kind == OBJECT_KERNEL && head && head->address < start->address)
		start = head;
	*out = (struct layout){ image, address ? address : start->address };
	return true;
}
