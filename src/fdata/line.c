#include "fdata/line.h"

#include "base/text.h"

#define SAMPLES_WORD "no_lbr"
#define TRANSLATED_WORD "boltedcollection"

/* Adds to @header, if @line is a header line. Events that do not fit are left off. */
static bool parse_header(struct word line, struct fdata_header *header)
{
	struct word word = word_take(&line);
	char *end = header->events;

	if (word_is(word, TRANSLATED_WORD) && !word_take(&line).length) {
		header->is_translated = true;
		return true;
	}
	if (!word_is(word, SAMPLES_WORD))
		return false;
	header->has_samples = true;
	memset(header->events, 0, sizeof(header->events));
	for (word = word_take(&line); word.length; word = word_take(&line)) {
		if (word.length + 2 > (size_t)(header->events + sizeof(header->events) - end))
			break;
		if (end > header->events)
			*end++ = ' ';
		end = mempcpy(end, word.text, word.length);
	}
	text_sanitize(header->events);
	return true;
}

static bool is_kind(struct word word, char first, char last)
{
	return word.length == 1 && *word.text >= first && *word.text <= last;
}

bool fdata_probe(const void *data, size_t length, struct fdata_header *header)
{
	const char *text = data, *end = text + length;

	*header = (struct fdata_header){ 0 };
	while (text < end) {
		bool is_whole = memchr(text, '\n', (size_t)(end - text));
		struct word line = { text, (size_t)(end - text) }, first;

		if (is_whole)
			line = line_take(&text, end);
		else
			text = end;
		if (parse_header(line, header))
			continue;
		first = word_take(&line);
		if (is_kind(first, '0', '5'))
			return true;
		if (first.length)
			break;
	}
	return header->has_samples || header->is_translated;
}

/* Unlike a word, a name may start with #, and holds the blanks that have a backslash. */
static struct word name_take(struct word *line)
{
	const char *at = line->text, *end = at + line->length, *start;

	while (at < end && is_blank(*at))
		at++;
	start = at;
	at += strcspn(at, " \t\r\n\\");
	while (*at == '\\' && end - at >= 2 && at[1])
		at += 2 + strcspn(at + 2, " \t\r\n\\");
	*line = (struct word){ at, (size_t)(end - at) };
	return (struct word){ start, (size_t)(at - start) };
}

static int refuse_short(enum fdata_shape shape, struct diag *diag)
{
	static const char *const usages[] = {
		[FDATA_BRANCH] = "a branch is KIND NAME OFFSET KIND NAME OFFSET MISPREDICTS COUNT",
		[FDATA_SAMPLE] = "after no_lbr, a sample is KIND NAME OFFSET COUNT",
		[FDATA_MEMORY] = "a memory sample is KIND NAME OFFSET KIND NAME OFFSET COUNT",
	};

	return diag_fail(diag, -EINVAL, "the record is cut off or malformed; %s", usages[shape]);
}

static int parse_location(struct word *line, enum fdata_shape shape, struct fdata_location *out,
			  struct diag *diag)
{
	char first_kind = shape == FDATA_MEMORY ? '3' : '0';
	struct word kind = word_take(line), offset;

	out->name = name_take(line);
	offset = word_take(line);
	if (!is_kind(kind, first_kind, (char)(first_kind + 2)) || !offset.length ||
	    !is_blank(out->name.text[out->name.length]))
		return refuse_short(shape, diag);
	out->kind = *kind.text;
	if (word_hex(offset, &out->offset) < 0)
		return diag_fail(diag, -EINVAL, "'%.*s' is no hexadecimal offset",
				 WORD_QUOTE(offset));
	return 0;
}

static int parse_locations(struct word *line, struct fdata_record *record, struct diag *diag)
{
	int ret = parse_location(line, record->shape, &record->from, diag);

	if (ret < 0 || record->shape == FDATA_SAMPLE)
		return ret;
	return parse_location(line, record->shape, &record->to, diag);
}

static int parse_count(struct word *line, enum fdata_shape shape, uint64_t *out, struct diag *diag)
{
	struct word word = word_take(line);
	int ret = word_decimal(word, out);

	if (!word.length)
		return refuse_short(shape, diag);
	if (ret < 0)
		return diag_fail(diag, ret, "'%.*s' is no count from 0 to 2^63-1",
				 WORD_QUOTE(word));
	return 0;
}

static int parse_record(struct word line, struct fdata_record *record, struct diag *diag)
{
	int ret = parse_locations(&line, record, diag);

	if (ret < 0)
		return ret;
	if (record->shape == FDATA_BRANCH)
		ret = parse_count(&line, record->shape, &record->mispreds, diag);
	if (ret < 0)
		return ret;
	ret = parse_count(&line, record->shape, &record->count, diag);
	if (ret < 0)
		return ret;
	return word_take(&line).length ? refuse_short(record->shape, diag) : 0;
}

int fdata_parse_line(struct word line, const struct fdata_header *header, struct fdata_record *out,
		     struct diag *diag)
{
	struct word rest = line, first = word_take(&rest);
	struct fdata_header repeated;

	*out = (struct fdata_record){ 0 };
	if (!first.length)
		return 0;
	if (memchr(line.text, '\0', line.length))
		return diag_fail(diag, -EINVAL, "this is binary data or UTF-16, not UTF-8 text");
	if (is_kind(first, '0', '5')) {
		out->shape = fdata_shape_of(header, *first.text);
		return parse_record(line, out, diag);
	}
	repeated = *header;
	if (!parse_header(line, &repeated))
		return diag_fail(diag, -EINVAL, "'%.*s' starts no record of fdata",
				 WORD_QUOTE(first));
	if (repeated.has_samples != header->has_samples ||
	    repeated.is_translated != header->is_translated)
		return diag_fail(diag, -EINVAL, "'%.*s' follows records of another kind",
				 WORD_QUOTE(first));
	return 0;
}

static void write_location(const struct fdata_location *location, struct writer *out)
{
	char *at = writer_reserve(out, location->name.length + PUT_NUMBER_MAX + 4);

	if (!at)
		return;
	*at++ = location->kind;
	*at++ = ' ';
	at = mempcpy(at, location->name.text, location->name.length);
	*at++ = ' ';
	at = put_hex(at, location->offset);
	*at++ = ' ';
	writer_commit(out, at);
}

void fdata_write_key(const struct fdata_record *record, struct writer *out)
{
	write_location(&record->from, out);
	if (record->shape != FDATA_SAMPLE)
		write_location(&record->to, out);
}

void fdata_parse_key(struct word key, const struct fdata_header *header, struct fdata_record *out)
{
	struct diag diag;
	int ret;

	*out = (struct fdata_record){ .shape = fdata_shape_of(header, *key.text) };
	ret = parse_locations(&key, out, &diag);
	assert(ret == 0);
}

/* llvm-bolt reads these two in no other order. */
void fdata_write_header(const struct fdata_header *header, struct writer *out)
{
	if (header->has_samples)
		writer_printf(out, SAMPLES_WORD "%s%s\n", *header->events ? " " : "",
			      header->events);
	if (header->is_translated)
		writer_text(out, TRANSLATED_WORD "\n");
}
