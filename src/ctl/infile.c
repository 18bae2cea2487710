#include "ctl/infile.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "base/file.h"
#include "base/thread.h"
#include "ctl/command.h"
#include "perf/recording.h"

enum {
	PIECE_BYTES = 128 << 10,
	MAGIC_BYTES = 4,
	GZIP_WINDOW_BITS = 16 + MAX_WBITS,
};

struct decompressor {
	/* Consumes some of `input`, fills some of `piece`, and updates `is_between_frames`. Returns
	 * the bytes that it filled, or a negative errno. */
	int (*step)(struct decompressor *decompressor);
	z_stream gzip;
	ZSTD_DCtx *zstd;
	struct byte_stream input;
	bool is_between_frames;
	int pipe[2];
	struct thread thread;
	int result;
	struct diag diag;
	uint8_t piece[PIECE_BYTES];
};

static int step_gzip(struct decompressor *decompressor)
{
	z_stream *gzip = &decompressor->gzip;
	int status;

	if (decompressor->is_between_frames)
		inflateReset(gzip);
	gzip->next_in = decompressor->input.data;
	gzip->avail_in = (uInt)MIN(decompressor->input.length, PIECE_BYTES);
	gzip->next_out = decompressor->piece;
	gzip->avail_out = PIECE_BYTES;
	status = inflate(gzip, Z_NO_FLUSH);
	if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
		return diag_fail(&decompressor->diag, -EINVAL, "cannot decompress gzip: %s",
				 gzip->msg ? gzip->msg : zError(status));
	byte_stream_consume(&decompressor->input,
			    (size_t)(gzip->next_in - decompressor->input.data));
	decompressor->is_between_frames = status == Z_STREAM_END;
	return (int)(PIECE_BYTES - gzip->avail_out);
}

static int step_zstd(struct decompressor *decompressor)
{
	ZSTD_inBuffer in = { decompressor->input.data, decompressor->input.length, 0 };
	ZSTD_outBuffer out = { decompressor->piece, PIECE_BYTES, 0 };
	size_t status = ZSTD_decompressStream(decompressor->zstd, &out, &in);

	if (ZSTD_isError(status))
		return diag_fail(&decompressor->diag, -EINVAL, "cannot decompress zstd: %s",
				 ZSTD_getErrorName(status));
	byte_stream_consume(&decompressor->input, in.pos);
	decompressor->is_between_frames = status == 0;
	return (int)out.pos;
}

/* -ENODATA if the input ends inside a frame. */
static int decompress(struct decompressor *decompressor)
{
	struct byte_stream *input = &decompressor->input;

	for (;;) {
		int ret = byte_stream_fill(input, 1, &decompressor->diag);
		bool has_ended = !input->length;

		if (ret < 0 || (has_ended && decompressor->is_between_frames))
			return ret;
		ret = decompressor->step(decompressor);
		if (ret < 0)
			return ret;
		if (!ret && has_ended && !decompressor->is_between_frames)
			return diag_fail(&decompressor->diag, -ENODATA,
					 "the compressed data is cut off");
		/* A reader that has left has a result of its own. */
		if (file_write_all(decompressor->pipe[1], decompressor->piece, (size_t)ret) < 0)
			return 0;
		byte_stream_release(input, input->offset);
	}
}

static void *run_decompressor(void *context)
{
	struct decompressor *decompressor = context;

	decompressor->result = decompress(decompressor);
	close(decompressor->pipe[1]);
	return NULL;
}

static bool has_magic(const struct byte_stream *stream, const char *magic)
{
	return stream->length >= strlen(magic) && memcmp(stream->data, magic, strlen(magic)) == 0;
}

/* pzstd starts its files with a skippable frame. */
static bool is_zstd(const struct byte_stream *stream)
{
	uint32_t magic = stream->length >= MAGIC_BYTES ? load_u32(stream->data) : 0;

	return magic == ZSTD_MAGICNUMBER ||
	       (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

static int start_library(struct decompressor *decompressor)
{
	if (is_zstd(&decompressor->input)) {
		decompressor->step = step_zstd;
		decompressor->zstd = ZSTD_createDCtx();
		return decompressor->zstd ? 0 : -ENOMEM;
	}
	decompressor->step = step_gzip;
	return inflateInit2(&decompressor->gzip, GZIP_WINDOW_BITS) == Z_OK ? 0 : -ENOMEM;
}

/* Hands the file's stream to a new thread, and puts that thread's output in its place. */
static int start_decompressor(struct infile *file, struct diag *diag)
{
	struct decompressor *decompressor = calloc(1, sizeof(*decompressor));
	int ret;

	if (!decompressor)
		return diag_nomem(diag);
	file->decompressor = decompressor;
	decompressor->input = file->stream;
	decompressor->pipe[0] = decompressor->pipe[1] = -1;
	file->stream = (struct byte_stream){ .fd = -1 };
	if (start_library(decompressor) < 0)
		return diag_nomem(diag);
	if (pipe2(decompressor->pipe, O_CLOEXEC) < 0)
		return diag_errno(diag, "cannot make a pipe");
	ret = byte_stream_open(&file->stream, decompressor->pipe[0], diag);
	if (ret < 0)
		return ret;
	file->stream.modified = decompressor->input.modified;
	return thread_start(&decompressor->thread, "decompress", run_decompressor, decompressor,
			    diag);
}

static int stop_decompressor(struct decompressor *decompressor, bool may_be_cut, int result,
			     struct diag *diag)
{
	if (decompressor->pipe[0] >= 0)
		close(decompressor->pipe[0]);
	if (!decompressor->thread.is_running && decompressor->pipe[1] >= 0)
		close(decompressor->pipe[1]);
	thread_join(&decompressor->thread);
	if (decompressor->result < 0 && !(may_be_cut && decompressor->result == -ENODATA)) {
		result = decompressor->result;
		*diag = decompressor->diag;
	}
	inflateEnd(&decompressor->gzip);
	ZSTD_freeDCtx(decompressor->zstd);
	byte_stream_close(&decompressor->input);
	free(decompressor);
	return result;
}

static int refuse_other_formats(const struct byte_stream *stream, struct diag *diag)
{
	static const struct {
		const char *magic, *advice;
	} formats[] = {
		{ "\177ELF", "is an ELF file, not a recording" },
		{ "\3757zXZ", "is compressed; pipe it through xzcat" },
		{ "BZh9", "is compressed; pipe it through bzcat" },
		{ "---\n", "is a YAML profile, which lbrd does not read; write fdata instead" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (has_magic(stream, formats[i].magic))
			return diag_fail(diag, -EINVAL, "this %s", formats[i].advice);
	return 0;
}

int infile_open(struct infile *file, const char *path, struct diag *diag)
{
	bool is_stdin = strcmp(path, "-") == 0;
	int ret;

	*file = (struct infile){ .fd = is_stdin ? -1 : open(path, O_RDONLY | O_CLOEXEC) };
	if (!is_stdin && file->fd < 0)
		return diag_errno(diag, "cannot open %s", path);
	file->name = infile_name(path);
	ret = byte_stream_open(&file->stream, is_stdin ? STDIN_FILENO : file->fd, diag);
	if (ret < 0)
		return ret;
	ret = byte_stream_fill(&file->stream, MAGIC_BYTES, diag);
	if (ret < 0)
		return ret;
	if (is_zstd(&file->stream) || has_magic(&file->stream, "\x1f\x8b"))
		ret = start_decompressor(file, diag);
	if (ret < 0)
		return ret;
	ret = recording_fill_probe(&file->stream, diag);
	return ret < 0 ? ret : refuse_other_formats(&file->stream, diag);
}

struct fdata_source infile_unread(const struct infile *file)
{
	const struct byte_stream *stream = &file->stream;

	/* Mapping a file reads nothing from its descriptor. */
	return (struct fdata_source){ stream->fd, stream->data,
				      stream->is_mapped ? 0 : stream->length };
}

int infile_close(struct infile *file, int result, struct diag *diag)
{
	byte_stream_close(&file->stream);
	if (file->decompressor)
		result = stop_decompressor(file->decompressor, file->may_be_cut, result, diag);
	if (file->fd >= 0)
		close(file->fd);
	if (result < 0 && result != -EUSAGE && file->name)
		return diag_wrap(diag, result, "%s", file->name);
	return result;
}
