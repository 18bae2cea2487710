#include "ctl/local.h"

#include "binary/debug_info.h"
#include "binary/locate.h"

static int open_with_folder(const char *path, const char *folder, bool needs_lines,
			    struct binary **out, struct diag *diag)
{
	struct binary *alone = NULL;
	int ret = binary_open(path, NULL, &alone, diag);
	char *found = NULL;

	if (ret < 0 && ret != -ENODATA)
		return ret;
	ret = -ENOENT;
	if (needs_lines && (!alone || locate_lacks_lines(alone)))
		ret = locate_companion(folder, path, true, &found, diag);
	if (ret == -ENOENT && (!alone || locate_is_partly_stripped(alone)))
		ret = locate_companion(folder, path, false, &found, diag);
	if (ret == -ENOENT && alone) {
		*out = alone;
		return 0;
	}
	binary_close(alone);
	if (ret < 0)
		return ret;
	ret = binary_open(path, found, out, diag);
	free(found);
	return ret;
}

const char *local_folder(const char *symbols)
{
	struct stat status;

	return symbols && stat(symbols, &status) == 0 && S_ISDIR(status.st_mode) ? symbols : NULL;
}

static int open_binary(const char *path, const char *symbols, bool needs_lines, struct binary **out,
		       struct diag *diag)
{
	int ret = local_folder(symbols) ? open_with_folder(path, symbols, needs_lines, out, diag)
					: binary_open(path, symbols, out, diag);

	if (ret < 0 && symbols)
		return diag_wrap(diag, ret, "%s with %s", path, symbols);
	return ret < 0 ? diag_wrap(diag, ret, "%s", path) : 0;
}

int local_open(const char *path, const char *symbols, struct binary **out, struct diag *diag)
{
	return open_binary(path, symbols, false, out, diag);
}

/* Tries the path in the link, from the folder of @linking, and then @folder, which may be NULL. If
 * both fail, the export says what is missing. */
static void add_supplement(const struct binary *binary, const char *linking, const char *folder)
{
	struct supplement_link link;
	char path[2 * PATH_MAX], *found;
	struct diag ignored;

	if (!debug_info_lacks_supplement(binary, &link))
		return;
	snprintf(path, sizeof(path), "%.*s%s",
		 *link.path == '/' ? 0 : (int)(basename(linking) - linking), linking, link.path);
	if (debug_info_give_supplement(binary, path, &ignored) == 0 || !folder ||
	    locate_supplement(folder, &link.id, &found, &ignored) < 0)
		return;
	debug_info_give_supplement(binary, found, &ignored);
	free(found);
}

int local_open_with_lines(const char *path, const char *symbols, struct binary **out,
			  struct diag *diag)
{
	const char *folder = local_folder(symbols);
	int ret = open_binary(path, symbols, true, out, diag);

	if (ret == 0)
		add_supplement(*out, symbols && !folder ? symbols : path, folder);
	return ret;
}
