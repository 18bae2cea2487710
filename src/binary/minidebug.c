#include "binary/minidebug.h"

#include <lzma.h>

#include "base/file.h"
#include "base/sort.h"

enum {
	PIECE_BYTES = 1 << 15,
	DECODER_MAX_BYTES = 1 << 28, /* xz -9 needs 65 MiB */
};

static int unpack(const struct section *packed, lzma_stream *stream, int fd, struct diag *diag)
{
	lzma_ret status = lzma_stream_decoder(stream, DECODER_MAX_BYTES, 0);
	uint8_t piece[PIECE_BYTES];

	stream->next_in = packed->bytes;
	stream->avail_in = packed->size;
	while (status == LZMA_OK) {
		stream->next_out = piece;
		stream->avail_out = sizeof(piece);
		status = lzma_code(stream, LZMA_FINISH);
		if (stream->total_out > MINIDEBUG_MAX_BYTES)
			return diag_fail(diag, -ENOEXEC, "it unpacks to over %d MiB",
					 MINIDEBUG_MAX_BYTES >> 20);
		if (file_write_all(fd, piece, sizeof(piece) - stream->avail_out) < 0)
			return diag_nomem(diag);
	}
	if (status == LZMA_MEM_ERROR)
		return diag_nomem(diag);
	return status == LZMA_STREAM_END ? 0 : diag_fail(diag, -ENOEXEC, "it is no whole xz file");
}

static int open_packed(const struct section *packed, struct image **out, struct diag *diag)
{
	int fd = memfd_create(packed->name, MFD_CLOEXEC), ret;
	lzma_stream stream = LZMA_STREAM_INIT;

	if (fd < 0)
		return diag_errno(diag, "cannot unpack it");
	ret = unpack(packed, &stream, fd, diag);
	if (ret < 0)
		goto out;
	ret = image_open_fd(fd, out, diag);
out:
	lzma_end(&stream);
	close(fd);
	return ret;
}

/* 0 or -ENOMEM. */
static int choose_dynamic_symbols(struct minidebug *minidebug)
{
	const struct section *own = minidebug->image->symbol_table;
	const struct section *dynamic = minidebug->dynamic_table;
	VEC(struct sort_pair) named = { 0 };
	int ret = vec_reserve(&named, symbol_table_count(own));

	if (ret < 0)
		return ret;
	for (uint32_t i = 0; i < symbol_table_count(own); i++) {
		Elf64_Sym entry = symbol_table_entry(own, i);

		if (symbol_is_defined(&entry))
			named.items[named.count++] = (struct sort_pair){ entry.st_value, i };
	}
	ret = sort_pairs(named.items, named.count);
	for (uint32_t i = 0; ret == 0 && i < symbol_table_count(dynamic); i++) {
		Elf64_Sym entry = symbol_table_entry(dynamic, i);

		if (symbol_is_defined(&entry) && entry.st_shndx != SHN_ABS &&
		    !sort_pairs_find(named.items, named.count, entry.st_value))
			ret = vec_push(&minidebug->dynamic_symbols, i);
	}
	vec_free(&named);
	return ret;
}

static int read_minidebug(const struct image *outer, struct minidebug *out, struct diag *diag)
{
	int ret = open_packed(outer->minidebug, &out->image, diag);

	if (ret < 0)
		return ret;
	if (!out->image->symbol_table)
		return diag_fail(diag, -ENOEXEC, "it has no symbols");
	ret = image_check_layout(outer, out->image, diag);
	if (ret < 0)
		return ret;
	out->outer = outer;
	vec_foreach (section, &outer->sections)
		if (section->type == SHT_DYNSYM && section->bytes)
			out->dynamic_table = section;
	return choose_dynamic_symbols(out) < 0 ? diag_nomem(diag) : 0;
}

int minidebug_open(const struct image *outer, struct minidebug *out, struct diag *diag)
{
	int ret = outer->minidebug && !outer->symbol_table ? read_minidebug(outer, out, diag) : 0;

	if (ret >= 0)
		return 0;
	minidebug_close(out);
	return diag_wrap(diag, ret == -ENOEXEC || ret == -ESTALE ? -ENODATA : ret,
			 "it is stripped, and its .gnu_debugdata is of no use");
}

void minidebug_close(struct minidebug *minidebug)
{
	image_close(minidebug->image);
	vec_free(&minidebug->dynamic_symbols);
	*minidebug = (struct minidebug){ 0 };
}

uint32_t minidebug_symbol_count(const struct minidebug *minidebug)
{
	if (!minidebug->image)
		return 0;
	return image_symbol_count(minidebug->image) + (uint32_t)minidebug->dynamic_symbols.count;
}
