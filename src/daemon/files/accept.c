#include "daemon/files/accept.h"

#include <xxhash.h>

#include "binary/locate.h"

/* A companion gives way to one of higher rank. A rank is the file's parts, with the bit for one
 * that was seen to fit the code in the place of PART_LINES. Only such a file, or the code, has the
 * bit for lines. So a companion that came first and turns out not to fit gives way to any that
 * does. */
#define RANK_CHECKED (1U << 4)
#define RANK_LINES (1U << 5)
#define RANK_OTHER_PARTS (RANK_CHECKED - 1)

/* An upload, opened. */
struct offer {
	struct store *store;
	struct store_upload *upload;
	struct image *image;
	const char *name;
};

static unsigned parts_of_rank(uint32_t rank)
{
	return (rank & RANK_OTHER_PARTS) | (rank & RANK_LINES ? PART_LINES : 0);
}

static unsigned checked_parts(const struct store_binary *binary)
{
	uint32_t companion = binary->files[STORE_COMPANION].rank;

	return parts_of_rank(binary->files[STORE_CODE].rank |
			     (companion & RANK_CHECKED ? companion : 0));
}

unsigned accepted_parts(const struct store_binary *binary)
{
	return parts_of_rank(binary->files[STORE_CODE].rank |
			     (binary->files[STORE_COMPANION].rank & ~(unsigned)PART_CODE));
}

int accepted_has_parts(struct store *store, const struct id *id, unsigned parts, struct diag *diag)
{
	struct store_binary binary;
	int ret = store_find_binary(store, id, &binary, diag);

	if (ret < 0)
		return ret == -ENOENT ? 0 : ret;
	return binary.files[STORE_CODE].bytes && !(parts & ~checked_parts(&binary));
}

int accepted_has_any(struct store *store, const struct id *id, struct diag *diag)
{
	struct store_binary binary;
	int ret = store_find_binary(store, id, &binary, diag);

	if (ret < 0)
		return ret == -ENOENT ? 0 : ret;
	return binary.files[STORE_CODE].bytes || binary.files[STORE_COMPANION].bytes;
}

static int add_file(const struct offer *offer, const struct id *id, enum store_role role,
		    uint32_t rank, struct diag *diag)
{
	unsigned parts = parts_of(offer->image);
	struct store_file_info info = { .id = *id,
					.role = role,
					.rank = rank | (parts & RANK_OTHER_PARTS),
					.name = offer->name,
					.soname = offer->image->soname };

	if ((parts & PART_LINES) && (role == STORE_CODE || rank == RANK_CHECKED))
		info.rank |= RANK_LINES;
	return store_add_file(offer->store, offer->upload, &info, diag);
}

/* -EINVAL if the file does not describe the stored code of @binary. */
static int add_companion(const struct offer *offer, const struct store_binary *binary,
			 struct diag *diag)
{
	char *code_path;
	int ret = store_file_path(offer->store, binary, STORE_CODE, &code_path, diag);

	if (ret < 0)
		return ret;
	ret = locate_check_companion(code_path, offer->upload->path, diag);
	free(code_path);
	if (ret == -ESTALE)
		return diag_wrap(diag, -EINVAL, "it does not belong to the stored binary %s",
				 binary->id.text);
	if (ret < 0 || !(parts_of(offer->image) & ~checked_parts(binary)))
		return ret;
	return add_file(offer, &binary->id, STORE_COMPANION, RANK_CHECKED, diag);
}

static int add_code(const struct offer *offer, const struct id *id, struct diag *diag)
{
	struct store_binary binary;
	int ret = store_find_binary(offer->store, id, &binary, diag);

	if (ret == -ENOENT || (ret == 0 && !binary.files[STORE_CODE].bytes)) {
		ret = add_file(offer, id, STORE_CODE, 0, diag);
		if (ret != 0)
			return ret;
		/* Another upload won the race. */
		ret = store_find_binary(offer->store, id, &binary, diag);
	}
	return ret < 0 ? ret : add_companion(offer, &binary, diag);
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
	return add_file(offer, &waiting, STORE_COMPANION, 0, diag);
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
	ret = add_offer(&offer, id, diag);
	image_close(offer.image);
	return MIN(ret, 0);
}
