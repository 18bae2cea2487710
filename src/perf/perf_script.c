#include "perf/perf_script.h"

#include <sys/sysmacros.h>

#include "perf/script_line.h"

enum {
	/* Enough work to share between cores. */
	BATCH_BYTES = 4 << 20,
	/* CPUs keep at least this many branches, and nearly every stack of theirs is full. */
	HARDWARE_MIN_DEPTH = 8,
};

/* Some versions of perf print call chains as file offsets, and others as addresses. */
enum frame_style {
	FRAMES_UNKNOWN,
	FRAMES_OFFSETS,
	FRAMES_ADDRESSES,
};

struct reader {
	struct aggregator *aggregator;
	uint64_t line;
	/* With a call chain, a sample goes on for several lines. */
	struct sample sample;
	bool is_sample_open, has_frame;
	bool lacks_dso; /* a frame could not be placed for want of it */
	enum frame_style frame_style;
	size_t event;	     /* of the latest sample */
	size_t mapped_count; /* of processes with mmap events, up to 2 */
	uint32_t mapped_pid;
	/* What whole lines are like, for a last one that has no line feed. */
	size_t first_depth; /* of the first stack; 0 until there is one */
	size_t end_columns; /* of the latest sample */
};

static struct substring trim(struct substring line, bool is_first)
{
	if (is_first)
		slice_take(&line, "\xef\xbb\xbf");
	while (line.at < line.end && (line.end[-1] == '\r' || line.end[-1] == ' '))
		line.end--;
	return line;
}

/* A command may begin with '#' too, but then a landmark follows it. */
static bool is_comment(struct substring line)
{
	struct script_line fields;

	slice_skip_blanks(&line);
	if (!slice_take(&line, "#"))
		return false;
	script_line_split(line, &fields);
	return slice_take(&line, " ") || !fields.has_landmark;
}

bool perf_script_probe(const char *text, size_t length)
{
	for (const char *at = text, *end = text + length; at < end;) {
		const char *newline = memchr(at, '\n', (size_t)(end - at));
		struct substring line =
			trim((struct substring){ at, newline ? newline : end }, at == text);
		struct script_line fields;

		at = newline ? newline + 1 : end;
		slice_skip_blanks(&line);
		if (line.at == line.end || *line.at == '#')
			continue;
		script_line_split(line, &fields);
		return fields.record.at || fields.stack.at ||
		       (fields.has_landmark && fields.task_count);
	}
	return false;
}

static int malformed(const char *what, struct diag *diag)
{
	return diag_fail(diag, -EINVAL, "%s is malformed", what);
}

static bool take_pid_and_tid(struct substring *slice, const char *between, uint32_t *pid,
			     uint32_t *tid)
{
	return slice_take_id(slice, pid) && slice_take(slice, between) && slice_take_id(slice, tid);
}

/* " <BUILDID>", " MAJOR:MINOR INODE GENERATION" or nothing. */
static bool take_identity(struct substring *slice, struct file_identity *identity)
{
	uint64_t major, minor;
	struct diag ignored;
	const char *end;

	if (slice_take(slice, " <")) {
		end = memchr(slice->at, '>', slice_length(*slice));
		if (!end || (end > slice->at && id_parse(slice->at, (size_t)(end - slice->at),
							 &identity->build_id, &ignored) < 0))
			return false;
		slice->at = end + 1;
	} else if (slice_take(slice, " ")) {
		if (!slice_take_hex(slice, &major) || !slice_take(slice, ":") ||
		    !slice_take_hex(slice, &minor) || !slice_take(slice, " ") ||
		    !slice_take_decimal(slice, &identity->inode) || !slice_take(slice, " ") ||
		    !slice_take_decimal(slice, &identity->generation))
			return false;
		identity->device = makedev(major, minor);
	}
	return true;
}

/* "PID/TID: [START(SIZE) @ OFFSET IDENTITY]: PROTECTION PATH" */
static int take_mmap(struct reader *reader, struct substring slice, struct diag *diag)
{
	char path[OBJECT_MAX_PATH_BYTES + 1];
	struct mmap_event event = { .path = path };
	const char *blank;
	bool is_code;

	if (!take_pid_and_tid(&slice, "/", &event.pid, &event.tid) || !slice_take(&slice, ": [") ||
	    !slice_take_hex(&slice, &event.start) || !slice_take(&slice, "(") ||
	    !slice_take_hex(&slice, &event.size) || !slice_take(&slice, ") @ ") ||
	    !slice_take_hex(&slice, &event.offset) || !take_identity(&slice, &event.identity) ||
	    !slice_take(&slice, "]: ") || slice_length(slice) >= sizeof(path))
		return malformed("the mmap event", diag);
	blank = memchr(slice.at, ' ', slice_length(slice));
	if (!blank)
		return 0;
	is_code = memchr(slice.at, 'x', (size_t)(blank - slice.at));
	if (!is_code)
		return 0;
	snprintf(path, sizeof(path), "%.*s", (int)(slice.end - blank - 1), blank + 1);
	if (event.pid == UINT32_MAX)
		return aggregator_mmap(reader->aggregator, &event, diag);
	if (!reader->mapped_count || reader->mapped_pid != event.pid)
		reader->mapped_count = MIN(reader->mapped_count + 1, 2);
	reader->mapped_pid = event.pid;
	return aggregator_mmap(reader->aggregator, &event, diag);
}

/* "[ exec]: NAME:PID/TID" */
static int take_comm(struct reader *reader, struct substring slice, struct diag *diag)
{
	const char *colon = memrchr(slice.at, ':', slice_length(slice));
	struct substring ids = { colon ? colon + 1 : slice.end, slice.end };
	uint32_t pid, tid;
	bool is_exec;

	if (!take_pid_and_tid(&ids, "/", &pid, &tid))
		return malformed("the comm event", diag);
	slice.end = colon;
	is_exec = slice_take(&slice, " exec");
	slice_take(&slice, ": ");
	return aggregator_comm(reader->aggregator, pid, tid, is_exec, slice.at, slice_length(slice),
			       diag);
}

static int take_record(struct reader *reader, const struct script_line *fields, struct diag *diag)
{
	struct aggregator *aggregator = reader->aggregator;
	struct substring slice = fields->record;
	uint32_t pid, tid, parent;
	uint64_t count;

	if (slice_take(&slice, "MMAP ") || slice_take(&slice, "MMAP2 "))
		return take_mmap(reader, slice, diag);
	if (slice_take(&slice, "COMM"))
		return take_comm(reader, slice, diag);
	if (slice_take(&slice, "FORK(")) {
		if (!take_pid_and_tid(&slice, ":", &pid, &tid) || !slice_take(&slice, "):(") ||
		    !slice_take_id(&slice, &parent))
			return malformed("the fork event", diag);
		return aggregator_fork(aggregator, pid, tid, parent, !fields->is_at_time_zero,
				       diag);
	}
	if (slice_take(&slice, "EXIT(") && take_pid_and_tid(&slice, ":", &pid, &tid))
		tasks_exit(&aggregator->tasks, tid);
	else if (slice_take(&slice, "LOST lost ") && slice_take_decimal(&slice, &count))
		aggregator->report->overrun_count += count;
	return 0;
}

static int choose_task(struct reader *reader, const struct script_line *fields, struct diag *diag)
{
	uint32_t pid;

	if (!fields->task_count && reader->mapped_count > 1)
		return diag_fail(diag, -EINVAL,
				 "the sample does not name its process; add pid to perf script -F");
	reader->sample.task = fields->task_count ? fields->tasks[0] : reader->mapped_pid;
	for (size_t i = 1; i < fields->task_count &&
			   !tasks_space(&reader->aggregator->tasks, reader->sample.task, &pid);
	     i++)
		reader->sample.task = fields->tasks[i];
	return 0;
}

static bool is_named(const struct sampled_event *event, struct substring name)
{
	size_t length = slice_length(name);

	return strlen(event->name) == length + 1 && memcmp(event->name, name.at, length) == 0;
}

static int choose_event(struct reader *reader, struct substring name, struct diag *diag)
{
	static const char unnamed[] = "samples";
	struct aggregator *aggregator = reader->aggregator;
	struct sampled_event event;

	if (!name.at)
		name = (struct substring){ unnamed, unnamed + strlen(unnamed) };
	if (aggregator->events.count && is_named(&aggregator->events.items[reader->event], name))
		return 0;
	event = sampled_event_named(name.at, slice_length(name));
	for (reader->event = 0; reader->event < aggregator->events.count; reader->event++)
		if (strcmp(aggregator->events.items[reader->event].name, event.name) == 0)
			return 0;
	return aggregator_add_event(aggregator, &event, diag);
}

static void attach_stack(struct reader *reader, struct substring stack)
{
	reader->sample.stack = stack.at;
	reader->sample.stack_bytes = (uint32_t)slice_length(stack);
	reader->sample.position = reader->line;
	reader->sample.has_stack = true;
	if (!reader->first_depth)
		reader->first_depth = script_line_whole_depth(stack);
}

static int close_sample(struct reader *reader, struct diag *diag)
{
	if (!reader->is_sample_open)
		return 0;
	reader->is_sample_open = false;
	if (reader->has_frame && reader->lacks_dso && !reader->sample.has_stack)
		return diag_fail(diag, -EINVAL,
				 "a call chain does not name its files; "
				 "add dso to perf script -F, or pass -G");
	return aggregator_sample(reader->aggregator, &reader->sample, diag);
}

static int open_sample(struct reader *reader, const struct script_line *fields, struct diag *diag)
{
	int ret;

	if (!fields->task_count && !fields->has_landmark && !fields->address_count &&
	    !fields->stack.at)
		return diag_fail(diag, -EINVAL, "neither a sample nor an event of perf script");
	reader->sample = (struct sample){ .ip = fields->last_address, .period = fields->period };
	if (fields->address_count > 1)
		reader->sample.data_address = fields->first_address;
	ret = choose_task(reader, fields, diag);
	if (ret < 0)
		return ret;
	ret = choose_event(reader, fields->event, diag);
	reader->sample.event = (uint16_t)reader->event;
	reader->end_columns = fields->end_columns;
	reader->is_sample_open = true;
	reader->has_frame = false;
	return ret;
}

static bool names_file(struct substring frame, const struct object *object)
{
	size_t length = strlen(object->path);
	const char *path;

	if (slice_length(frame) < length + 2)
		return false;
	path = frame.end - length - 1;
	return path[-1] == '(' && memcmp(path, object->path, length) == 0;
}

/* The address that the number of a frame stands for, or 0. */
static uint64_t frame_address(struct reader *reader, struct substring frame, uint64_t number)
{
	struct aggregator *aggregator = reader->aggregator;
	uint32_t pid;
	const struct address_space *space =
		tasks_space(&aggregator->tasks, reader->sample.task, &pid);
	uint64_t as_address = 0, as_offset = 0;

	for (size_t i = 0; space && i < space->count; i++) {
		const struct mapping *mapping = &space->mappings[i];
		uint64_t location = mapping->start + mapping->to_location;
		bool holds_address = number - mapping->start < mapping->size;
		bool holds_offset = number - location_offset(location) < mapping->size;

		if (!(holds_address || holds_offset) ||
		    !names_file(frame,
				aggregator->objects.all.items[location_object(location) - 1]))
			continue;
		as_address = holds_address ? number : as_address;
		as_offset = holds_offset ? mapping->start + number - location_offset(location)
					 : as_offset;
	}
	if (!as_address != !as_offset)
		reader->frame_style = as_address ? FRAMES_ADDRESSES : FRAMES_OFFSETS;
	if (reader->frame_style == FRAMES_UNKNOWN)
		return 0;
	return reader->frame_style == FRAMES_ADDRESSES ? as_address : as_offset;
}

/* The first frame is the sampled instruction, and what looked like that was a data address. */
static void take_frame(struct reader *reader, struct substring frame, uint64_t number)
{
	struct sample *sample = &reader->sample;
	bool is_user = !is_kernel_address(number);

	if (!reader->has_frame) {
		sample->data_address = sample->data_address ? sample->data_address : sample->ip;
		sample->ip = is_user ? frame_address(reader, frame, number) : number;
		reader->lacks_dso = is_user && frame.end[-1] != ')';
	} else if (is_user && reader->frame_style == FRAMES_UNKNOWN) {
		frame_address(reader, frame, number);
	}
	reader->has_frame = true;
}

static bool is_frame(struct substring line, uint64_t *number)
{
	if (!slice_take(&line, "\t"))
		return false;
	slice_skip_blanks(&line);
	return slice_take_hex(&line, number) && (line.at == line.end || *line.at == ' ');
}

/* -F srcline breaks a sample's line, and goes on with "  FILE:LINE" or "  DSO[OFFSET]". */
static bool is_source_line(struct substring line, const struct script_line *fields)
{
	return !fields->task_count && !fields->has_landmark && !fields->record.at &&
	       slice_take(&line, "  ") &&
	       (memchr(line.at, ':', slice_length(line)) ||
		memchr(line.at, '[', slice_length(line)));
}

/* Whether the line has more of the open sample: its source line, or the stack after its frames. */
static bool continues_sample(const struct reader *reader, struct substring line,
			     const struct script_line *fields)
{
	struct substring rest = line;

	slice_skip_blanks(&rest);
	return reader->is_sample_open &&
	       ((reader->has_frame && fields->stack.at == rest.at) || is_source_line(line, fields));
}

/* Hands the value to @set, if this is the line of --header that starts with @key. */
static void take_header(struct reader *reader, struct substring line, const char *key,
			void (*set)(struct aggregator *aggregator, const char *value))
{
	char value[HOST_NAME_MAX + 1];

	if (!slice_take(&line, key))
		return;
	snprintf(value, sizeof(value), "%.*s", (int)slice_length(line), line.at);
	set(reader->aggregator, value);
}

static int take_line(struct reader *reader, struct substring line, struct diag *diag)
{
	struct substring rest = line;
	struct script_line fields;
	uint64_t number;
	int ret = 0;

	if (reader->is_sample_open && is_frame(line, &number)) {
		take_frame(reader, line, number);
		return 0;
	}
	take_header(reader, line, "# cpuid : ", aggregator_set_cpu);
	take_header(reader, line, "# hostname : ", aggregator_set_host);
	slice_skip_blanks(&rest);
	if (rest.at == rest.end || is_comment(line))
		return close_sample(reader, diag);
	recording_report_note(reader->aggregator->report, line.at, slice_length(line));
	script_line_split(line, &fields);
	if (!continues_sample(reader, line, &fields)) {
		ret = close_sample(reader, diag);
		if (ret < 0)
			return ret;
		ret = fields.record.at ? take_record(reader, &fields, diag)
				       : open_sample(reader, &fields, diag);
	}
	if (ret < 0 || !fields.stack.at)
		return ret;
	attach_stack(reader, fields.stack);
	return close_sample(reader, diag);
}

/* Takes the whole lines among the next BATCH_BYTES or so. */
static int take_lines(struct reader *reader, struct diag *diag)
{
	struct byte_stream *stream = reader->aggregator->stream;
	uint64_t end = stream->offset + BATCH_BYTES;
	int ret;

	while (stream->offset < end) {
		const char *at = (const char *)stream->data;
		const char *newline = memchr(at, '\n', MIN(stream->length, SCRIPT_MAX_LINE_BYTES));

		if (!newline && stream->length < SCRIPT_MAX_LINE_BYTES)
			break;
		reader->line++;
		if (!newline)
			return diag_fail(diag, -E2BIG, "line %" PRIu64 ": longer than %d MiB",
					 reader->line, SCRIPT_MAX_LINE_BYTES >> 20);
		ret = take_line(reader, trim((struct substring){ at, newline }, reader->line == 1),
				diag);
		if (ret < 0)
			return diag_wrap(diag, ret, "line %" PRIu64, reader->line);
		byte_stream_consume(stream, (size_t)(newline + 1 - at));
	}
	ret = aggregator_count(reader->aggregator, diag);
	byte_stream_release(stream, stream->offset);
	/* The next read moves the lines. */
	return ret < 0 || stream->is_mapped
		       ? ret
		       : stack_counter_wait(&reader->aggregator->counter, diag);
}

/* Whether @line ends as a whole line does. A cut seldom falls at such a place. */
static bool looks_whole(const struct reader *reader, struct substring line)
{
	struct script_line fields;
	size_t depth;

	if (line.at == line.end || is_comment(line))
		return true;
	script_line_split(line, &fields);
	if (fields.record.at)
		return slice_take(&fields.record, "EXIT(") && line.end[-1] == ')';
	if (!fields.stack.at && reader->first_depth)
		return false;
	if (!fields.stack.at)
		return line.end[-1] == ')' || fields.end_columns >= MAX(reader->end_columns, 1);
	depth = script_line_whole_depth(fields.stack);
	return depth && (depth >= reader->first_depth || reader->first_depth < HARDWARE_MIN_DEPTH);
}

/* perf ends every line, but editors and shells may drop the last line feed. */
static int take_unended_line(struct reader *reader, struct diag *diag)
{
	const struct byte_stream *stream = reader->aggregator->stream;
	const char *at = (const char *)stream->data;
	struct substring line = trim((struct substring){ at, at + stream->length }, !reader->line);
	int ret;

	reader->line++;
	if (!looks_whole(reader, line)) {
		diag_set(diag,
			 "line %" PRIu64 ", offset %" PRIu64
			 ": the recording is cut short: this line has no end",
			 reader->line, stream->offset);
		return aggregator_cut(reader->aggregator, diag);
	}
	ret = take_line(reader, line, diag);
	return ret < 0 ? diag_wrap(diag, ret, "line %" PRIu64, reader->line)
		       : aggregator_count(reader->aggregator, diag);
}

int perf_script_read(struct aggregator *aggregator, struct diag *diag)
{
	struct reader reader = { .aggregator = aggregator };
	struct byte_stream *stream = aggregator->stream;
	uint64_t before;
	int ret;

	aggregator->counter.parse = script_line_parse_stack;
	aggregator->cpu = CPU_OTHER;
	do {
		before = stream->offset;
		ret = byte_stream_fill(stream, SCRIPT_MAX_LINE_BYTES, diag);
		if (ret < 0)
			return ret;
		ret = take_lines(&reader, diag);
		if (ret < 0)
			return ret;
	} while (stream->offset > before);
	ret = stream->length ? take_unended_line(&reader, diag) : 0;
	if (ret < 0)
		return ret;
	ret = close_sample(&reader, diag);
	return ret < 0 ? ret : stack_counter_wait(&aggregator->counter, diag);
}
