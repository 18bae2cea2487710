#include "binary/locate.h"

#include <fts.h>

#include "binary/debug_info.h"
#include "binary/parts.h"
#include "binary/probes.h"

/* Each step gives 0 to go on, 1 when it is done, or an error. */
struct search {
	struct id build_id;
	const char *link_name; /* from .gnu_debuglink; or NULL */
	int (*consider)(struct search *search, const char *path, const struct image *image);
	struct diag *diag;
	/* In a search for code. */
	const struct id *id;
	int (*found)(void *context, const char *path, const struct id *id, struct diag *diag);
	void *context;
	/* In a search for a companion. */
	const char *code_path;
	struct image *code;
	unsigned missing;      /* a mask of enum part */
	uint32_t symbol_count; /* to be beaten */
	char *companion_path;  /* the best so far */
};

static int try_file(struct search *search, const char *path)
{
	struct image *image;
	int ret = image_open(path, &image, search->diag);

	if (ret < 0)
		return ret == -ENOMEM || ret == -EMFILE ? ret : 0;
	ret = search->consider(search, path, image);
	image_close(image);
	return ret;
}

static int try_name(struct search *search, const char *folder, const char *middle, const char *name,
		    const char *suffix)
{
	char path[PATH_MAX];
	struct stat file;

	if (snprintf(path, sizeof(path), "%s/%s%s%s", folder, middle, name, suffix) >= PATH_MAX ||
	    stat(path, &file) < 0 || !S_ISREG(file.st_mode))
		return 0;
	return try_file(search, path);
}

static int try_usual_names(struct search *search, const char *folder)
{
	const char *id = search->build_id.text;
	char tree[32];
	int ret;

	snprintf(tree, sizeof(tree), ".build-id/%.2s/", id);
	ret = try_name(search, folder, tree, id + 2, "");
	if (ret)
		return ret;
	ret = try_name(search, folder, tree, id + 2, ".debug");
	if (ret || !search->link_name)
		return ret;
	return try_name(search, folder, "", search->link_name, "");
}

static int try_all_files(struct search *search, const char *folder)
{
	FTS *tree = fts_open((char *[]){ (char *)folder, NULL }, FTS_LOGICAL, NULL);
	int ret = 0;

	if (!tree)
		return errno == ENOMEM ? diag_nomem(search->diag) : 0;
	for (size_t seen = 0; !ret && seen < LOCATE_MAX_FILES; seen++) {
		FTSENT *entry = fts_read(tree);

		if (!entry)
			break;
		if (entry->fts_info == FTS_F)
			ret = try_file(search, entry->fts_path);
		else if (entry->fts_level >= LOCATE_MAX_DEPTH ||
			 (entry->fts_level && strcmp(entry->fts_name, ".build-id") == 0))
			fts_set(tree, entry, FTS_SKIP);
	}
	fts_close(tree);
	return ret;
}

static int each_folder(struct search *search, const char *folders,
		       int (*step)(struct search *search, const char *folder))
{
	for (folders += strspn(folders, ":"); *folders; folders += strspn(folders, ":")) {
		char *folder = strndup(folders, strcspn(folders, ":"));
		int ret;

		if (!folder)
			return diag_nomem(search->diag);
		ret = step(search, folder);
		folders += strlen(folder);
		free(folder);
		if (ret)
			return ret;
	}
	return 0;
}

static int run_search(struct search *search, const char *folders)
{
	int ret = each_folder(search, folders, try_usual_names);

	return ret ? ret : each_folder(search, folders, try_all_files);
}

static int consider_code(struct search *search, const char *path, const struct image *image)
{
	struct id id, bare;

	if (!image->has_code ||
	    (*image->build_id.text && !id_equal(&image->build_id, &search->build_id)))
		return 0;
	id = image_id(image);
	bare = id_bare(&id);
	if (!id_equal(&id, search->id) && !id_equal(&bare, search->id))
		return 0;
	return search->found(search->context, path, &id, search->diag);
}

int locate_code(const char *folders, const struct id *id,
		int (*found)(void *context, const char *path, const struct id *id,
			     struct diag *diag),
		void *context, struct diag *diag)
{
	struct search search = { .build_id = id_bare(id),
				 .consider = consider_code,
				 .diag = diag,
				 .id = id,
				 .found = found,
				 .context = context };

	return run_search(&search, folders);
}

/* Variants can have the same layout of sections, so their BAT must be read to tell them apart. */
static int check_pair(const char *code_path, const struct image *code, const char *companion_path,
		      const struct image *companion, struct diag *diag)
{
	struct binary *binary = NULL;
	int ret;

	if (image_check_companion(code, companion, diag) < 0)
		return -ESTALE;
	if (!code->is_bolted)
		return 0;
	ret = binary_open(code_path, companion_path, &binary, diag);
	binary_close(binary);
	if (ret == -ENODATA)
		return 0;
	return ret == -ENOEXEC ? -ESTALE : ret;
}

int locate_check_companion(const char *code_path, const char *companion_path, struct diag *diag)
{
	struct image *code = NULL, *companion = NULL;
	int ret = image_open(code_path, &code, diag);

	if (ret < 0)
		return ret;
	ret = image_open(companion_path, &companion, diag);
	if (ret < 0)
		goto out;
	ret = check_pair(code_path, code, companion_path, companion, diag);
out:
	image_close(companion);
	image_close(code);
	return ret;
}

bool locate_is_partly_stripped(const struct binary *binary)
{
	return !image_has_local_symbols(binary->image) &&
	       !(binary->companion && image_has_local_symbols(binary->companion));
}

bool locate_lacks_lines(const struct binary *binary)
{
	return !binary->image->is_bolted && !debug_info_exists(binary) && !probes_exist(binary);
}

static int consider_companion(struct search *search, const char *path, const struct image *image)
{
	bool is_linked = search->link_name && strcmp(basename(path), search->link_name) == 0;
	uint32_t symbol_count;
	int ret;

	if (!id_equal(&image->build_id, &search->build_id) ||
	    (!*image->build_id.text && !image->has_code && !is_linked) ||
	    (search->missing & ~parts_of(image)))
		return 0;
	symbol_count = contents_symbol_count(image);
	if (symbol_count <= search->symbol_count && (search->companion_path || !search->missing))
		return 0;
	ret = check_pair(search->code_path, search->code, path, image, search->diag);
	if (ret < 0)
		return ret == -ESTALE ? 0 : ret;
	free(search->companion_path);
	search->companion_path = strdup(path);
	search->symbol_count = symbol_count;
	return search->companion_path ? image_has_local_symbols(image) : diag_nomem(search->diag);
}

/* A name that could lead out of a folder is no name: anyone who may push can choose it. */
static const char *debug_link(const struct image *image)
{
	const struct section *link = image_section_named(image, ".gnu_debuglink");

	if (!link || !link->bytes || !memchr(link->bytes, '\0', link->size) ||
	    strchr((const char *)link->bytes, '/'))
		return NULL;
	return (const char *)link->bytes;
}

int locate_companion(const char *folders, const char *code_path, bool needs_lines, char **out,
		     struct diag *diag)
{
	struct search search = { .consider = consider_companion,
				 .diag = diag,
				 .code_path = code_path };
	int ret = image_open(code_path, &search.code, diag);

	if (ret < 0)
		return ret;
	search.build_id = search.code->build_id;
	search.link_name = debug_link(search.code);
	search.missing = (PART_SYMBOLS | (needs_lines ? PART_LINES : 0) |
			  (search.code->is_bolted ? PART_BAT : 0)) &
			 ~parts_of(search.code);
	search.symbol_count = contents_symbol_count(search.code);
	ret = run_search(&search, folders);
	image_close(search.code);
	if (ret < 0) {
		free(search.companion_path);
		return ret;
	}
	if (!search.companion_path)
		return diag_fail(diag, -ENOENT, "no debug file for it was found");
	*out = search.companion_path;
	return 0;
}

static int consider_supplement(struct search *search, const char *path, const struct image *image)
{
	if (!id_equal(&image->build_id, &search->build_id))
		return 0;
	search->companion_path = strdup(path);
	return search->companion_path ? 1 : diag_nomem(search->diag);
}

int locate_supplement(const char *folders, const struct id *id, char **out, struct diag *diag)
{
	struct search search = { .build_id = *id, .consider = consider_supplement, .diag = diag };
	int ret = run_search(&search, folders);

	if (ret <= 0)
		return ret < 0 ? ret
			       : diag_fail(diag, -ENOENT, "no file has the build-id %s", id->text);
	*out = search.companion_path;
	return 0;
}
