#include "ctl/local.h"

#include <sys/stat.h>

#include "binary/locate.h"

int local_open(const char *path, const char *symbols, struct binary **out, struct diag *diag)
{
	struct stat status;
	bool is_folder = symbols && stat(symbols, &status) == 0 && S_ISDIR(status.st_mode);
	int ret = binary_open(path, is_folder ? NULL : symbols, out, diag);
	char *found = NULL;

	if (ret == -ENODATA && is_folder) {
		ret = locate_companion(symbols, path, &found, diag);
		if (ret == 0)
			ret = binary_open(path, found, out, diag);
		free(found);
	}
	if (ret < 0 && symbols)
		return diag_wrap(diag, ret, "%s with %s", path, symbols);
	return ret < 0 ? diag_wrap(diag, ret, "%s", path) : 0;
}
