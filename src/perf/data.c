#include "perf/data.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <zstd.h>

#include "base/cursor.h"
#include "perf/header.h"

enum {
	HEADER_BYTES = sizeof(struct perf_event_header),
	UNPACKED_BYTES = 1 << 18, /* several times the largest record */
	PREFETCH_RECORDS = 16,
	MMAP_IDENTITY_BYTES = 24,
	MMAP_BUILD_ID_MAX_BYTES = 20,
};

struct reader {
	struct replay *replay;
	struct header header;
	struct order order;
	ZSTD_DCtx *zstd;
	ZSTD_outBuffer unpacked; /* between compressed records, the start of a record */
	bool has_auxtrace;
};

bool data_probe(const uint8_t *data, size_t length)
{
	return length >= 8 &&
	       (memcmp(data, "PERFILE2", 8) == 0 || memcmp(data, "2ELIFREP", 8) == 0 ||
		memcmp(data, "PERFFILE", 8) == 0);
}

static struct perf_event_header record_header(const uint8_t *record)
{
	struct perf_event_header header;

	memcpy(&header, record, sizeof(header));
	return header;
}

static bool is_sound(struct perf_event_header header)
{
	return header.size >= HEADER_BYTES && header.type && header.type < RECORD_TYPE_LIMIT;
}

static int damaged(uint64_t offset, const char *what, struct diag *diag)
{
	return diag_fail(diag, -EBADMSG, "offset %" PRIu64 ": the recording is damaged: %s", offset,
			 what);
}

static struct file_identity read_identity(const uint8_t *bytes, uint16_t misc)
{
	struct file_identity identity = { 0 };

	if (!(misc & PERF_RECORD_MISC_MMAP_BUILD_ID))
		return (struct file_identity){ .device = makedev(load_u32(bytes),
								 load_u32(bytes + 4)),
					       .inode = load_u64(bytes + 8),
					       .generation = load_u64(bytes + 16) };
	if (bytes[0])
		identity.build_id =
			id_from_build_id(bytes + 4, MIN(bytes[0], MMAP_BUILD_ID_MAX_BYTES));
	return identity;
}

static int apply_mmap(struct replay *replay, struct perf_event_header header, struct cursor *body,
		      struct diag *diag)
{
	unsigned mode = header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
	bool is_code = !(header.misc & PERF_RECORD_MISC_MMAP_DATA);
	struct mmap_event event = { 0 };

	event.pid = (uint32_t)cursor_uint(body, 4);
	event.tid = (uint32_t)cursor_uint(body, 4);
	event.start = cursor_uint(body, 8);
	event.size = cursor_uint(body, 8);
	event.offset = cursor_uint(body, 8);
	if (header.type == PERF_RECORD_MMAP2) {
		const uint8_t *identity = cursor_take(body, MMAP_IDENTITY_BYTES);
		uint32_t protection = (uint32_t)cursor_uint(body, 8);

		if (identity)
			event.identity = read_identity(identity, header.misc);
		/* Tools that convert from other formats leave the protection at 0. */
		is_code &= !protection || protection & PROT_EXEC;
	}
	event.path = cursor_string(body);
	if (body->failed || !is_code || (mode && mode != PERF_RECORD_MISC_USER))
		return 0;
	return replay_mmap(replay, &event, diag);
}

static int apply_task(struct replay *replay, struct perf_event_header header, struct cursor *body,
		      struct diag *diag)
{
	uint32_t pid = (uint32_t)cursor_uint(body, 4), parent = (uint32_t)cursor_uint(body, 4);
	uint32_t tid = (uint32_t)cursor_uint(body, 8);
	bool is_real = cursor_uint(body, 8) && !(header.misc & PERF_RECORD_MISC_FORK_EXEC);

	if (header.type == PERF_RECORD_FORK)
		return replay_fork(replay, pid, tid, parent, is_real, diag);
	tasks_exit(&replay->tasks, tid);
	return 0;
}

static int apply_comm(struct replay *replay, struct perf_event_header header, struct cursor *body,
		      struct diag *diag)
{
	uint32_t pid = (uint32_t)cursor_uint(body, 4), tid = (uint32_t)cursor_uint(body, 4);

	return replay_comm(replay, pid, tid, header.misc & PERF_RECORD_MISC_COMM_EXEC, diag);
}

/* Takes the records that take_record() queues besides samples. */
static int apply_record(struct replay *replay, const uint8_t *record, uint64_t offset,
			struct diag *diag)
{
	struct perf_event_header header = record_header(record);
	struct cursor body = cursor_over(record + HEADER_BYTES, header.size - HEADER_BYTES);
	int ret;

	if (header.type == PERF_RECORD_COMM)
		ret = apply_comm(replay, header, &body, diag);
	else if (header.type == PERF_RECORD_FORK || header.type == PERF_RECORD_EXIT)
		ret = apply_task(replay, header, &body, diag);
	else
		ret = apply_mmap(replay, header, &body, diag);
	if (body.failed)
		return damaged(offset, "a record is too short for its type", diag);
	return ret < 0 ? diag_wrap(diag, ret, "offset %" PRIu64, offset) : 0;
}

/* @bytes_last says that the record stays in memory to the end. */
static int take_record(struct reader *reader, const uint8_t *record, bool bytes_last,
		       struct diag *diag)
{
	struct perf_event_header header = record_header(record);
	struct recording_report *report = reader->replay->report;
	const struct layouts *layouts = &reader->header.layouts;
	uint64_t offset = reader->replay->source->offset;
	struct queued queued;
	int ret;

	switch (header.type) {
	case PERF_RECORD_SAMPLE:
		ret = layouts_read_sample(layouts, record, header.size, &queued);
		if (ret == -ENOENT) {
			report->sample_count++;
			report->elsewhere.samples[FATE_UNKNOWN_EVENT]++;
			return 0;
		}
		if (ret < 0)
			return damaged(offset, "a sample is too short for its event", diag);
		queued.sample.position = offset;
		return order_push(&reader->order, &queued, bytes_last, diag);
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
	case PERF_RECORD_COMM:
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		queued = (struct queued){ .time = layouts_read_time(layouts, record, header.size),
					  .sample = { .stack = record,
						      .stack_bytes = header.size,
						      .position = offset } };
		return order_push(&reader->order, &queued, bytes_last, diag);
	case PERF_RECORD_LOST:
		if (header.size >= HEADER_BYTES + 16)
			report->overrun_count += load_u64(record + HEADER_BYTES + 8);
		return 0;
	case RECORD_FINISHED_ROUND:
		order_mark_round(&reader->order);
		return 0;
	default:
		ret = header_take_record(&reader->header, record, header.size, diag);
		return ret < 0 ? diag_wrap(diag, ret, "offset %" PRIu64, offset) : 0;
	}
}

/* Takes the whole records that have been unpacked, and keeps the rest. */
static int take_unpacked(struct reader *reader, struct diag *diag)
{
	uint8_t *start = reader->unpacked.dst;
	size_t at = 0, end = reader->unpacked.pos;

	while (end - at >= HEADER_BYTES) {
		struct perf_event_header header = record_header(start + at);
		int ret;

		if (!is_sound(header))
			return damaged(reader->replay->source->offset,
				       "no record in the compressed data", diag);
		if (end - at < header.size)
			break;
		ret = take_record(reader, start + at, false, diag);
		if (ret < 0)
			return ret;
		at += header.size;
	}
	memmove(start, start + at, end - at);
	reader->unpacked.pos = end - at;
	return 0;
}

/* All compressed records are pieces of one stream, cut without regard to the records in it. */
static int take_compressed(struct reader *reader, const uint8_t *record, struct diag *diag)
{
	struct perf_event_header header = record_header(record);
	struct cursor body = cursor_over(record + HEADER_BYTES, header.size - HEADER_BYTES);
	uint64_t offset = reader->replay->source->offset;
	ZSTD_inBuffer packed = { .size = header.type == RECORD_COMPRESSED2 ? cursor_uint(&body, 8)
									   : cursor_left(&body) };
	bool may_hold_more = true;
	int ret = 0;

	packed.src = cursor_take(&body, packed.size);
	if (body.failed)
		return damaged(offset, "compressed data is longer than its record", diag);
	if (!reader->zstd) {
		reader->zstd = ZSTD_createDCtx();
		reader->unpacked = (ZSTD_outBuffer){ malloc(UNPACKED_BYTES), UNPACKED_BYTES, 0 };
		if (!reader->zstd || !reader->unpacked.dst)
			return diag_nomem(diag);
	}
	while (ret == 0 && (packed.pos < packed.size || may_hold_more)) {
		size_t status = ZSTD_decompressStream(reader->zstd, &reader->unpacked, &packed);

		if (ZSTD_isError(status))
			return damaged(offset, ZSTD_getErrorName(status), diag);
		may_hold_more = reader->unpacked.pos == reader->unpacked.size;
		ret = take_unpacked(reader, diag);
	}
	return ret;
}

/* Two types of record are followed by data that their size leaves out. */
static uint64_t trailing_bytes(const uint8_t *record, struct perf_event_header header)
{
	struct cursor body = cursor_over(record + HEADER_BYTES, header.size - HEADER_BYTES);

	if (header.type == RECORD_AUXTRACE)
		return cursor_uint(&body, 8);
	return header.type == RECORD_TRACING_DATA ? roundup(cursor_uint(&body, 4), 8) : 0;
}

/* -ENODATA, undescribed, at the end of the input; -EILSEQ where no record starts. */
static int read_record(struct reader *reader, struct diag *diag)
{
	struct source *source = reader->replay->source;
	struct perf_event_header header;
	uint64_t trailing;
	int ret = source->length < UINT16_MAX ? source_fill(source, UINT16_MAX, diag) : 0;

	if (ret < 0 || source->length < HEADER_BYTES)
		return ret < 0 ? ret : -ENODATA;
	header = record_header(source->data);
	if (!is_sound(header) || header.size > reader->header.data_end - source->offset)
		return -EILSEQ;
	if (source->length < header.size)
		return -ENODATA;
	/* Each header leads to the next, but most records are as long as the one before. */
	if (source->length > (size_t)header.size * PREFETCH_RECORDS)
		__builtin_prefetch(source->data + (size_t)header.size * PREFETCH_RECORDS);
	if (header.type == RECORD_COMPRESSED || header.type == RECORD_COMPRESSED2)
		ret = take_compressed(reader, source->data, diag);
	else
		ret = take_record(reader, source->data, source->is_mapped, diag);
	trailing = trailing_bytes(source->data, header);
	reader->has_auxtrace |= header.type == RECORD_AUXTRACE;
	source_consume(source, header.size);
	return ret == 0 && trailing ? source_skip(source, trailing, diag) : ret;
}

/* -ENODATA if the records break off. */
static int read_records(struct reader *reader, struct diag *diag)
{
	const struct source *source = reader->replay->source;
	uint64_t start = source->offset;
	int ret = 0;

	while (ret == 0 && source->offset < reader->header.data_end) {
		start = source->offset;
		ret = read_record(reader, diag);
	}
	if (ret == -ENODATA && reader->header.is_pipe_mode && !source->length &&
	    source->offset == start)
		ret = 0;
	if (ret == -EILSEQ)
		return diag_fail(diag, -ENODATA,
				 "offset %" PRIu64
				 ": the recording is damaged: no record starts here",
				 start);
	if (ret == -ENODATA && !reader->header.is_pipe_mode &&
	    reader->header.data_end == UINT64_MAX)
		return diag_fail(diag, ret,
				 "offset %" PRIu64
				 ": the recording is cut short: perf has not finished it",
				 start);
	if (ret == -ENODATA || (ret == 0 && reader->unpacked.pos))
		return diag_fail(diag, -ENODATA, "offset %" PRIu64 ": the recording is cut short",
				 start);
	return ret;
}

static int read_all(struct reader *reader, struct diag *diag)
{
	struct replay *replay = reader->replay;
	bool is_mapped = replay->source->is_mapped;
	struct diag feature_diag;
	int features = 0, ret = header_read(&reader->header, diag);

	if (ret < 0)
		return ret;
	/* Knowing the CPU saves work. But a cut in the records is the better thing to report. */
	if (is_mapped) {
		replay->cpu = reader->header.is_pipe_mode ? CPU_UNKNOWN : CPU_OTHER;
		features = header_read_features(&reader->header, &feature_diag);
	}
	ret = read_records(reader, diag);
	if (ret == 0 && !is_mapped)
		features = header_read_features(&reader->header, &feature_diag);
	if (ret == 0 && features < 0) {
		*diag = feature_diag;
		ret = features;
	}
	if (ret == -ENODATA)
		ret = replay_cut(replay, diag);
	return ret < 0 ? ret : order_finish(&reader->order, diag);
}

int data_read(struct replay *replay, struct diag *diag)
{
	struct reader reader = { .replay = replay,
				 .header = { .replay = replay },
				 .order = { .replay = replay, .apply = apply_record } };
	int ret = read_all(&reader, diag);

	if (ret == 0 && reader.has_auxtrace && !replay->report->sample_count)
		ret = diag_fail(diag, -ENOTSUP,
				"the recording holds a hardware trace and no samples; "
				"make some with perf inject --itrace=i100usl --strip");
	ZSTD_freeDCtx(reader.zstd);
	free(reader.unpacked.dst);
	order_free(&reader.order);
	layouts_free(&reader.header.layouts);
	return ret;
}
