#include "daemon/files/search.h"

#include <sys/sendfile.h>

#include "base/log.h"
#include "binary/debug_info.h"
#include "binary/locate.h"
#include "daemon/files/accept.h"
#include "daemon/files/analysis_cache.h"
#include "daemon/metrics.h"

/* In this file a search gives 1 if it stored a file, 0 if it found none, or an error. */

static int copy_and_accept(struct store *store, const char *path, const struct id *id,
			   const char *name, struct diag *diag)
{
	struct store_upload upload;
	int ret = store_upload_open(store, &upload, diag), fd;
	ssize_t copied;

	if (ret < 0)
		return ret;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	for (copied = fd < 0 ? -1 : 1; copied > 0;)
		copied = sendfile(upload.fd, fd, NULL, INT_MAX);
	if (copied < 0)
		ret = diag_errno(diag, "cannot copy a found file into the store");
	else
		ret = accept_file(store, &upload, id, name, diag);
	if (fd >= 0)
		close(fd);
	store_upload_close(&upload);
	return ret;
}

/* 0 if the file turns out not to be for @id. */
static int store_copy_of(struct store *store, const char *path, const struct id *id,
			 const char *name, struct diag *diag)
{
	int ret = copy_and_accept(store, path, id, name, diag);

	if (ret == -EINVAL || ret == -ENOEXEC) {
		log_info("%s is of no use for %s: %s", path, id->text, diag->text);
		return 0;
	}
	if (ret < 0)
		return ret;
	log_info("stored %s for %s", path, id->text);
	metric_add(METRIC_FILES_FOUND, 1);
	return 1;
}

struct code_search {
	struct store *store;
	const struct id *wanted;
	bool has_stored;
};

static int take_code(void *context, const char *path, const struct id *id, struct diag *diag)
{
	struct code_search *search = context;
	struct store_binary stored;
	int ret = store_find_binary(search->store, id, &stored, diag);
	char target[PATH_MAX];

	if (ret < 0 ? ret != -ENOENT : stored.files[STORE_CODE].bytes > 0)
		return ret;
	/* In a .build-id tree only the link's target has the program's name. */
	ret = store_copy_of(search->store, path, id,
			    basename(realpath(path, target) ? target : path), diag);
	search->has_stored |= ret > 0;
	/* A bare build-id may have more variants. */
	return ret > 0 && !id_equal(id, search->wanted) ? 0 : ret;
}

static int take_downloaded_code(struct store *store, const struct id *wanted,
				const struct download *download, struct diag *diag)
{
	struct image *image;
	struct id id = *wanted;

	if (!id_is_variant(wanted) && image_open(download->path, &image, diag) == 0) {
		if (id_equal(&image->build_id, wanted))
			id = image_id(image);
		image_close(image);
	}
	return store_copy_of(store, download->path, &id, download->name, diag);
}

static int download_file(const struct requester *requester, const struct id *id,
			 enum store_role role, struct diag *diag)
{
	struct store *store = requester->daemon->store;
	struct download download;
	int ret = download_open(requester, id, role, &download, diag);

	if (ret <= 0)
		return ret;
	ret = role == STORE_CODE ? take_downloaded_code(store, id, &download, diag)
				 : store_copy_of(store, download.path, id, download.name, diag);
	download_close(&download);
	return ret;
}

/* 1 if @id or, for a bare build-id, one of its variants has code. */
static int has_any_code(struct store *store, const struct id *id, struct diag *diag)
{
	struct store_binary_list family = { 0 };
	int ret = store_list_binaries(store, STORE_MATCH_BUILD_ID, id->text, &family, diag);

	vec_foreach (binary, &family)
		if (binary->files[STORE_CODE].bytes)
			ret = 1;
	vec_free(&family);
	return ret;
}

int search_for_code(const struct requester *requester, const struct id *id, struct diag *diag)
{
	struct code_search search = { .store = requester->daemon->store, .wanted = id };
	struct config config;
	int ret;

	daemon_config(requester->daemon, &config);
	ret = locate_code(config.symbols.folders, id, take_code, &search, diag);
	if (ret < 0 || search.has_stored)
		return ret < 0 ? ret : 1;
	/* A server has one file for a build-id, so there is no asking it for further variants. */
	ret = has_any_code(search.store, id, diag);
	return ret == 0 ? download_file(requester, id, STORE_CODE, diag) : MIN(ret, 0);
}

static int adopt_debug_file(struct store *store, const struct store_binary *waiting,
			    const struct id *id, struct diag *diag)
{
	struct store_selection everything = { .binary = &waiting->id };
	struct store_deleted deleted;
	char *path;
	int ret = store_file_path(store, waiting, STORE_COMPANION, &path, diag);

	if (ret < 0)
		return ret;
	ret = store_copy_of(store, path, id, waiting->name, diag);
	free(path);
	if (ret > 0 && store_forget(store, &everything, &deleted, diag) < 0)
		log_warn("cannot delete the spare copy %s: %s", waiting->id.text, diag->text);
	return ret;
}

/* The debug file of a BOLTed binary that came before the code (see accept.c). */
static int find_waiting_companion(struct store *store, const struct id *id, struct diag *diag)
{
	struct store_binary_list family = { 0 };
	int ret = store_list_binaries(store, STORE_MATCH_BUILD_ID, id_bare(id).text, &family, diag);

	vec_foreach (other, &family)
		if (ret == 0 && !other->files[STORE_CODE].bytes && !other->has_traces)
			ret = adopt_debug_file(store, other, id, diag);
	vec_free(&family);
	return ret;
}

static int find_local_companion(struct daemon *daemon, const struct store_binary *stored,
				bool needs_lines, struct diag *diag)
{
	char *code = NULL, *companion = NULL;
	struct config config;
	int ret = store_file_path(daemon->store, stored, STORE_CODE, &code, diag);

	if (ret < 0)
		goto out;
	daemon_config(daemon, &config);
	ret = locate_companion(config.symbols.folders, code, needs_lines, &companion, diag);
	if (ret < 0)
		goto out;
	ret = store_copy_of(daemon->store, companion, &stored->id, basename(companion), diag);
out:
	free(code);
	free(companion);
	return ret == -ENOENT ? 0 : ret;
}

static int find_companion(const struct requester *requester, const struct store_binary *stored,
			  bool is_needed, bool needs_lines, struct diag *diag)
{
	int ret = find_waiting_companion(requester->daemon->store, &stored->id, diag);

	if (ret != 0)
		return ret;
	ret = needs_lines ? find_local_companion(requester->daemon, stored, true, diag) : 0;
	if (ret != 0)
		return ret;
	ret = find_local_companion(requester->daemon, stored, false, diag);
	if (ret != 0)
		return ret;
	ret = download_file(requester, &stored->id, STORE_COMPANION, diag);
	/* To a server, an unstripped file without DWARF is only an executable. */
	return ret || !is_needed ? ret : download_file(requester, &stored->id, STORE_CODE, diag);
}

/* Another request may have stored the file first, so look again whatever a search gave. */
static int refresh(struct store *store, struct store_binary *stored, struct diag *diag)
{
	struct id id = stored->id;
	int ret = store_find_binary(store, &id, stored, diag);

	return ret == -ENOENT ? 0 : ret;
}

static int require_code(const struct requester *requester, struct store_binary *stored,
			struct diag *diag)
{
	struct store *store = requester->daemon->store;
	int ret = refresh(store, stored, diag);

	if (ret < 0 || stored->files[STORE_CODE].bytes)
		return ret;
	ret = search_for_code(requester, &stored->id, diag);
	if (ret < 0)
		return ret;
	ret = refresh(store, stored, diag);
	if (ret < 0 || stored->files[STORE_CODE].bytes)
		return ret;
	return diag_fail(diag, -ENOPKG, "lbrd has %s of binary %s; upload it with 'lbrctl add ELF'",
			 stored->files[STORE_COMPANION].bytes ? "only the debug file, not the code,"
							      : "no ELF file",
			 stored->id.text);
}

/* An upload may replace the companion, and have the old one deleted, before that is opened. */
static int open_latest(struct daemon *daemon, struct store_binary *stored,
		       const struct binary **out, struct diag *diag)
{
	for (;;) {
		uint64_t tried = stored->files[STORE_COMPANION].hash;
		int ret = analysis_cache_acquire(daemon->cache, stored, out, diag);
		struct diag ignored;

		if (ret != -ENOENT || refresh(daemon->store, stored, &ignored) < 0 ||
		    !stored->files[STORE_CODE].bytes ||
		    stored->files[STORE_COMPANION].hash == tried)
			return ret;
	}
}

static int open_with_symbols(const struct requester *requester, struct store_binary *stored,
			     bool needs_lines, const struct binary **out, struct diag *diag)
{
	struct daemon *daemon = requester->daemon;
	const struct binary *binary = NULL;
	int ret = open_latest(daemon, stored, &binary, diag);
	struct diag cause;

	if (ret == 0 && !locate_is_partly_stripped(binary) &&
	    !(needs_lines && locate_lacks_lines(binary))) {
		*out = binary;
		return 0;
	}
	analysis_cache_release(daemon->cache, binary);
	if (ret < 0 && ret != -ENODATA)
		return ret;
	ret = find_companion(requester, stored, ret < 0, needs_lines, diag);
	if (ret < 0)
		return ret;
	ret = refresh(daemon->store, stored, diag);
	if (ret < 0)
		return ret;
	ret = open_latest(daemon, stored, out, diag);
	if (ret != -ENODATA)
		return ret;
	cause = *diag;
	return diag_fail(diag, -ENOPKG, "%s; upload such a file with 'lbrctl add'", cause.text);
}

static int find_supplement(const struct requester *requester, const struct id *id,
			   struct diag *diag)
{
	struct config config;
	char *path;
	int ret;

	daemon_config(requester->daemon, &config);
	ret = locate_supplement(config.symbols.folders, id, &path, diag);
	if (ret < 0)
		return ret == -ENOENT ? download_file(requester, id, STORE_COMPANION, diag) : ret;
	ret = store_copy_of(requester->daemon->store, path, id, basename(path), diag);
	free(path);
	return ret;
}

/* What dwz has moved out of a debug file is stored as the debug file of its own build-id. */
static int add_supplement(const struct requester *requester, const struct binary *binary,
			  bool may_search, struct diag *diag)
{
	struct store *store = requester->daemon->store;
	struct store_binary stored = { 0 };
	struct supplement_link link;
	char *path;
	int ret;

	if (!debug_info_lacks_supplement(binary, &link))
		return 0;
	stored.id = link.id;
	ret = refresh(store, &stored, diag);
	if (ret < 0)
		return ret;
	if (!stored.files[STORE_COMPANION].bytes) {
		ret = may_search ? find_supplement(requester, &link.id, diag) : 0;
		return ret < 0 || !may_search ? ret
					      : add_supplement(requester, binary, false, diag);
	}
	ret = store_file_path(store, &stored, STORE_COMPANION, &path, diag);
	if (ret < 0)
		return ret;
	ret = debug_info_give_supplement(binary, path, diag);
	free(path);
	return ret;
}

static int open_binary(const struct requester *requester, struct store_binary *stored,
		       bool needs_lines, const struct binary **out, struct diag *diag)
{
	const struct binary *binary;
	int ret = require_code(requester, stored, diag);

	if (ret < 0)
		return ret;
	ret = open_with_symbols(requester, stored, needs_lines, &binary, diag);
	if (ret < 0)
		return diag_wrap(diag, ret, "%s (%s)", stored->name, stored->id.text);
	ret = add_supplement(requester, binary, needs_lines, diag);
	if (ret < 0 && needs_lines) {
		analysis_cache_release(requester->daemon->cache, binary);
		return ret;
	}
	*out = binary;
	return 0;
}

int search_and_open(const struct requester *requester, struct store_binary *stored,
		    const struct binary **out, struct diag *diag)
{
	return open_binary(requester, stored, false, out, diag);
}

int search_and_open_with_lines(const struct requester *requester, struct store_binary *stored,
			       const struct binary **out, struct diag *diag)
{
	return open_binary(requester, stored, true, out, diag);
}
