#include "perf/script.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "perf/fields.h"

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
	struct replay *replay;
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

static struct span trim(struct span line, bool is_first)
{
	if (is_first)
		span_take(&line, "\xef\xbb\xbf");
	while (line.at < line.end && (line.end[-1] == '\r' || line.end[-1] == ' '))
		line.end--;
	return line;
}

/* A command may begin with '#' too, but then a landmark follows it. */
static bool is_comment(struct span line)
{
	struct fields fields;

	span_skip_blanks(&line);
	if (!span_take(&line, "#"))
		return false;
	fields_split(line, &fields);
	return span_take(&line, " ") || !fields.has_landmark;
}

bool script_probe(const char *text, size_t length)
{
	for (const char *at = text, *end = text + length; at < end;) {
		const char *newline = memchr(at, '\n', (size_t)(end - at));
		struct span line = trim((struct span){ at, newline ? newline : end }, at == text);
		struct fields fields;

		at = newline ? newline + 1 : end;
		span_skip_blanks(&line);
		if (line.at == line.end || *line.at == '#')
			continue;
		fields_split(line, &fields);
		return fields.record.at || fields.stack.at ||
		       (fields.has_landmark && fields.task_count);
	}
	return false;
}

static int malformed(const char *what, struct diag *diag)
{
	return diag_fail(diag, -EINVAL, "%s is malformed", what);
}

static bool take_pid_and_tid(struct span *span, const char *between, uint32_t *pid, uint32_t *tid)
{
	return span_take_id(span, pid) && span_take(span, between) && span_take_id(span, tid);
}

/* " <BUILDID>", " MAJOR:MINOR INODE GENERATION" or nothing. */
static bool take_identity(struct span *span, struct file_identity *identity)
{
	uint64_t major, minor;
	struct diag ignored;
	const char *end;

	if (span_take(span, " <")) {
		end = memchr(span->at, '>', span_length(*span));
		if (!end || (end > span->at && id_parse(span->at, (size_t)(end - span->at),
							&identity->build_id, &ignored) < 0))
			return false;
		span->at = end + 1;
	} else if (span_take(span, " ")) {
		if (!span_take_hex(span, &major) || !span_take(span, ":") ||
		    !span_take_hex(span, &minor) || !span_take(span, " ") ||
		    !span_take_decimal(span, &identity->inode) || !span_take(span, " ") ||
		    !span_take_decimal(span, &identity->generation))
			return false;
		identity->device = makedev(major, minor);
	}
	return true;
}

/* "PID/TID: [START(SIZE) @ OFFSET IDENTITY]: PROTECTION PATH" */
static int take_mmap(struct reader *reader, struct span span, struct diag *diag)
{
	char path[OBJECT_MAX_PATH_BYTES + 1];
	struct mmap_event event = { .path = path };
	const char *blank;
	bool is_code;

	if (!take_pid_and_tid(&span, "/", &event.pid, &event.tid) || !span_take(&span, ": [") ||
	    !span_take_hex(&span, &event.start) || !span_take(&span, "(") ||
	    !span_take_hex(&span, &event.size) || !span_take(&span, ") @ ") ||
	    !span_take_hex(&span, &event.offset) || !take_identity(&span, &event.identity) ||
	    !span_take(&span, "]: ") || span_length(span) >= sizeof(path))
		return malformed("the mmap event", diag);
	blank = memchr(span.at, ' ', span_length(span));
	if (!blank)
		return 0;
	is_code = memchr(span.at, 'x', (size_t)(blank - span.at));
	if (!is_code || event.pid == UINT32_MAX)
		return 0;
	snprintf(path, sizeof(path), "%.*s", (int)(span.end - blank - 1), blank + 1);
	if (!reader->mapped_count || reader->mapped_pid != event.pid)
		reader->mapped_count = MIN(reader->mapped_count + 1, 2);
	reader->mapped_pid = event.pid;
	return replay_mmap(reader->replay, &event, diag);
}

/* "[ exec]: NAME:PID/TID" */
static int take_comm(struct reader *reader, struct span span, struct diag *diag)
{
	const char *colon = memrchr(span.at, ':', span_length(span));
	struct span ids = { colon ? colon + 1 : span.end, span.end };
	uint32_t pid, tid;

	if (!take_pid_and_tid(&ids, "/", &pid, &tid))
		return malformed("the comm event", diag);
	return replay_comm(reader->replay, pid, tid, span_take(&span, " exec"), diag);
}

static int take_record(struct reader *reader, const struct fields *fields, struct diag *diag)
{
	struct replay *replay = reader->replay;
	struct span span = fields->record;
	uint32_t pid, tid, parent;
	uint64_t count;

	if (span_take(&span, "MMAP ") || span_take(&span, "MMAP2 "))
		return take_mmap(reader, span, diag);
	if (span_take(&span, "COMM"))
		return take_comm(reader, span, diag);
	if (span_take(&span, "FORK(")) {
		if (!take_pid_and_tid(&span, ":", &pid, &tid) || !span_take(&span, "):(") ||
		    !span_take_id(&span, &parent))
			return malformed("the fork event", diag);
		return replay_fork(replay, pid, tid, parent, !fields->is_at_time_zero, diag);
	}
	if (span_take(&span, "EXIT(") && take_pid_and_tid(&span, ":", &pid, &tid))
		tasks_exit(&replay->tasks, tid);
	else if (span_take(&span, "LOST lost ") && span_take_decimal(&span, &count))
		replay->report->overrun_count += count;
	return 0;
}

static int choose_task(struct reader *reader, const struct fields *fields, struct diag *diag)
{
	uint32_t pid;

	if (!fields->task_count && reader->mapped_count > 1)
		return diag_fail(diag, -EINVAL,
				 "the sample does not name its process; add pid to perf script -F");
	reader->sample.task = fields->task_count ? fields->tasks[0] : reader->mapped_pid;
	for (size_t i = 1; i < fields->task_count &&
			   !tasks_space(&reader->replay->tasks, reader->sample.task, &pid);
	     i++)
		reader->sample.task = fields->tasks[i];
	return 0;
}

static bool is_named(const struct event *event, struct span name)
{
	size_t length = span_length(name);

	return strlen(event->name) == length + 1 && memcmp(event->name, name.at, length) == 0;
}

static int choose_event(struct reader *reader, struct span name, struct diag *diag)
{
	static const char unnamed[] = "samples";
	struct replay *replay = reader->replay;
	struct event event;

	if (!name.at)
		name = (struct span){ unnamed, unnamed + strlen(unnamed) };
	if (replay->events.count && is_named(&replay->events.items[reader->event], name))
		return 0;
	event = event_named(name.at, span_length(name));
	for (reader->event = 0; reader->event < replay->events.count; reader->event++)
		if (strcmp(replay->events.items[reader->event].name, event.name) == 0)
			return 0;
	return replay_add_event(replay, &event, diag);
}

static void attach_stack(struct reader *reader, struct span stack)
{
	reader->sample.stack = stack.at;
	reader->sample.stack_bytes = (uint32_t)span_length(stack);
	reader->sample.position = reader->line;
	reader->sample.has_stack = true;
	if (!reader->first_depth)
		reader->first_depth = fields_whole_depth(stack);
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
	return replay_sample(reader->replay, &reader->sample, diag);
}

static int open_sample(struct reader *reader, const struct fields *fields, struct diag *diag)
{
	int ret;

	if (!fields->task_count && !fields->has_landmark && !fields->address_count &&
	    !fields->stack.at)
		return diag_fail(diag, -EINVAL, "neither a sample nor an event of perf script");
	reader->sample = (struct sample){ .ip = fields->last_address };
	if (fields->address_count > 1)
		reader->sample.data_address = fields->first_address;
	ret = choose_task(reader, fields, diag);
	if (ret == 0)
		ret = choose_event(reader, fields->event, diag);
	reader->sample.event = (uint16_t)reader->event;
	reader->end_columns = fields->end_columns;
	reader->is_sample_open = true;
	reader->has_frame = false;
	return ret;
}

static bool names_file(struct span frame, const struct object *object)
{
	size_t length = strlen(object->path);
	const char *path;

	if (span_length(frame) < length + 2)
		return false;
	path = frame.end - length - 1;
	return path[-1] == '(' && memcmp(path, object->path, length) == 0;
}

/* The address that the number of a frame stands for, or 0. */
static uint64_t frame_address(struct reader *reader, struct span frame, uint64_t number)
{
	struct replay *replay = reader->replay;
	uint32_t pid;
	const struct space *space = tasks_space(&replay->tasks, reader->sample.task, &pid);
	uint64_t as_address = 0, as_offset = 0;

	for (size_t i = 0; space && i < space->count; i++) {
		const struct mapping *mapping = &space->mappings[i];
		uint64_t place = mapping->start + mapping->to_place;
		bool holds_address = number - mapping->start < mapping->size;
		bool holds_offset = number - place_offset(place) < mapping->size;

		if (!(holds_address || holds_offset) ||
		    !names_file(frame, replay->objects.all.items[place_object(place) - 1]))
			continue;
		as_address = holds_address ? number : as_address;
		as_offset =
			holds_offset ? mapping->start + number - place_offset(place) : as_offset;
	}
	if (!as_address != !as_offset)
		reader->frame_style = as_address ? FRAMES_ADDRESSES : FRAMES_OFFSETS;
	if (reader->frame_style == FRAMES_UNKNOWN)
		return 0;
	return reader->frame_style == FRAMES_ADDRESSES ? as_address : as_offset;
}

/* The first frame is the sampled instruction, and what looked like that was a data address. */
static void take_frame(struct reader *reader, struct span frame, uint64_t number)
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

static bool is_frame(struct span line, uint64_t *number)
{
	if (!span_take(&line, "\t"))
		return false;
	span_skip_blanks(&line);
	return span_take_hex(&line, number) && (line.at == line.end || *line.at == ' ');
}

/* -F srcline breaks a sample's line, and goes on with "  FILE:LINE" or "  DSO[OFFSET]". */
static bool is_source_line(struct span line, const struct fields *fields)
{
	return !fields->task_count && !fields->has_landmark && !fields->record.at &&
	       span_take(&line, "  ") &&
	       (memchr(line.at, ':', span_length(line)) || memchr(line.at, '[', span_length(line)));
}

/* Whether the line has more of the open sample: its source line, or the stack after its frames. */
static bool continues_sample(const struct reader *reader, struct span line,
			     const struct fields *fields)
{
	struct span rest = line;

	span_skip_blanks(&rest);
	return reader->is_sample_open &&
	       ((reader->has_frame && fields->stack.at == rest.at) || is_source_line(line, fields));
}

static int take_line(struct reader *reader, struct span line, struct diag *diag)
{
	struct span rest = line;
	struct fields fields;
	uint64_t number;
	int ret = 0;

	if (reader->is_sample_open && is_frame(line, &number)) {
		take_frame(reader, line, number);
		return 0;
	}
	if (span_take(&rest, "# cpuid : ")) {
		char cpuid[64];

		snprintf(cpuid, sizeof(cpuid), "%.*s", (int)span_length(rest), rest.at);
		replay_set_cpu(reader->replay, cpuid);
	}
	span_skip_blanks(&rest);
	if (rest.at == rest.end || is_comment(line))
		return close_sample(reader, diag);
	fields_split(line, &fields);
	if (!continues_sample(reader, line, &fields)) {
		ret = close_sample(reader, diag);
		if (ret == 0)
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
	struct source *source = reader->replay->source;
	uint64_t end = source->offset + BATCH_BYTES;
	int ret = 0;

	while (ret == 0 && source->offset < end) {
		const char *at = (const char *)source->data;
		const char *newline = memchr(at, '\n', MIN(source->length, SCRIPT_MAX_LINE_BYTES));

		if (!newline && source->length < SCRIPT_MAX_LINE_BYTES)
			break;
		reader->line++;
		if (newline) {
			ret = take_line(reader,
					trim((struct span){ at, newline }, reader->line == 1),
					diag);
			source_consume(source, (size_t)(newline + 1 - at));
		} else {
			ret = diag_fail(diag, -E2BIG, "longer than %d MiB",
					SCRIPT_MAX_LINE_BYTES >> 20);
		}
	}
	if (ret < 0)
		return diag_wrap(diag, ret, "line %" PRIu64, reader->line);
	ret = replay_count(reader->replay, diag);
	source_release(source, source->offset);
	/* The next read moves the lines. */
	return ret < 0 || source->is_mapped ? ret : counter_wait(&reader->replay->counter, diag);
}

/* Whether @line ends as a whole line does. A cut seldom falls at such a place. */
static bool looks_whole(const struct reader *reader, struct span line)
{
	struct fields fields;
	size_t depth;

	if (line.at == line.end || is_comment(line))
		return true;
	fields_split(line, &fields);
	if (fields.record.at)
		return span_take(&fields.record, "EXIT(") && line.end[-1] == ')';
	if (!fields.stack.at && reader->first_depth)
		return false;
	if (!fields.stack.at)
		return line.end[-1] == ')' || fields.end_columns >= MAX(reader->end_columns, 1);
	depth = fields_whole_depth(fields.stack);
	return depth && (depth >= reader->first_depth || reader->first_depth < HARDWARE_MIN_DEPTH);
}

/* perf ends every line, but editors and shells may drop the last line feed. */
static int take_unended_line(struct reader *reader, struct diag *diag)
{
	const struct source *source = reader->replay->source;
	const char *at = (const char *)source->data;
	struct span line = trim((struct span){ at, at + source->length }, !reader->line);
	int ret;

	reader->line++;
	if (!looks_whole(reader, line)) {
		diag_set(diag,
			 "line %" PRIu64 ", offset %" PRIu64
			 ": the recording is cut short: this line has no end",
			 reader->line, source->offset);
		return replay_cut(reader->replay, diag);
	}
	ret = take_line(reader, line, diag);
	return ret < 0 ? diag_wrap(diag, ret, "line %" PRIu64, reader->line)
		       : replay_count(reader->replay, diag);
}

int script_read(struct replay *replay, struct diag *diag)
{
	struct reader reader = { .replay = replay };
	struct source *source = replay->source;
	uint64_t before;
	int ret;

	replay->counter.parse = fields_parse_stack;
	replay->cpu = CPU_OTHER;
	do {
		before = source->offset;
		ret = source_fill(source, SCRIPT_MAX_LINE_BYTES, diag);
		if (ret == 0)
			ret = take_lines(&reader, diag);
	} while (ret == 0 && source->offset > before);
	if (ret == 0 && source->length)
		ret = take_unended_line(&reader, diag);
	if (ret == 0)
		ret = close_sample(&reader, diag);
	return ret < 0 ? ret : counter_wait(&replay->counter, diag);
}
