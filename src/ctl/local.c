#include "ctl/local.h"

#include "binary/locate.h"

static int open_with_folder(const char *path, const char *folder, struct binary **out,
			    struct diag *diag)
{
	struct binary *alone = NULL;
	int ret = binary_open(path, NULL, &alone, diag);
	char *found = NULL;

	if (ret < 0 && ret != -ENODATA)
		return ret;
	ret = !alone || locate_is_partly_stripped(alone)
		      ? locate_companion(folder, path, &found, diag)
		      : -ENOENT;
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

int local_open(const char *path, const char *symbols, struct binary **out, struct diag *diag)
{
	struct stat status;
	bool is_folder = symbols && stat(symbols, &status) == 0 && S_ISDIR(status.st_mode);
	int ret = is_folder ? open_with_folder(path, symbols, out, diag)
			    : binary_open(path, symbols, out, diag);

	if (ret < 0 && symbols)
		return diag_wrap(diag, ret, "%s with %s", path, symbols);
	return ret < 0 ? diag_wrap(diag, ret, "%s", path) : 0;
}
