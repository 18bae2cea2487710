#include "daemon/files/rank.h"

#include "binary/locate.h"

/* Format 1 stored the lowest five bits only. */
enum {
	RANK_FIRST_PARTS = PART_CODE | PART_RELOCATIONS | PART_BAT | PART_SYMBOLS,
	RANK_CHECKED = 1 << 4,
	RANK_LINES = 1 << 5,
	RANK_SYMBOLS_SHIFT = 6,
	RANK_MAX_SYMBOLS = (1 << 23) - 1,
	RANK_BAT = 1 << 29,
	RANK_FITS = 1 << 30,
};

static uint32_t make_rank(unsigned parts, uint32_t symbol_count)
{
	return (parts & RANK_FIRST_PARTS) | (parts & PART_LINES ? RANK_LINES : 0) |
	       MIN(symbol_count, RANK_MAX_SYMBOLS) << RANK_SYMBOLS_SHIFT |
	       (parts & PART_BAT ? RANK_BAT : 0);
}

static unsigned parts_in(uint32_t rank)
{
	return (rank & RANK_FIRST_PARTS) | (rank & RANK_LINES ? PART_LINES : 0);
}

static uint32_t symbols_in(uint32_t rank)
{
	return rank >> RANK_SYMBOLS_SHIFT & RANK_MAX_SYMBOLS;
}

uint32_t rank_alone(const struct contents *file, enum store_role role)
{
	return make_rank(role == STORE_CODE ? file->parts : file->parts & ~(unsigned)PART_LINES,
			 file->symbol_count);
}

struct contents rank_contents(const struct store_binary *binary)
{
	uint32_t code = binary->files[STORE_CODE].rank,
		 companion = binary->files[STORE_COMPANION].rank;

	if (!(companion & RANK_CHECKED))
		companion = 0;
	return (struct contents){ parts_in(code | companion),
				  MAX(symbols_in(code), symbols_in(companion)),
				  binary->files[STORE_CODE].code_hash };
}

unsigned rank_all_parts(const struct store_binary *binary)
{
	return parts_in(binary->files[STORE_CODE].rank |
			(binary->files[STORE_COMPANION].rank & ~(unsigned)PART_CODE));
}

static uint32_t checked_rank(const struct store_binary *binary, const struct contents *file)
{
	uint32_t symbol_count = MAX(file->symbol_count, symbols_in(binary->files[STORE_CODE].rank));

	return make_rank(file->parts, symbol_count) | RANK_CHECKED | RANK_FITS;
}

uint32_t rank_as_companion(const struct store_binary *binary, const struct contents *file)
{
	struct contents stored = rank_contents(binary);
	uint32_t rank = checked_rank(binary, file);

	if (!contents_add_to(file, &stored))
		return 0;
	return rank > binary->files[STORE_COMPANION].rank ? rank : 0;
}

static int read_contents(const char *path, struct contents *out, struct diag *diag)
{
	struct image *image;
	int ret = image_open(path, &image, diag);

	if (ret < 0)
		return ret;
	*out = contents_of(image);
	image_close(image);
	return 0;
}

/* A stored file that is lost or damaged stays as it is ranked. An export says what is wrong. */
static bool is_unusable(int error)
{
	return error == -ENOENT || error == -EBADMSG || error == -ENOEXEC;
}

/* One that does not fit keeps its low rank. */
static int review_companion(struct store *store, struct store_binary *binary, const char *code_path,
			    struct diag *diag)
{
	struct contents contents;
	char *path;
	int ret = store_file_path(store, binary, STORE_COMPANION, &path, diag);

	if (ret < 0)
		return is_unusable(ret) ? 0 : ret;
	ret = locate_check_companion(code_path, path, diag);
	if (ret < 0)
		goto out;
	ret = read_contents(path, &contents, diag);
	if (ret < 0)
		goto out;
	binary->files[STORE_COMPANION].rank = checked_rank(binary, &contents);
	ret = store_describe_file(store, binary, STORE_COMPANION, diag);
out:
	free(path);
	return ret == -ESTALE || is_unusable(ret) ? 0 : ret;
}

int rank_review(struct store *store, struct store_binary *binary, bool checks_companion,
		struct diag *diag)
{
	struct store_file *code = &binary->files[STORE_CODE];
	const struct store_file *companion = &binary->files[STORE_COMPANION];
	bool is_unchecked = companion->bytes && !(companion->rank & RANK_FITS);
	struct contents contents;
	char *path;
	int ret;

	if (!code->bytes || (code->code_hash && !(checks_companion && is_unchecked)))
		return 0;
	ret = store_file_path(store, binary, STORE_CODE, &path, diag);
	if (ret < 0)
		return is_unusable(ret) ? 0 : ret;
	ret = read_contents(path, &contents, diag);
	if (ret < 0)
		goto out;
	code->rank = rank_alone(&contents, STORE_CODE);
	code->code_hash = contents.code_hash;
	/* The hash says that both are done, so it is stored last. */
	ret = is_unchecked ? review_companion(store, binary, path, diag) : 0;
	if (ret < 0)
		goto out;
	ret = store_describe_file(store, binary, STORE_CODE, diag);
out:
	free(path);
	return is_unusable(ret) ? 0 : ret;
}
