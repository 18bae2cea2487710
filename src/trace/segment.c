/*
 * A segment is: the version (1 byte), the number of traces (ULEB), the traces, and the XXH3 of all
 * that (8 bytes).
 *
 * A trace is a control byte and five numbers, each relative to what came before:
 *
 *	branch    the distance from the previous trace's branch
 *	from      zigzag distance from the branch, or from the previous `from` of the same branch
 *	to        0 for TRACE_NONE, 1 for TRACE_UNKNOWN, else 2 + the distance from `from`;
 *	          shifted left by one, over is_return
 *	count
 *	mispreds  ULEB, if CONTROL_MISPREDS is set
 *
 * The control byte gives the widths of the first four, so that reading them takes no branch. A
 * trace that does not fit those widths is CONTROL_WIDE, followed by ULEBs: branch, from, the
 * zigzag distance to `to`, count, and mispreds shifted left over is_return.
 */
#include "trace/segment.h"

#include "base/cursor.h"
#include "base/hash.h"
#include "base/pages.h"

enum {
	SEGMENT_VERSION = 1,
	CHECKSUM_BYTES = 8,
	TRACE_MAX_BYTES = 1 + 5 * 10,

	CONTROL_BRANCH_MASK = 3, /* 0 to 2 bytes */
	CONTROL_WIDE = 3,
	CONTROL_FROM_SHIFT = 2, /* 1 to 4 bytes */
	CONTROL_TO_SHIFT = 4,	/* 1 or 2 bytes */
	CONTROL_MISPREDS = 1 << 5,
	CONTROL_COUNT_SHIFT = 6, /* 1, 2, 4 or 8 bytes */

	/* The codes below this are TRACE_NONE and TRACE_UNKNOWN, plus one. */
	TO_FIRST_DISTANCE = 2,

	/* Traces that are given room in the output at a time. */
	ENCODE_TRACES = 64,
	/* Traces that a node of a merge holds at a time. */
	NODE_TRACES = 128,
};

static uint64_t zigzag(uint64_t distance)
{
	return distance << 1 ^ -(distance >> 63);
}

static uint64_t unzigzag(uint64_t code)
{
	return code >> 1 ^ -(code & 1);
}

/* The kinds of traces follow no pattern, so a branch in the place of this would often miss. */
static uint64_t choose(bool condition, uint64_t if_true, uint64_t if_false)
{
	return if_false ^ ((if_true ^ if_false) & -(uint64_t)condition);
}

static unsigned bytes_needed(uint64_t value)
{
	return (unsigned)(71 - __builtin_clzll(value | 1)) / 8;
}

/* Writes eight bytes, and keeps @bytes of them. */
static char *put_fixed(char *at, uint64_t value, unsigned bytes)
{
	memcpy(at, &value, sizeof(value));
	return at + bytes;
}

static char *put_wide(char *at, const struct trace *trace, uint64_t branch, uint64_t from)
{
	*at++ = CONTROL_WIDE;
	at = put_uleb(put_uleb(at, branch), from);
	at = put_uleb(put_uleb(at, zigzag(trace->to - trace->from)), trace->count);
	return put_uleb(at, (uint64_t)trace->mispreds << 1 | trace->is_return);
}

static char *put_trace(char *at, const struct trace *trace, const struct trace *previous)
{
	static const uint8_t count_codes[] = { 0, 0, 1, 2, 2, 3, 3, 3, 3 };
	uint64_t branch = trace->branch - previous->branch;
	uint64_t from = zigzag(trace->from - choose(branch, trace->branch, previous->from));
	uint64_t to = MIN(trace->to - trace->from, UINT16_MAX) + TO_FIRST_DISTANCE;
	unsigned branch_bytes = (branch > 0) + (branch > UINT8_MAX),
		 from_bytes = bytes_needed(from);
	unsigned count_code = count_codes[bytes_needed(trace->count)], to_bytes;

	to = choose(trace->to + 1 < TO_FIRST_DISTANCE, trace->to + 1, to);
	to = to << 1 | trace->is_return;
	to_bytes = 1 + (to > UINT8_MAX);
	if (unlikely((branch | to) >> 16 | from >> 32))
		return put_wide(at, trace, branch, from);
	*at++ = (char)(branch_bytes | (from_bytes - 1) << CONTROL_FROM_SHIFT |
		       (to_bytes - 1) << CONTROL_TO_SHIFT |
		       (trace->mispreds ? CONTROL_MISPREDS : 0) |
		       count_code << CONTROL_COUNT_SHIFT);
	at = put_fixed(at, branch, branch_bytes);
	at = put_fixed(at, from, from_bytes);
	at = put_fixed(at, to, to_bytes);
	at = put_fixed(at, trace->count, 1U << count_code);
	return trace->mispreds ? put_uleb(at, trace->mispreds) : at;
}

int segment_encode(const struct trace *traces, size_t count, struct writer *out)
{
	struct trace previous = { 0 };
	size_t start = out->length;
	uint64_t checksum;

	writer_bytes(out, &(uint8_t){ SEGMENT_VERSION }, 1);
	writer_uleb(out, count);
	for (size_t i = 0; i < count;) {
		size_t end = MIN(i + ENCODE_TRACES, count);
		char *at = writer_reserve(out, (end - i) * TRACE_MAX_BYTES);

		if (!at)
			break;
		for (; i < end; i++) {
			at = put_trace(at, &traces[i], &previous);
			previous = traces[i];
		}
		writer_commit(out, at);
	}
	if (!writer_reserve(out, sizeof(checksum)))
		return out->error;
	checksum = XXH3_64bits(out->data + start, out->length - start);
	writer_bytes(out, &checksum, sizeof(checksum));
	return out->error;
}

struct reader {
	/* Ends before the checksum, so a load of eight bytes from inside it stays in the segment.
	 */
	struct cursor cursor;
	uint64_t left;
	struct trace previous;
	bool has_previous;
};

static int damaged(struct diag *diag, const char *how)
{
	return diag_fail(diag, -EBADMSG, "a segment is damaged: %s", how);
}

static int reader_open(struct reader *reader, const struct segment *segment, struct diag *diag)
{
	size_t length = segment->length - CHECKSUM_BYTES;
	uint64_t version;

	if (segment->length <= CHECKSUM_BYTES ||
	    XXH3_64bits(segment->data, length) != load_u64((const char *)segment->data + length))
		return damaged(diag, "its checksum is wrong");
	*reader = (struct reader){ .cursor = cursor_over(segment->data, length) };
	version = cursor_uint(&reader->cursor, 1);
	if (version != SEGMENT_VERSION)
		return diag_fail(diag, -EPROTONOSUPPORT,
				 "a segment has format %d, and this lbrd reads only %d",
				 (int)version, SEGMENT_VERSION);
	reader->left = cursor_uleb(&reader->cursor);
	if (reader->cursor.failed || reader->left > cursor_left(&reader->cursor))
		return damaged(diag, "it is cut short");
	return 0;
}

static uint64_t take_fixed(const uint8_t **at, unsigned bytes)
{
	static const uint64_t masks[] = { 0, 0xff, 0xffff, 0xffffff, UINT32_MAX, [8] = UINT64_MAX };
	uint64_t value = load_u64(*at) & masks[bytes];

	*at += bytes;
	return value;
}

static void move_to(struct trace *trace, uint64_t branch, uint64_t from)
{
	trace->branch += branch;
	trace->from = choose(branch, trace->branch, trace->from) + unzigzag(from);
}

static void read_wide(struct cursor *cursor, struct trace *trace)
{
	uint64_t branch = cursor_uleb(cursor), flagged;

	move_to(trace, branch, cursor_uleb(cursor));
	trace->to = trace->from + unzigzag(cursor_uleb(cursor));
	trace->count = cursor_uleb(cursor);
	flagged = cursor_uleb(cursor);
	trace->mispreds = flagged >> 1;
	trace->is_return = flagged & 1;
}

static void read_narrow(struct cursor *cursor, unsigned control, struct trace *trace)
{
	unsigned branch_bytes = control & CONTROL_BRANCH_MASK;
	unsigned from_bytes = (control >> CONTROL_FROM_SHIFT & 3) + 1;
	unsigned to_bytes = (control >> CONTROL_TO_SHIFT & 1) + 1;
	unsigned count_bytes = 1U << (control >> CONTROL_COUNT_SHIFT);
	const uint8_t *at = cursor_take(cursor, branch_bytes + from_bytes + to_bytes + count_bytes);
	uint64_t branch, to;

	if (!at)
		return;
	branch = take_fixed(&at, branch_bytes);
	move_to(trace, branch, take_fixed(&at, from_bytes));
	to = take_fixed(&at, to_bytes);
	trace->count = take_fixed(&at, count_bytes);
	trace->mispreds = control & CONTROL_MISPREDS ? cursor_uleb(cursor) : 0;
	trace->is_return = to & 1;
	to >>= 1;
	trace->to = to - 1 + choose(to >= TO_FIRST_DISTANCE, trace->from - 1, 0);
}

/* Decodes up to @room traces. Damage fails the cursor and ends the segment. */
static size_t reader_read(struct reader *reader, struct trace *out, size_t room)
{
	size_t count = MIN(room, reader->left);
	struct cursor cursor = reader->cursor;
	struct trace trace = reader->previous;
	bool is_sound = true, is_first = !reader->has_previous;

	for (size_t i = 0; i < count; i++, is_first = false) {
		unsigned control = (unsigned)cursor_uint(&cursor, 1);
		struct trace previous = trace;

		if (unlikely((control & CONTROL_BRANCH_MASK) == CONTROL_WIDE))
			read_wide(&cursor, &trace);
		else
			read_narrow(&cursor, control, &trace);
		is_sound &= (trace_is_before(&previous, &trace) | is_first) &
			    (trace.count <= COUNT_MAX);
		out[i] = trace;
	}
	reader->left -= count;
	if (!is_sound || (!reader->left && cursor_left(&cursor)))
		cursor_fail(&cursor);
	reader->cursor = cursor;
	reader->previous = trace;
	reader->has_previous = true;
	return cursor.failed ? 0 : count;
}

int segment_check(const struct segment *segment, uint64_t *count, struct diag *diag)
{
	struct reader reader;
	int ret = reader_open(&reader, segment, diag);

	if (ret < 0)
		return ret;
	*count = reader.left;
	return 0;
}

static int check_reader(const struct reader *reader, struct diag *diag)
{
	return reader->cursor.failed ? damaged(diag, "its traces are malformed") : 0;
}

int segment_decode(const struct segment *segment, struct trace_list *list, struct diag *diag)
{
	struct reader reader;
	int ret = reader_open(&reader, segment, diag);

	if (ret < 0)
		return ret;
	if (vec_reserve(list, reader.left + 1) < 0)
		return diag_nomem(diag);
	list->count += reader_read(&reader, list->items + list->count, reader.left);
	return check_reader(&reader, diag);
}

/*
 * A merge is a binary tree. A leaf decodes a segment, and an inner node merges its two children.
 * Traces move up a bufferful at a time, so only the result is ever written beyond the cache.
 */
struct node {
	struct node *children[2]; /* NULL in a leaf */
	struct reader reader;
	const struct trace *at, *end; /* made, and not yet taken by the parent */
	bool is_drained;
	struct trace buffer[NODE_TRACES];
};

static size_t node_read(struct node *node, struct trace *out, size_t room);

static size_t node_available(struct node *node)
{
	if (node->at == node->end && !node->is_drained) {
		node->at = node->buffer;
		node->end = node->buffer + node_read(node, node->buffer, NODE_TRACES);
		node->is_drained = node->at == node->end;
	}
	return (size_t)(node->end - node->at);
}

/* Merges until one of the three buffers ends. */
static struct trace *merge_buffers(struct node *left, struct node *right, struct trace *out,
				   const struct trace *end)
{
	const struct trace *a = left->at, *a_end = left->end, *b = right->at, *b_end = right->end;

	for (; a < a_end && b < b_end && out < end; out++) {
		if (trace_same_key(a, b)) {
			*out = *a++;
			trace_add(out, b++);
		} else {
			bool a_is_next = trace_is_before(a, b);

			*out = *(a_is_next ? a : b);
			a += a_is_next;
			b += !a_is_next;
		}
	}
	left->at = a;
	right->at = b;
	return out;
}

/* Gives fewer than @room traces only at the end. */
static size_t node_read(struct node *node, struct trace *out, size_t room)
{
	struct node *left = node->children[0], *right = node->children[1];
	struct trace *at = out, *end = out + room;

	if (!left)
		return reader_read(&node->reader, out, room);
	while (at < end) {
		size_t in_left = node_available(left), in_right = node_available(right);
		size_t count = MIN(in_left + in_right, (size_t)(end - at));
		struct node *rest = in_left ? left : right;

		if (!count)
			break;
		if (in_left && in_right) {
			at = merge_buffers(left, right, at, end);
		} else {
			at = mempcpy(at, rest->at, count * sizeof(*at));
			rest->at += count;
		}
	}
	return (size_t)(at - out);
}

/* Reads the root to its end. The result has between @least and @most traces. */
static int drain(struct node *root, size_t least, size_t most, struct trace_list *out)
{
	size_t room, got;

	/* Segments of one binary mostly overlap, and room that stays untouched costs nothing. */
	if (vec_reserve(out, MIN(most, 2 * least) + 1) < 0)
		return -ENOMEM;
	pages_prefer_huge(out->items, least * sizeof(*out->items));
	do {
		if (vec_reserve(out, 1) < 0)
			return -ENOMEM;
		room = out->capacity - out->count;
		got = node_read(root, out->items + out->count, room);
		out->count += got;
	} while (got == room);
	return 0;
}

/* @nodes is a heap, whose last @leaves nodes have the segments and then @sum, if that has any. */
static int merge_tree(struct node *nodes, size_t leaves, const struct segment *segments,
		      size_t count, const struct trace_list *sum, struct trace_list *out,
		      struct diag *diag)
{
	struct node *leaf = nodes + leaves - 1;
	size_t least = sum->count, most = sum->count;

	for (size_t i = 0; i + 1 < leaves; i++) {
		nodes[i].children[0] = &nodes[2 * i + 1];
		nodes[i].children[1] = &nodes[2 * i + 2];
	}
	for (size_t i = 0; i < count; i++) {
		int ret = reader_open(&leaf[i].reader, &segments[i], diag);

		if (ret < 0)
			return ret;
		least = MAX(least, leaf[i].reader.left);
		most += leaf[i].reader.left;
	}
	if (sum->count) {
		leaf[count].at = sum->items;
		leaf[count].end = sum->items + sum->count;
		leaf[count].is_drained = true;
	}
	if (drain(nodes, least, most, out) < 0)
		return diag_nomem(diag);
	for (size_t i = 0; i < count; i++) {
		int ret = check_reader(&leaf[i].reader, diag);

		if (ret < 0)
			return ret;
	}
	return 0;
}

int segment_merge(const struct segment *segments, size_t count, struct trace_list *sum,
		  struct diag *diag)
{
	size_t leaves = count + (sum->count > 0);
	struct trace_list merged = { 0 };
	struct node *nodes;
	int ret;

	if (!count)
		return 0;
	nodes = calloc(2 * leaves - 1, sizeof(*nodes));
	if (!nodes)
		return diag_nomem(diag);
	ret = merge_tree(nodes, leaves, segments, count, sum, &merged, diag);
	free(nodes);
	if (ret < 0) {
		vec_free(&merged);
		return ret;
	}
	vec_free(sum);
	*sum = merged;
	return 0;
}
