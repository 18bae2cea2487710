#include "binary/unwind.h"

#include "base/cursor.h"
#include "base/sort.h"

/* Pointer encodings, DW_EH_PE_*. */
enum {
	ENCODING_FORMAT = 0x0f,
	ENCODING_SIGNED = 0x08,
	ENCODING_BASE = 0x70,
	ENCODING_PC_RELATIVE = 0x10,
	ENCODING_OMITTED = 0xff,
};

/* Longer than any that the format defines. */
#define MAX_AUGMENTATION 16

struct cie {
	uint64_t offset;
	bool is_known;
	bool has_augmentation;
	uint8_t address_encoding, lsda_encoding;
};

static uint64_t read_number(struct cursor *cursor, uint8_t encoding)
{
	static const uint8_t sizes[8] = { 8, 0, 2, 4, 8 };
	unsigned size = sizes[encoding & 7], unused_bits = 64 - 8 * size;
	uint64_t value;

	if ((encoding & 7) == 1)
		return encoding & ENCODING_SIGNED ? (uint64_t)cursor_sleb(cursor)
						  : cursor_uleb(cursor);
	if (!size) {
		cursor_fail(cursor);
		return 0;
	}
	value = cursor_uint(cursor, size);
	if (encoding & ENCODING_SIGNED)
		value = (uint64_t)((int64_t)(value << unused_bits) >> unused_bits);
	return value;
}

/* @cursor is inside @section. A zero stays null in any encoding. */
static uint64_t read_pointer(struct cursor *cursor, const struct section *section, uint8_t encoding)
{
	uint64_t here = section->address + (uint64_t)(cursor->at - section->bytes);
	uint64_t value = read_number(cursor, encoding);

	if ((encoding & ENCODING_BASE) > ENCODING_PC_RELATIVE)
		cursor_fail(cursor);
	return value && (encoding & ENCODING_PC_RELATIVE) ? here + value : value;
}

static struct cursor cursor_from(const struct section *section, uint64_t offset)
{
	struct cursor cursor = cursor_over(section->bytes, section->size);

	cursor_take(&cursor, offset);
	return cursor;
}

/* Steps over a CIE or FDE, and returns its contents after the length. */
static struct cursor take_entry(struct cursor *cursor)
{
	uint64_t length = cursor_uint(cursor, 4);
	const uint8_t *body;

	if (length == UINT32_MAX)
		length = cursor_uint(cursor, 8);
	body = cursor_take(cursor, length);
	return cursor_over(body, body ? length : 0);
}

static struct cie read_cie(const struct section *section, uint64_t offset)
{
	struct cie cie = { .offset = offset, .lsda_encoding = ENCODING_OMITTED };
	struct cursor outer = cursor_from(section, offset), body = take_entry(&outer);
	uint64_t id = cursor_uint(&body, 4), version = cursor_uint(&body, 1);
	const char *letters;

	if (id || body.failed || !memchr(body.at, 0, MIN(cursor_left(&body), MAX_AUGMENTATION)))
		return cie;
	letters = cursor_string(&body);
	cursor_uleb(&body);    /* code alignment */
	cursor_sleb(&body);    /* data alignment */
	read_number(&body, 1); /* the return register: below 128, so its version does not matter */
	cie.has_augmentation = *letters == 'z';
	if (cie.has_augmentation)
		cursor_uleb(&body);
	for (letters += cie.has_augmentation; *letters; letters++) {
		if (*letters == 'R')
			cie.address_encoding = (uint8_t)cursor_uint(&body, 1);
		else if (*letters == 'L')
			cie.lsda_encoding = (uint8_t)cursor_uint(&body, 1);
		else if (*letters == 'P')
			read_number(&body, (uint8_t)cursor_uint(&body, 1));
		else if (!strchr("SBG", *letters))
			return cie;
	}
	cie.is_known = !body.failed && (version == 1 || version == 3);
	return cie;
}

static bool read_frame(struct cursor *body, const struct section *section, const struct cie *cie,
		       struct frame *frame)
{
	frame->address = read_pointer(body, section, cie->address_encoding);
	frame->size = read_number(body, cie->address_encoding & ENCODING_FORMAT);
	frame->lsda = 0;
	if (cie->has_augmentation && cursor_uleb(body) && cie->lsda_encoding != ENCODING_OMITTED)
		frame->lsda = read_pointer(body, section, cie->lsda_encoding);
	return !body->failed && frame->address;
}

static int read_entries(const struct section *section, struct frame_list *frames, struct diag *diag)
{
	struct cursor cursor = cursor_from(section, 0);
	struct cie cie = { .offset = UINT64_MAX };

	/* An empty entry does not end the section: BOLT appends a whole table to another. */
	while (cursor_left(&cursor) >= 4) {
		size_t start = (size_t)(cursor.at - section->bytes);
		struct cursor body = take_entry(&cursor);
		struct frame frame;
		uint64_t back;

		if (cursor.failed)
			return diag_fail(
				diag, -ENOEXEC,
				"malformed ELF file: .eh_frame is cut short at offset %#zx", start);
		start = (size_t)(body.at - section->bytes);
		back = cursor_uint(&body, 4);
		if (!back || back > start)
			continue;
		if (cie.offset != start - back)
			cie = read_cie(section, start - back);
		if (cie.is_known && read_frame(&body, section, &cie, &frame) &&
		    vec_push(frames, frame) < 0)
			return diag_nomem(diag);
	}
	return 0;
}

/* Of the frames with one start, the first that has a size counts. */
static int sort_frames(const struct frame_list *unsorted, struct frame_list *frames,
		       struct diag *diag)
{
	struct sort_pair *order = calloc(unsorted->count + 1, sizeof(*order));

	for (size_t i = 0; order && i < unsorted->count; i++)
		order[i] = (struct sort_pair){ unsorted->items[i].address, i };
	if (!order || sort_pairs(order, unsorted->count) < 0 ||
	    vec_reserve(frames, unsorted->count) < 0) {
		free(order);
		return diag_nomem(diag);
	}
	for (size_t i = 0; i < unsorted->count; i++) {
		const struct frame *frame = &unsorted->items[order[i].value];

		if (!i || order[i].key != order[i - 1].key)
			frames->items[frames->count++] = *frame;
		else if (!frames->items[frames->count - 1].size)
			frames->items[frames->count - 1] = *frame;
	}
	free(order);
	return 0;
}

int unwind_read_frames(const struct section *section, struct frame_list *frames, struct diag *diag)
{
	struct frame_list unsorted = { 0 };
	int ret;

	if (!section || !section->bytes)
		return 0;
	ret = read_entries(section, &unsorted, diag);
	if (ret < 0)
		goto out;
	image_release(section->bytes, section->size);
	ret = sort_frames(&unsorted, frames, diag);
out:
	vec_free(&unsorted);
	return ret;
}

void unwind_landing_pads(const struct section *section, struct frame frame,
			 void (*found)(void *context, uint64_t pad), void *context)
{
	uint64_t base = frame.address, length;
	struct cursor cursor;
	uint8_t encoding;

	if (!section || !section->bytes)
		return;
	cursor = cursor_from(section, frame.lsda - section->address);
	encoding = (uint8_t)cursor_uint(&cursor, 1);
	if (encoding != ENCODING_OMITTED)
		base = read_pointer(&cursor, section, encoding);
	if (cursor_uint(&cursor, 1) != ENCODING_OMITTED)
		cursor_uleb(&cursor); /* where the types are */
	encoding = (uint8_t)cursor_uint(&cursor, 1);
	length = cursor_uleb(&cursor);
	cursor = cursor_over(cursor.at, MIN(length, cursor_left(&cursor)));
	/* Each call site takes a byte of code at least, however many functions share the table. */
	for (uint64_t sites = 0; sites < frame.size && cursor_left(&cursor); sites++) {
		uint64_t pad;

		read_number(&cursor, encoding); /* the call site's start */
		read_number(&cursor, encoding); /* and its length */
		pad = read_number(&cursor, encoding);
		cursor_uleb(&cursor); /* the action */
		if (pad && !cursor.failed)
			found(context, base + pad);
	}
}
