#include "daemon/files/accept.h"

#include <xxhash.h>

#include "binary/locate.h"
#include "daemon/files/rank.h"

/* An upload, opened. */
struct offer {
	struct store *store;
	struct store_upload *upload;
	struct image *image;
	struct contents contents;
	const char *name;
};

int accepted_compare(struct store *store, struct store_binary *binary, const struct contents *file,
		     struct diag *diag)
{
	struct contents stored;
	int ret;

	if (!binary->files[STORE_CODE].bytes)
		return ACCEPTED_NOT_YET;
	ret = rank_review(store, binary, false, diag);
	if (ret < 0)
		return ret;
	stored = rank_contents(binary);
	if (contents_conflict(file, &stored))
		return ACCEPTED_OTHER_CODE;
	/* Only a file whose symbols are counted can be ranked. */
	if (file->symbol_count ? rank_as_companion(binary, file) : contents_add_to(file, &stored))
		return ACCEPTED_NOT_YET;
	return ACCEPTED_ALREADY;
}

static int add_file(const struct offer *offer, const struct id *id, enum store_role role,
		    uint32_t rank, struct diag *diag)
{
	struct store_file_info info = { .id = *id,
					.role = role,
					.rank = rank,
					.name = offer->name,
					.soname = offer->image->soname,
					.code_hash = offer->contents.code_hash };

	return store_add_file(offer->store, offer->upload, &info, diag);
}

/* -EINVAL if the file does not describe the stored code of @binary. */
static int add_companion(const struct offer *offer, struct store_binary *binary, struct diag *diag)
{
	struct contents stored;
	char *code_path;
	uint32_t rank;
	int ret = rank_review(offer->store, binary, true, diag);

	if (ret < 0)
		return ret;
	stored = rank_contents(binary);
	if (contents_conflict(&offer->contents, &stored))
		return contents_refuse(&binary->id, -EINVAL, diag);
	ret = store_file_path(offer->store, binary, STORE_CODE, &code_path, diag);
	if (ret < 0)
		return ret;
	ret = locate_check_companion(code_path, offer->upload->path, diag);
	free(code_path);
	if (ret == -ESTALE)
		return diag_wrap(diag, -EINVAL, "it does not belong to the stored binary %s",
				 binary->id.text);
	if (ret < 0)
		return ret;
	rank = rank_as_companion(binary, &offer->contents);
	return rank ? add_file(offer, &binary->id, STORE_COMPANION, rank, diag) : 0;
}

static int add_code(const struct offer *offer, const struct id *id, struct diag *diag)
{
	struct store_binary binary;
	int ret = store_find_binary(offer->store, id, &binary, diag), added;

	if (ret < 0 && ret != -ENOENT)
		return ret;
	if (ret == 0 && binary.files[STORE_CODE].bytes)
		return add_companion(offer, &binary, diag);
	added = add_file(offer, id, STORE_CODE, rank_alone(&offer->contents, STORE_CODE), diag);
	if (added < 0 || (added && (ret < 0 || !binary.files[STORE_COMPANION].bytes)))
		return added;
	/* A debug file has waited for this code, or another upload won the race. */
	ret = store_find_binary(offer->store, id, &binary, diag);
	if (ret < 0)
		return ret;
	return added ? rank_review(offer->store, &binary, true, diag)
		     : add_companion(offer, &binary, diag);
}

/* Keeps a debug file until its code comes. That of a BOLTed file cannot tell which variant it is
 * for, so it waits under an id of its own, where search.c looks for it. */
static int hold_debug_file(const struct offer *offer, const struct id *id, struct diag *diag)
{
	const struct section *bat = image_section_named(offer->image, ".note.bolt_bat");
	struct id waiting = *id;

	if (!*offer->image->build_id.text)
		return diag_fail(diag, -EINVAL,
				 "a debug file without a build-id can only follow its binary");
	if (offer->image->is_bolted)
		waiting = id_of_variant(id,
					bat && bat->bytes ? XXH3_64bits(bat->bytes, bat->size) : 0);
	return add_file(offer, &waiting, STORE_COMPANION,
			rank_alone(&offer->contents, STORE_COMPANION), diag);
}

static int add_debug_file(const struct offer *offer, const struct id *id, struct diag *diag)
{
	struct store_binary_list family = { 0 };
	bool has_code = false;
	int ret = store_list_binaries(offer->store, STORE_MATCH_BUILD_ID, id->text, &family, diag);

	if (ret < 0)
		return ret;
	vec_foreach (binary, &family) {
		if (!binary->files[STORE_CODE].bytes)
			continue;
		has_code = true;
		ret = add_companion(offer, binary, diag);
		if (ret != -EINVAL)
			break;
	}
	vec_free(&family);
	return has_code ? ret : hold_debug_file(offer, id, diag);
}

static int add_offer(const struct offer *offer, const struct id *claimed, struct diag *diag)
{
	struct id own = image_id(offer->image), bare = id_bare(claimed);

	if (offer->image->has_code && id_equal(&own, claimed))
		return add_code(offer, claimed, diag);
	if (!offer->image->has_code && (!*own.text || id_equal(&own, &bare)))
		return add_debug_file(offer, claimed, diag);
	return diag_fail(diag, -EINVAL, "the file's id is %s, not %s", own.text, claimed->text);
}

int accept_file(struct store *store, struct store_upload *upload, const struct id *id,
		const char *name, struct diag *diag)
{
	struct offer offer = { .store = store, .upload = upload, .name = name };
	int ret = image_open(upload->path, &offer.image, diag);

	if (ret < 0)
		return ret;
	offer.contents = contents_of(offer.image);
	ret = add_offer(&offer, id, diag);
	image_close(offer.image);
	return MIN(ret, 0);
}
