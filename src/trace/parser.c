#include "trace/parser.h"

#include "base/hash.h"
#include "base/text.h"
#include "trace/scan.h"

enum {
	BRANCH,
	FROM,
	TO,
	SLOTS
};

/* What one letter means. Its locations fill the slots from `first` on. */
struct shape {
	const char *usage;
	enum trace_kind kind;
	uint8_t first, locations;
	bool takes_mispreds;
	uint64_t branch, to; /* where no location fills them */
};

static const struct shape shapes[128] = {
	['T'] = { "T BRANCH FROM TO COUNT [MISPREDICTS]", TRACE_BRANCHES, BRANCH, 3, true, 0, 0 },
	['R'] = { "R RETURN FROM TO COUNT [MISPREDICTS]", TRACE_BRANCHES, BRANCH, 3, true, 0, 0 },
	['B'] = { "B BRANCH FROM COUNT [MISPREDICTS]", TRACE_BRANCHES, BRANCH, 2, true, 0,
		  TRACE_NONE },
	['F'] = { "F FROM TO COUNT", TRACE_BRANCHES, FROM, 2, false, TRACE_NONE, 0 },
	['f'] = { "f FROM TO COUNT", TRACE_BRANCHES, FROM, 2, false, TRACE_EXTERNAL, 0 },
	['r'] = { "r FROM TO COUNT", TRACE_BRANCHES, FROM, 2, false, TRACE_EXTERNAL_RETURN, 0 },
	['S'] = { "S ADDRESS COUNT", TRACE_SAMPLES, FROM, 1, false, 0, 0 },
	['M'] = { "M INSTRUCTION ADDRESS COUNT", TRACE_MEMORY, FROM, 2, false, 0, 0 },
	['O'] = { "O BRANCH NEXT COUNT", TRACE_OUTCOMES, FROM, 2, false, 0, 0 },
};

struct record {
	const struct shape *shape;
	bool is_return;
	uint64_t addresses[SLOTS];
	/* NULL where there is no prefix, or the address is 0 or magic and so in no binary. */
	struct parser_name *names[SLOTS];
	uint64_t count, mispreds;
};

/* One spelling of a name. */
struct parser_prefix {
	UT_hash_handle hh;
	struct parser_name name;
	bool is_own;
	size_t length;
	char text[ID_TEXT_SIZE + 2];
};

static bool has_id(const struct parser_name *name)
{
	return name->id.text[0];
}

static int too_many_names(struct diag *diag)
{
	return diag_fail(diag, -ERANGE, "more than %d binaries and events are named",
			 PARSER_MAX_NAMES);
}

static int add_prefix(struct parser *parser, struct word text, struct parser_prefix **out,
		      struct diag *diag)
{
	struct id bare = id_bare(&parser->own.id);
	struct parser_prefix *prefix;
	struct diag not_an_id;

	if (HASH_COUNT(parser->prefixes) == PARSER_MAX_NAMES)
		return too_many_names(diag);
	prefix = calloc(1, sizeof(*prefix));
	if (!prefix)
		return diag_nomem(diag);
	prefix->length = text.length;
	memcpy(prefix->text, text.text, text.length);
	/* A recording knows a BOLTed binary by its bare build-id. */
	if (id_parse(text.text, text.length, &prefix->name.id, &not_an_id) == 0)
		prefix->is_own = id_equal(&prefix->name.id, &parser->own.id) ||
				 id_equal(&prefix->name.id, &bare);
	HASH_ADD_KEYPTR(hh, parser->prefixes, prefix->text, prefix->length, prefix);
	if (!hash_holds(prefix)) {
		free(prefix);
		return diag_nomem(diag);
	}
	*out = prefix;
	return 0;
}

static int find_name(struct parser *parser, struct word text, struct parser_name **out,
		     struct diag *diag)
{
	struct parser_prefix *prefix = parser->latest_prefix;

	/* Text that is too long for an id means what X does. */
	if (text.length > sizeof(prefix->text))
		text = (struct word){ "X", 1 };
	if (!prefix || prefix->length != text.length ||
	    memcmp(prefix->text, text.text, text.length) != 0)
		HASH_FIND(hh, parser->prefixes, text.text, text.length, prefix);
	if (!prefix) {
		int ret = add_prefix(parser, text, &prefix, diag);

		if (ret < 0)
			return ret;
	}
	parser->latest_prefix = prefix;
	*out = prefix->is_own ? &parser->own : &prefix->name;
	return 0;
}

static int parse_address(struct word word, uint64_t *out)
{
	if (word.length == 2 && word.text[0] == '-' && word.text[1] >= '1' && word.text[1] <= '3') {
		*out = -(uint64_t)(word.text[1] - '0');
		return 0;
	}
	return word_hex(word, out);
}

static int parse_location(struct parser *parser, struct word word, struct record *record, int slot,
			  struct diag *diag)
{
	const char *colon = memchr(word.text, ':', word.length);
	struct word prefix = { word.text, colon ? (size_t)(colon - word.text) : 0 };
	/* A colon with nothing before it stays in the address, and spoils that. */
	struct word address = prefix.length ? word_after(word, prefix.length + 1) : word;
	int ret = parse_address(address, &record->addresses[slot]);

	if (ret < 0)
		return diag_fail(diag, ret, "'%.*s' is not a hexadecimal address of up to 64 bits",
				 WORD_QUOTE(address));
	if (!colon || !trace_is_address(record->addresses[slot]))
		return 0;
	return find_name(parser, prefix, &record->names[slot], diag);
}

static int parse_count(struct word word, uint64_t *out, struct diag *diag)
{
	int ret = word_decimal(word, out);

	if (ret < 0)
		return diag_fail(diag, ret, "'%.*s' is not a decimal count from 0 to 2^63-1",
				 WORD_QUOTE(word));
	return 0;
}

static int parse_fields(struct parser *parser, struct word line, struct record *record,
			struct diag *diag)
{
	const struct shape *shape = record->shape;
	struct word words[SLOTS + 3];
	size_t count = 0;
	int ret;

	for (; count < ARRAY_SIZE(words); count++) {
		words[count] = word_take(&line);
		if (!words[count].length)
			break;
	}
	if (count <= shape->locations || count > shape->locations + 1U + shape->takes_mispreds)
		return diag_fail(diag, -EINVAL, "too %s fields for '%s'",
				 count <= shape->locations ? "few" : "many", shape->usage);
	for (int i = 0; i < shape->locations; i++) {
		ret = parse_location(parser, words[i], record, shape->first + i, diag);
		if (ret < 0)
			return ret;
	}
	ret = parse_count(words[shape->locations], &record->count, diag);
	if (ret < 0 || count == shape->locations + 1U)
		return ret;
	return parse_count(words[count - 1], &record->mispreds, diag);
}

/* Finds the list that takes the binary's traces of this kind, and makes room for one in it. */
static int prepare_list(struct parser *parser, struct parser_name *name, enum trace_kind kind,
			struct diag *diag)
{
	if (name->event_serial != parser->events.serial) {
		name->event_serial = parser->events.serial;
		name->lists[TRACE_SAMPLES] = NULL;
	}
	if (!name->lists[kind]) {
		struct trace_key key = { .binary = name->id, .kind = kind };
		struct trace_group *group;

		if (kind == TRACE_SAMPLES)
			memcpy(key.event, parser->events.current, sizeof(key.event));
		if (parser->set.count > PARSER_MAX_NAMES)
			return too_many_names(diag);
		group = trace_set_group(&parser->set, &key);
		if (!group)
			return diag_nomem(diag);
		name->lists[kind] = &group->traces;
	}
	return vec_reserve(name->lists[kind], 1) < 0 ? diag_nomem(diag) : 0;
}

static bool same_binary(const struct parser_name *a, const struct parser_name *b)
{
	return a == b || (a && b && has_id(a) && id_equal(&a->id, &b->id));
}

/* A return from outside the binary has a value of its own, and only an address has the flag. */
static void settle_return(struct trace *trace)
{
	if (trace->is_return && trace->branch == TRACE_UNKNOWN)
		trace->branch = TRACE_EXTERNAL_RETURN;
	trace->is_return &= trace_is_address(trace->branch);
}

/* The record as one binary sees it: all that lies elsewhere is unknown. */
static struct trace view_from(const struct record *record, const struct parser_name *name)
{
	uint64_t addresses[SLOTS];
	struct trace trace;

	for (int slot = 0; slot < SLOTS; slot++) {
		addresses[slot] = record->addresses[slot];
		if (trace_is_address(addresses[slot]) && !same_binary(record->names[slot], name))
			addresses[slot] = TRACE_UNKNOWN;
	}
	trace = (struct trace){
		.branch = addresses[BRANCH],
		.from = addresses[FROM],
		.to = addresses[TO],
		.count = record->count,
		.mispreds = record->mispreds,
		.is_return = record->is_return,
	};
	settle_return(&trace);
	return trace;
}

static bool is_listed(struct parser_name *const *names, size_t count,
		      const struct parser_name *name)
{
	for (size_t i = 0; i < count; i++)
		if (same_binary(names[i], name))
			return true;
	return false;
}

/* Lists the binaries that the record counts for. The data that an instruction touched does not
 * make a memory sample another binary's, nor does an outcome's target. */
static size_t list_binaries(const struct parser *parser, const struct record *record,
			    struct parser_name **out)
{
	int slots = trace_kind_is_auxiliary(record->shape->kind) ? TO : SLOTS;
	size_t count = 0;

	for (int slot = 0; slot < slots; slot++) {
		struct parser_name *name = record->names[slot];

		if (name && (name == &parser->own || (has_id(name) && !has_id(&parser->own))) &&
		    !is_listed(out, count, name))
			out[count++] = name;
	}
	return count;
}

/* An address without a prefix is in the text's own binary or, if that has no id, in the one
 * binary that its line names. */
static void name_bare_addresses(struct parser *parser, struct record *record)
{
	struct parser_name *named[SLOTS], *name = &parser->own;
	size_t count = has_id(&parser->own) ? 0 : list_binaries(parser, record, named);

	if (count)
		name = count == 1 ? named[0] : NULL;
	for (int slot = 0; slot < SLOTS; slot++)
		if (!record->names[slot] && trace_is_address(record->addresses[slot]))
			record->names[slot] = name;
}

static int add_record(struct parser *parser, struct record *record, struct diag *diag)
{
	enum trace_kind kind = record->shape->kind;
	struct parser_name *names[SLOTS];
	size_t count;

	name_bare_addresses(parser, record);
	count = list_binaries(parser, record, names);
	if (!record->names[BRANCH] && !record->names[FROM] && !record->names[TO])
		names[count++] = &parser->own;
	if (parser->needs_names && is_listed(names, count, &parser->own))
		return diag_fail(diag, -EINVAL,
				 "a record outside a batch must name its binary: BUILDID:ADDRESS");
	for (size_t i = 0; i < count; i++) {
		int ret = prepare_list(parser, names[i], kind, diag);

		if (ret < 0)
			return ret;
	}
	for (size_t i = 0; i < count; i++) {
		struct trace_list *list = names[i]->lists[kind];

		list->items[list->count++] = view_from(record, names[i]);
	}
	parser->records += count > 0;
	parser->foreign += count == 0;
	return 0;
}

static int parse_event(struct parser *parser, struct word line, struct diag *diag)
{
	struct word name = word_take(&line);
	char event[TRACE_EVENT_SIZE] = "";

	if (!name.length || word_take(&line).length)
		return diag_fail(diag, -EINVAL, "an E record takes one event name");
	memcpy(event, name.text, MIN(name.length, sizeof(event) - 1));
	text_sanitize(event);
	if (!word_is(name, event))
		return diag_fail(diag, -EINVAL, "an event name is up to %d bytes of printable text",
				 TRACE_EVENT_SIZE - 1);
	parser->events.serial += strcmp(event, parser->events.current) != 0;
	memcpy(parser->events.current, event, sizeof(event));
	return 0;
}

int parser_refuse_word(struct word word, struct diag *diag)
{
	if (memchr(word.text, '\0', word.length))
		return diag_fail(diag, -EINVAL, "this is binary data or UTF-16, not UTF-8 text");
	return diag_fail(diag, -EINVAL, "'%.*s' starts no record (T, R, B, F, f, r, S, M, O or E)",
			 WORD_QUOTE(word));
}

static int check_line(struct word line, struct diag *diag)
{
	struct word inner = word_trim(line);

	if (line.length > PARSER_MAX_LINE_BYTES)
		return parser_refuse_long(diag);
	/* A file whose lines end so is one line, and all of it could pass for a comment. */
	if (memchr(inner.text, '\r', inner.length))
		return diag_fail(diag, -EINVAL, "a carriage return ends no line; use LF or CRLF");
	return 0;
}

static int parse_line(struct parser *parser, struct word line, struct diag *diag)
{
	int ret = check_line(line, diag);
	struct word letter = word_take(&line);
	struct record record = { 0 };

	if (ret < 0)
		return ret;
	if (letter.length != 1)
		return letter.length ? PARSER_AT_WORD : 0;
	if (*letter.text == 'E')
		return parse_event(parser, line, diag);
	if ((uint8_t)*letter.text >= ARRAY_SIZE(shapes) || !shapes[(uint8_t)*letter.text].usage)
		return parser_refuse_word(letter, diag);
	record.shape = &shapes[(uint8_t)*letter.text];
	record.is_return = *letter.text == 'R';
	record.addresses[BRANCH] = record.shape->branch;
	record.addresses[TO] = record.shape->to;
	ret = parse_fields(parser, line, &record, diag);
	return ret < 0 ? ret : add_record(parser, &record, diag);
}

/* The list is there once the full grammar has put a record in it, and grows the same way. */
static void feed_fast(struct parser *parser, const char **text, const char *end)
{
	struct trace_list *list = parser->own.lists[TRACE_BRANCHES];
	size_t count;

	if (!list || !list->items)
		return;
	count = scan_branches(text, end, list->items + list->count, list->capacity - list->count);
	list->count += count;
	parser->lines += count;
	parser->records += count;
}

int parser_feed(struct parser *parser, const char **text, const char *end, struct diag *diag)
{
	for (feed_fast(parser, text, end); *text < end; feed_fast(parser, text, end)) {
		const char *next = *text;
		int ret = parse_line(parser, line_take(&next, end), diag);

		if (ret == PARSER_AT_WORD)
			return ret;
		parser->lines++;
		*text = next;
		if (ret < 0)
			return ret;
	}
	return 0;
}

static bool has_only_fields_of(const struct trace *trace, enum trace_kind kind)
{
	return kind == TRACE_BRANCHES || (!trace->branch && !trace->mispreds && !trace->is_return &&
					  (kind != TRACE_SAMPLES || !trace->to));
}

int parser_feed_segment(struct parser *parser, enum trace_kind kind, const struct segment *segment,
			struct diag *diag)
{
	int ret = prepare_list(parser, &parser->own, kind, diag);
	struct trace_list *list = parser->own.lists[kind];
	size_t first;

	parser->lines++;
	if (ret < 0)
		return ret;
	first = list->count;
	ret = segment_decode(segment, list, diag);
	if (ret < 0)
		return ret;
	for (struct trace *trace = list->items + first; trace < list->items + list->count;
	     trace++) {
		if (!has_only_fields_of(trace, kind)) {
			list->count = first;
			return diag_fail(diag, -EINVAL, "a segment of %s has fields that they lack",
					 trace_kind_name(kind));
		}
		if (unlikely(!trace_is_address(trace->branch)))
			settle_return(trace);
	}
	parser->records += list->count - first;
	return 0;
}

void parser_expect(struct parser *parser, size_t records)
{
	struct diag ignored;

	if (prepare_list(parser, &parser->own, TRACE_BRANCHES, &ignored) == 0)
		(void)vec_reserve(parser->own.lists[TRACE_BRANCHES], records);
}

int parser_refuse_long(struct diag *diag)
{
	return diag_fail(diag, -ERANGE, "it is longer than %d bytes", PARSER_MAX_LINE_BYTES);
}

/* Gives the group's samples to the one event. */
static int adopt_samples(struct parser *parser, struct trace_group *group)
{
	struct trace_key key = group->key;
	struct trace_group *named;

	memcpy(key.event, parser->events.current, sizeof(key.event));
	named = trace_set_group(&parser->set, &key);
	if (!named || trace_list_normalize(&named->traces) < 0 ||
	    trace_list_normalize(&group->traces) < 0 ||
	    trace_list_merge(&named->traces, &group->traces) < 0)
		return -ENOMEM;
	group->traces.count = 0;
	return 0;
}

int parser_finish(struct parser *parser)
{
	for (size_t i = 0; parser->events.serial == 1 && i < parser->set.count; i++) {
		struct trace_group *group = parser->set.items[i];
		bool lacks_event = group->key.kind == TRACE_SAMPLES && !group->key.event[0];

		if (lacks_event && adopt_samples(parser, group) < 0)
			return -ENOMEM;
	}
	return 0;
}

size_t parser_bytes(const struct parser *parser)
{
	size_t bytes = HASH_COUNT(parser->prefixes) * sizeof(*parser->prefixes);

	for (size_t i = 0; i < parser->set.count; i++)
		bytes += sizeof(struct trace_group) + vec_bytes(&parser->set.items[i]->traces);
	return bytes;
}

void parser_clear(struct parser *parser)
{
	hash_free(parser->prefixes, free);
	parser->latest_prefix = NULL;
	memset(parser->own.lists, 0, sizeof(parser->own.lists));
	trace_set_free(&parser->set);
}
