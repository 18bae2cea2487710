#include "perf/perf_data.h"

#include <sys/sysmacros.h>
#include <zstd.h>

#include "base/cursor.h"
#include "perf/hold.h"
#include "perf/perf_header.h"

enum {
	UNPACKED_BYTES = 1 << 18, /* several times the largest record */
	PREFETCH_RECORDS = 16,
	MMAP_IDENTITY_BYTES = 24,
};

struct reader {
	struct aggregator *aggregator;
	struct perf_header header;
	struct reorder order;
	struct holder holder;
	ZSTD_DCtx *zstd;
	ZSTD_outBuffer unpacked; /* between compressed records, the start of a record */
	bool has_auxtrace;
};

bool perf_data_probe(const uint8_t *data, size_t length)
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
		identity.build_id = id_from_build_id(bytes + 4, MIN(bytes[0], BUILD_ID_MAX_BYTES));
	return identity;
}

/* Returns false unless it is a sound record of user code or the kernel's. */
static bool read_mmap(struct perf_event_header header, struct cursor *body, struct mmap_event *out)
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
	*out = event;
	return !body->failed && is_code &&
	       (!mode || mode == (event.pid == UINT32_MAX ? PERF_RECORD_MISC_KERNEL
							  : PERF_RECORD_MISC_USER));
}

static int apply_mmap(struct aggregator *aggregator, struct perf_event_header header,
		      struct cursor *body, bool is_made_up, struct diag *diag)
{
	struct mmap_event event;

	if (!read_mmap(header, body, &event))
		return 0;
	if (is_made_up && event.identity.build_id.text[0])
		holder_correct_identity(&event);
	event.is_made_up = is_made_up;
	return aggregator_mmap(aggregator, &event, diag);
}

static int apply_task(struct aggregator *aggregator, struct perf_event_header header,
		      struct cursor *body, struct diag *diag)
{
	uint32_t pid = (uint32_t)cursor_uint(body, 4), parent = (uint32_t)cursor_uint(body, 4);
	uint32_t tid = (uint32_t)cursor_uint(body, 8);
	bool is_real = cursor_uint(body, 8) && !(header.misc & PERF_RECORD_MISC_FORK_EXEC);

	if (header.type == PERF_RECORD_FORK)
		return aggregator_fork(aggregator, pid, tid, parent, is_real, diag);
	tasks_exit(&aggregator->tasks, tid);
	return 0;
}

static int apply_comm(struct aggregator *aggregator, struct perf_event_header header,
		      struct cursor *body, struct diag *diag)
{
	uint32_t pid = (uint32_t)cursor_uint(body, 4), tid = (uint32_t)cursor_uint(body, 4);
	const char *command = (const char *)body->at;

	return aggregator_comm(aggregator, pid, tid, header.misc & PERF_RECORD_MISC_COMM_EXEC,
			       command, cursor_left(body), diag);
}

/* Takes the records that take_record() queues besides samples. */
static int apply_record(struct aggregator *aggregator, const struct queued_record *queued,
			struct diag *diag)
{
	const uint8_t *record = queued->sample.stack;
	uint64_t offset = queued->sample.position;
	struct perf_event_header header = record_header(record);
	struct cursor body = cursor_over(record + HEADER_BYTES, header.size - HEADER_BYTES);
	int ret;

	if (header.type == PERF_RECORD_COMM)
		ret = apply_comm(aggregator, header, &body, diag);
	else if (header.type == PERF_RECORD_FORK || header.type == PERF_RECORD_EXIT)
		ret = apply_task(aggregator, header, &body, diag);
	else
		ret = apply_mmap(aggregator, header, &body, !queued->time, diag);
	if (body.failed)
		return damaged(offset, "a record is too short for its type", diag);
	return ret < 0 ? diag_wrap(diag, ret, "offset %" PRIu64, offset) : 0;
}

/* Shows the holder a record that is about to be queued. apply_record() reports any damage. */
static int preview_record(struct holder *holder, const uint8_t *record, struct diag *diag)
{
	struct perf_event_header header = record_header(record);
	struct cursor body = cursor_over(record + HEADER_BYTES, header.size - HEADER_BYTES);
	struct mmap_event event;
	uint64_t pids;

	if (header.type == PERF_RECORD_MMAP2 && read_mmap(header, &body, &event) &&
	    event.pid != UINT32_MAX)
		return holder_mmap(holder, &event, diag);
	if (header.type != PERF_RECORD_FORK)
		return 0;
	pids = cursor_uint(&body, sizeof(pids));
	return holder_fork(holder, (uint32_t)pids, (uint32_t)(pids >> 32), diag);
}

/* An id is never used again, so this need not wait for its turn. */
static int take_cgroup(struct aggregator *aggregator, const uint8_t *record, size_t bytes,
		       struct diag *diag)
{
	struct cursor body = cursor_over(record + HEADER_BYTES, bytes - HEADER_BYTES);
	uint64_t id = cursor_uint(&body, sizeof(id));
	const char *path = cursor_string(&body);

	if (body.failed)
		return diag_fail(diag, -EBADMSG, "the path of a cgroup is damaged");
	if (!aggregator->options->cgroups)
		return 0;
	return cgroups_add(&aggregator->cgroups, aggregator->options->cgroups, id, path, diag);
}

/* @bytes_last says that the record stays in memory to the end. */
static int take_record(struct reader *reader, const uint8_t *record, bool bytes_last,
		       struct diag *diag)
{
	struct perf_event_header header = record_header(record);
	struct recording_report *report = reader->aggregator->report;
	const struct record_layouts *layouts = &reader->header.layouts;
	uint64_t offset = reader->aggregator->stream->offset;
	struct queued_record queued;
	int ret;

	switch (header.type) {
	case PERF_RECORD_SAMPLE:
		/* The fingerprint leaves this host, and so must not depend on registers. */
		recording_report_note(report, record,
				      layouts->public_bytes
					      ? MIN(layouts->public_bytes, header.size)
					      : header.size);
		ret = record_layouts_read_sample(layouts, record, header.size, &queued);
		if (ret == -ENOENT) {
			report->sample_count++;
			report->elsewhere.samples[FATE_UNKNOWN_EVENT]++;
			return 0;
		}
		if (ret < 0)
			return damaged(offset, "a sample is too short for its event", diag);
		queued.sample.position = offset;
		return reorder_push(&reader->order, &queued, bytes_last, diag);
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
	case PERF_RECORD_COMM:
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		ret = reader->header.is_live ? preview_record(&reader->holder, record, diag) : 0;
		if (ret < 0)
			return ret;
		queued = (struct queued_record){ .time = record_layouts_read_time(layouts, record,
										  header.size),
						 .sample = { .stack = record,
							     .stack_bytes = header.size,
							     .position = offset } };
		return reorder_push(&reader->order, &queued, bytes_last, diag);
	case PERF_RECORD_CGROUP:
		return take_cgroup(reader->aggregator, record, header.size, diag);
	case PERF_RECORD_LOST:
		if (header.size >= HEADER_BYTES + 16)
			report->overrun_count += load_u64(record + HEADER_BYTES + 8);
		return 0;
	case RECORD_FINISHED_ROUND:
		reorder_mark_round(&reader->order);
		return holder_end_round(&reader->holder, diag);
	default:
		ret = perf_header_take_record(&reader->header, record, header.size, diag);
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
			return damaged(reader->aggregator->stream->offset,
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
	uint64_t offset = reader->aggregator->stream->offset;
	ZSTD_inBuffer packed = { .size = header.type == RECORD_COMPRESSED2 ? cursor_uint(&body, 8)
									   : cursor_left(&body) };
	bool may_hold_more = true;

	packed.src = cursor_take(&body, packed.size);
	if (body.failed)
		return damaged(offset, "compressed data is longer than its record", diag);
	if (!reader->zstd) {
		reader->zstd = ZSTD_createDCtx();
		reader->unpacked = (ZSTD_outBuffer){ malloc(UNPACKED_BYTES), UNPACKED_BYTES, 0 };
		if (!reader->zstd || !reader->unpacked.dst)
			return diag_nomem(diag);
	}
	while (packed.pos < packed.size || may_hold_more) {
		size_t status = ZSTD_decompressStream(reader->zstd, &reader->unpacked, &packed);
		int ret;

		if (ZSTD_isError(status))
			return damaged(offset, ZSTD_getErrorName(status), diag);
		may_hold_more = reader->unpacked.pos == reader->unpacked.size;
		ret = take_unpacked(reader, diag);
		if (ret < 0)
			return ret;
	}
	return 0;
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
	struct byte_stream *stream = reader->aggregator->stream;
	struct perf_event_header header;
	uint64_t trailing;
	/* On a pipe, waiting for more than this record would keep it from the holder. */
	int ret = stream->length < HEADER_BYTES ? byte_stream_fill(stream, HEADER_BYTES, diag) : 0;

	if (ret < 0)
		return ret;
	if (stream->length < HEADER_BYTES)
		return -ENODATA;
	header = record_header(stream->data);
	if (!is_sound(header) || header.size > reader->header.data_end - stream->offset)
		return -EILSEQ;
	ret = stream->length < header.size ? byte_stream_fill(stream, header.size, diag) : 0;
	if (ret < 0)
		return ret;
	if (stream->length < header.size)
		return -ENODATA;
	/* Each header leads to the next, but most records are as long as the one before. */
	if (stream->length > (size_t)header.size * PREFETCH_RECORDS)
		__builtin_prefetch(stream->data + (size_t)header.size * PREFETCH_RECORDS);
	if (header.type == RECORD_COMPRESSED || header.type == RECORD_COMPRESSED2)
		ret = take_compressed(reader, stream->data, diag);
	else
		ret = take_record(reader, stream->data, stream->is_mapped, diag);
	if (ret < 0)
		return ret;
	trailing = trailing_bytes(stream->data, header);
	reader->has_auxtrace |= header.type == RECORD_AUXTRACE;
	byte_stream_consume(stream, header.size);
	return trailing ? byte_stream_skip(stream, trailing, diag) : 0;
}

static int breaks_off(uint64_t offset, const char *how, struct diag *diag)
{
	return diag_fail(diag, -ENODATA, "offset %" PRIu64 ": the recording is %s", offset, how);
}

/* -ENODATA if the records break off. */
static int read_records(struct reader *reader, struct diag *diag)
{
	const struct byte_stream *stream = reader->aggregator->stream;
	bool is_unfinished = !reader->header.is_pipe_mode && reader->header.data_end == UINT64_MAX;
	uint64_t start = stream->offset;

	while (stream->offset < reader->header.data_end) {
		int ret;

		start = stream->offset;
		ret = read_record(reader, diag);
		if (ret == -ENODATA && reader->header.is_pipe_mode && !stream->length &&
		    stream->offset == start)
			break;
		if (ret == -EILSEQ)
			return breaks_off(start, "damaged: no record starts here", diag);
		if (ret == -ENODATA)
			return breaks_off(start,
					  is_unfinished ? "cut short: perf has not finished it"
							: "cut short",
					  diag);
		if (ret < 0)
			return ret;
	}
	return reader->unpacked.pos ? breaks_off(start, "cut short", diag) : 0;
}

/* The features follow the records. Those of a mapped file are read first, since knowing the CPU
 * saves work, but a cut in the records is still the better thing to report. */
static int read_records_and_features(struct reader *reader, struct diag *diag)
{
	struct aggregator *aggregator = reader->aggregator;
	struct diag feature_diag;
	int features, ret;

	if (!aggregator->stream->is_mapped) {
		ret = read_records(reader, diag);
		return ret < 0 ? ret : perf_header_read_features(&reader->header, diag);
	}
	aggregator->cpu = reader->header.is_pipe_mode ? CPU_UNKNOWN : CPU_OTHER;
	features = perf_header_read_features(&reader->header, &feature_diag);
	ret = read_records(reader, diag);
	if (ret < 0)
		return ret;
	if (features < 0)
		*diag = feature_diag;
	return features;
}

static int read_all(struct reader *reader, struct diag *diag)
{
	int ret = perf_header_read(&reader->header, diag);

	if (ret < 0)
		return ret;
	ret = read_records_and_features(reader, diag);
	if (ret == -ENODATA)
		ret = aggregator_cut(reader->aggregator, diag);
	if (ret < 0)
		return ret;
	ret = reorder_finish(&reader->order, diag);
	if (ret < 0)
		return ret;
	if (reader->has_auxtrace && !reader->aggregator->report->sample_count)
		return diag_fail(diag, -ENOTSUP,
				 "the recording holds a hardware trace and no samples; "
				 "make some with perf inject --itrace=i100usl --strip");
	return 0;
}

int perf_data_read(struct aggregator *aggregator, struct diag *diag)
{
	struct reader reader = { .aggregator = aggregator,
				 .header.aggregator = aggregator,
				 .holder.aggregator = aggregator,
				 .order = { .aggregator = aggregator, .apply = apply_record } };
	int ret = read_all(&reader, diag);

	ZSTD_freeDCtx(reader.zstd);
	free(reader.unpacked.dst);
	holder_free(&reader.holder);
	reorder_free(&reader.order);
	record_layouts_free(&reader.header.layouts);
	return ret;
}
