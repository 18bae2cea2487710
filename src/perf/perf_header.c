#include "perf/perf_header.h"

#include "base/cursor.h"

enum {
	PIPE_HEADER_BYTES = 16,
	BUILD_ID_FIELD_BYTES = 24,
	/* perf 6.12 to 6.12.5 write this many more bytes for each row than its size says. */
	BUILD_ID_EXCESS_BYTES = 36,
	MISC_BUILD_ID_SIZE = 1 << 15,
	EVENT_UPDATE_NAME = 2,
};

enum feature {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME = 3,
	FEATURE_CPUID = 9,
	FEATURE_EVENT_DESC = 12,
	FEATURE_DIR_FORMAT = 24,
};

struct file_section {
	uint64_t offset, size;
};

struct file_header {
	char magic[8];
	uint64_t size, attr_size;
	struct file_section attrs, data, event_types;
	uint64_t features[4];
};

static int malformed(const char *part, struct diag *diag)
{
	return diag_fail(diag, -EBADMSG, "%s is damaged", part);
}

static void take_build_id_row(struct cursor *rows, struct id *id, const char **path)
{
	struct cursor row = *rows;
	uint16_t misc = (uint16_t)(cursor_uint(&row, 6) >> 32),
		 size = (uint16_t)cursor_uint(&row, 2);
	const uint8_t *bytes;
	size_t length = BUILD_ID_MAX_BYTES;

	bytes = cursor_take(rows, size);
	row = cursor_over(bytes, bytes ? size : 0);
	cursor_take(&row, sizeof(struct perf_event_header) + sizeof(uint32_t));
	bytes = cursor_take(&row, BUILD_ID_FIELD_BYTES);
	*path = cursor_string(&row);
	*id = (struct id){ 0 };
	if (row.failed) {
		cursor_fail(rows);
		return;
	}
	if (misc & MISC_BUILD_ID_SIZE)
		length = MIN(bytes[BUILD_ID_MAX_BYTES], BUILD_ID_MAX_BYTES);
	if (length && (misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_GUEST_USER)
		*id = id_from_build_id(bytes, length);
	/* perf lists the kernel under the path of its vmlinux, if it found that. */
	if ((misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL &&
	    starts_with(basename(*path), "vmlinux"))
		*path = KERNEL_PATH;
}

static bool are_whole_rows(struct cursor rows, size_t excess_bytes)
{
	while (cursor_left(&rows)) {
		const char *path;
		struct id id;

		take_build_id_row(&rows, &id, &path);
		cursor_take(&rows, excess_bytes);
	}
	return !rows.failed;
}

/* No row of a damaged table is trusted, but the files can still be known by their inodes. */
static int read_build_ids(struct perf_header *header, struct cursor *rows, struct diag *diag)
{
	size_t excess_bytes = are_whole_rows(*rows, 0) ? 0 : BUILD_ID_EXCESS_BYTES;

	if (!are_whole_rows(*rows, excess_bytes)) {
		header->aggregator->report->has_damaged_ids = true;
		return 0;
	}
	while (cursor_left(rows)) {
		const char *path;
		struct id id;
		int ret;

		take_build_id_row(rows, &id, &path);
		cursor_take(rows, excess_bytes);
		ret = id.text[0] ? objects_list_id(&header->aggregator->objects, path, &id, diag)
				 : 0;
		if (ret < 0)
			return ret;
	}
	return 0;
}

static const char *take_sized_string(struct cursor *cursor)
{
	uint64_t size = cursor_uint(cursor, sizeof(uint32_t));
	const uint8_t *bytes = cursor_take(cursor, size);

	return bytes && memchr(bytes, 0, size) ? (const char *)bytes : "";
}

static void name_event(struct perf_header *header, int event, const char *name)
{
	if (name[0] && event >= 0 && (size_t)event < header->aggregator->events.count)
		memcpy(header->aggregator->events.items[event].name,
		       sampled_event_named(name, strlen(name)).name, TRACE_EVENT_SIZE);
}

static int read_event_names(struct perf_header *header, struct cursor *cursor, struct diag *diag)
{
	uint64_t count = cursor_uint(cursor, sizeof(uint32_t));
	uint64_t attr_bytes = cursor_uint(cursor, sizeof(uint32_t));

	for (int event = 0; event < (int)MIN(count, AGGREGATOR_MAX_EVENTS) && !cursor->failed;
	     event++) {
		uint64_t id_count;

		cursor_take(cursor, attr_bytes);
		id_count = cursor_uint(cursor, sizeof(uint32_t));
		name_event(header, event, take_sized_string(cursor));
		cursor_take(cursor, id_count * sizeof(uint64_t));
	}
	return cursor->failed ? malformed("the description of the events", diag) : 0;
}

static int read_feature(struct perf_header *header, uint64_t feature, struct cursor *cursor,
			struct diag *diag)
{
	switch (feature) {
	case FEATURE_BUILD_ID:
		return read_build_ids(header, cursor, diag);
	case FEATURE_HOSTNAME:
		aggregator_set_host(header->aggregator, take_sized_string(cursor));
		return 0;
	case FEATURE_CPUID:
		aggregator_set_cpu(header->aggregator, take_sized_string(cursor));
		return 0;
	case FEATURE_EVENT_DESC:
		return read_event_names(header, cursor, diag);
	default:
		return 0;
	}
}

static int get_section(struct byte_stream *stream, struct file_section section, const uint8_t **out,
		       struct diag *diag)
{
	int ret = byte_stream_range(stream, section.offset, section.size, out, diag);

	if (ret != -ENODATA)
		return ret;
	return diag_fail(diag, ret,
			 "offset %" PRIu64
			 ": the recording is cut short of a header at offset %" PRIu64,
			 stream->offset + stream->length, section.offset);
}

int perf_header_read_features(struct perf_header *header, struct diag *diag)
{
	struct byte_stream *stream = header->aggregator->stream;
	struct file_section row = { header->data_end, sizeof(row) }, section;
	const uint8_t *bytes;

	for (uint64_t rest = header->features; rest; rest &= rest - 1, row.offset += sizeof(row)) {
		struct cursor cursor;
		int ret = get_section(stream, row, &bytes, diag);

		if (ret < 0)
			return ret;
		memcpy(&section, bytes, sizeof(section));
		if (!section.size)
			continue;
		ret = get_section(stream, section, &bytes, diag);
		if (ret < 0)
			return ret;
		cursor = cursor_over(bytes, section.size);
		ret = read_feature(header, (uint64_t)__builtin_ctzll(rest), &cursor, diag);
		if (ret < 0)
			return diag_wrap(diag, ret, "offset %" PRIu64, section.offset);
	}
	return 0;
}

static int read_file_event(struct perf_header *header, struct file_section row, struct diag *diag)
{
	struct byte_stream *stream = header->aggregator->stream;
	size_t attr_bytes =
		MIN(row.size - sizeof(struct file_section), sizeof(struct perf_event_attr));
	uint8_t attr[sizeof(struct perf_event_attr)];
	struct file_section ids;
	const uint8_t *bytes;
	int ret = get_section(stream, row, &bytes, diag);

	if (ret < 0)
		return ret;
	memcpy(attr, bytes, attr_bytes);
	memcpy(&ids, bytes + row.size - sizeof(ids), sizeof(ids));
	ret = ids.size ? get_section(stream, ids, &bytes, diag) : 0;
	if (ret < 0)
		return ret;
	ret = record_layouts_add(&header->layouts, header->aggregator, attr, attr_bytes, bytes,
				 ids.size / sizeof(uint64_t), diag);
	return ret < 0 ? diag_wrap(diag, ret, "offset %" PRIu64, row.offset) : 0;
}

static int read_file_header(struct perf_header *header, struct diag *diag)
{
	struct byte_stream *stream = header->aggregator->stream;
	struct file_header file;
	const uint8_t *bytes;
	int ret = get_section(stream, (struct file_section){ 0, sizeof(file) }, &bytes, diag);

	if (ret < 0)
		return ret;
	memcpy(&file, bytes, sizeof(file));
	if (file.size < sizeof(file) || file.data.offset < sizeof(file) ||
	    file.attr_size < PERF_ATTR_SIZE_VER0 + sizeof(struct file_section) ||
	    __builtin_add_overflow(file.data.offset, file.data.size, &header->data_end))
		return malformed("offset 0: the header", diag);
	if (file.features[0] >> FEATURE_DIR_FORMAT & 1)
		return diag_fail(diag, -ENOTSUP,
				 "perf record --threads keeps the samples in other files; "
				 "convert its directory with perf script");
	/* perf fills in the size, and writes the features, when it finishes. */
	header->features = file.data.size ? file.features[0] : 0;
	if (!file.data.size)
		header->data_end = UINT64_MAX;
	for (uint64_t i = 0; i < file.attrs.size / file.attr_size; i++) {
		struct file_section row = { file.attrs.offset + i * file.attr_size,
					    file.attr_size };

		ret = read_file_event(header, row, diag);
		if (ret < 0)
			return ret;
	}
	ret = get_section(stream, (struct file_section){ file.data.offset, 0 }, &bytes, diag);
	if (ret < 0)
		return ret;
	byte_stream_consume(stream, file.data.offset);
	return 0;
}

int perf_header_read(struct perf_header *header, struct diag *diag)
{
	struct byte_stream *stream = header->aggregator->stream;
	const uint8_t *bytes;
	int ret = get_section(stream, (struct file_section){ 0, PIPE_HEADER_BYTES }, &bytes, diag);

	if (ret < 0)
		return ret;
	if (memcmp(bytes, "PERFILE2", 8) != 0)
		return diag_fail(diag, -ENOTSUP,
				 "the recording is from a big-endian machine or a perf "
				 "older than 3.4; convert it with perf script");
	if (load_u64(bytes + offsetof(struct file_header, size)) != PIPE_HEADER_BYTES)
		return read_file_header(header, diag);
	header->is_pipe_mode = true;
	header->is_live = !stream->is_mapped;
	header->data_end = UINT64_MAX;
	byte_stream_consume(stream, PIPE_HEADER_BYTES);
	return 0;
}

static int take_attr(struct perf_header *header, struct cursor *body, struct diag *diag)
{
	struct cursor start = *body;
	uint64_t attr_bytes = cursor_uint(&start, sizeof(uint64_t)) >> 32;
	const uint8_t *attr = cursor_take(body, attr_bytes);

	if (!attr || attr_bytes < PERF_ATTR_SIZE_VER0)
		return malformed("the description of an event", diag);
	return record_layouts_add(&header->layouts, header->aggregator, attr, attr_bytes, body->at,
				  cursor_left(body) / sizeof(uint64_t), diag);
}

int perf_header_take_record(struct perf_header *header, const uint8_t *record, size_t bytes,
			    struct diag *diag)
{
	struct cursor whole = cursor_over(record, bytes), body = whole;
	int event;

	cursor_take(&body, HEADER_BYTES);
	switch (load_u32(record)) {
	case RECORD_ATTR:
		return header->is_pipe_mode ? take_attr(header, &body, diag) : 0;
	case RECORD_BUILD_ID:
		return read_build_ids(header, &whole, diag);
	case RECORD_FEATURE:
		return read_feature(header, cursor_uint(&body, sizeof(uint64_t)), &body, diag);
	case RECORD_EVENT_UPDATE:
		if (cursor_uint(&body, sizeof(uint64_t)) != EVENT_UPDATE_NAME)
			return 0;
		event = record_layouts_event(&header->layouts,
					     cursor_uint(&body, sizeof(uint64_t)));
		name_event(header, event, cursor_string(&body));
		return 0;
	default:
		return 0;
	}
}
