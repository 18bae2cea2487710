#include "base/library.h"

#include <dlfcn.h>

static int find_functions(struct library *library, struct diag *diag)
{
	void *handle = dlopen(library->file, RTLD_LAZY);
	char *pointer = library->pointers;

	if (!handle)
		return diag_fail(diag, -ELIBACC, "cannot load a library: %s", dlerror());
	for (const char *name = library->names; *name; name += strlen(name) + 1) {
		void *function = dlsym(handle, name);

		if (!function)
			return diag_fail(diag, -ELIBACC, "%s has no function %s", library->file,
					 name);
		pointer = mempcpy(pointer, &function, sizeof(function));
	}
	library->is_loaded = true;
	return 0;
}

int library_load(struct library *library, struct diag *diag)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	int ret;

	if (library->is_loaded)
		return 0;
	pthread_mutex_lock(&lock);
	ret = library->is_loaded ? 0 : find_functions(library, diag);
	pthread_mutex_unlock(&lock);
	return ret;
}
