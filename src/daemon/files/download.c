#include "daemon/files/download.h"

#include <elfutils/debuginfod.h>

#include "base/file.h"
#include "base/log.h"

#define FILE_HEADER "X-DEBUGINFOD-FILE:"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char cache_path[PATH_MAX + 16];
/* Version 0.188 prints even when it has no descriptor for that, and then leaks a buffer. */
static int null_fd = -1;

int download_start(struct daemon *daemon, struct diag *diag)
{
	const struct config *config = &daemon->initial;
	char max_bytes[PUT_NUMBER_MAX + 1];
	const char *const settings[][2] = {
		{ "DEBUGINFOD_URLS", config->symbols.debuginfod },
		{ "DEBUGINFOD_CACHE_PATH", cache_path },
		{ "DEBUGINFOD_MAXSIZE", max_bytes },
		{ "DEBUGINFOD_TIMEOUT", "30" }, /* for each 100 KiB */
		{ "DEBUGINFOD_MAXTIME", "1800" },
		{ "DEBUGINFOD_RETRY_LIMIT", "0" },
	};

	snprintf(cache_path, sizeof(cache_path), "%s/debuginfod", config->store_dir);
	snprintf(max_bytes, sizeof(max_bytes), "%" PRIu64, config->ingest.max_upload_bytes);
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		if (setenv(settings[i][0], settings[i][1], 1) < 0)
			return diag_nomem(diag);
	if (!*config->symbols.debuginfod)
		return 0;
	null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
	return null_fd < 0 ? diag_errno(diag, "cannot open /dev/null") : 0;
}

/* The store keeps what is of use. The library's cache would hold a second copy, and would hide a
 * file that is published soon after a miss. */
static void finish(void)
{
	path_remove_tree(cache_path);
	pthread_mutex_unlock(&lock);
}

static int should_give_up(debuginfod_client *client, long done UNUSED, long total UNUSED)
{
	const struct requester *requester = debuginfod_get_user_data(client);

	return requester->has_left(requester->context);
}

static void take_name(debuginfod_client *client, char name[STORE_NAME_SIZE])
{
	const char *headers = debuginfod_get_headers(client);
	const char *start = headers ? strcasestr(headers, FILE_HEADER) : NULL, *end;

	*name = '\0';
	if (!start)
		return;
	start += strlen(FILE_HEADER);
	start += strspn(start, " ");
	end = start + strcspn(start, "\r\n");
	for (const char *at = start; at < end; at++)
		if (*at == '/')
			start = at + 1;
	snprintf(name, STORE_NAME_SIZE, "%.*s", (int)(end - start), start);
}

int download_open(const struct requester *requester, const struct id *id, enum store_role role,
		  struct download *out, struct diag *diag)
{
	struct id build_id = id_bare(id);
	const unsigned char *hex = (const unsigned char *)build_id.text;
	debuginfod_client *client;
	int fd;

	if (!*requester->daemon->initial.symbols.debuginfod || requester->asks_no_server)
		return 0;
	client = debuginfod_begin();
	if (!client)
		return diag_nomem(diag);
	debuginfod_set_user_data(client, (void *)requester);
	debuginfod_set_verbose_fd(client, null_fd);
	debuginfod_set_progressfn(client, should_give_up);
	/* A slow server must not hold up the exports that do not need it. */
	requester->set_waiting(requester->context, true);
	pthread_mutex_lock(&lock);
	fd = role == STORE_CODE ? debuginfod_find_executable(client, hex, 0, &out->path)
				: debuginfod_find_debuginfo(client, hex, 0, &out->path);
	requester->set_waiting(requester->context, false);
	take_name(client, out->name);
	debuginfod_end(client);
	if (fd >= 0) {
		close(fd);
		return 1;
	}
	finish();
	errno = -fd;
	diag_set_errno(diag, "cannot ask debuginfod for %s", build_id.text);
	if (fd != -ENOENT)
		log_warn("%s", diag->text);
	return 0;
}

void download_close(struct download *download)
{
	free(download->path);
	finish();
}
