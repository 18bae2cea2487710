#include "perf/fields.h"

#include <linux/perf_event.h>

#include "base/hex.h"
#include "trace/words.h"

enum {
	ADDRESS_COLUMNS = 16,
	FEWEST_SEPARATORS = 5, /* FROM/TO/P/-/-/CYCLES */
};

void span_skip_blanks(struct span *span)
{
	while (span->at < span->end && is_blank(*span->at))
		span->at++;
}

bool span_take(struct span *span, const char *text)
{
	size_t length = strlen(text);

	if (span_length(*span) < length || memcmp(span->at, text, length) != 0)
		return false;
	span->at += length;
	return true;
}

static inline bool take_digits(struct span *span, uint64_t *out)
{
	char last[ADDRESS_COLUMNS] = "";
	const char *at = span->at;
	unsigned digits;

	if (unlikely(span_length(*span) < sizeof(last)))
		at = memcpy(last, at, span_length(*span));
	digits = (unsigned)__builtin_ctzll(~hex_digit_bits(at));
	if (!digits)
		return false;
	*out = hex_value(at, digits);
	span->at += digits;
	return true;
}

bool span_take_hex(struct span *span, uint64_t *out)
{
	struct span rest = *span;

	span_take(&rest, "0x");
	if (!take_digits(&rest, out))
		return false;
	*span = rest;
	return true;
}

bool span_take_decimal(struct span *span, uint64_t *out)
{
	const char *at = span->at;
	uint64_t value = 0;

	for (; at < span->end && *at >= '0' && *at <= '9'; at++)
		if (__builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, *at - '0', &value))
			return false;
	if (at == span->at)
		return false;
	span->at = at;
	*out = value;
	return true;
}

bool span_take_id(struct span *span, uint32_t *out)
{
	uint64_t value = UINT32_MAX;

	if (!span_take(span, "-1") && (!span_take_decimal(span, &value) || value > UINT32_MAX))
		return false;
	*out = (uint32_t)value;
	return true;
}

static bool take_word(struct span *rest, struct span *word)
{
	span_skip_blanks(rest);
	word->at = rest->at;
	while (rest->at < rest->end && !is_blank(*rest->at))
		rest->at++;
	word->end = rest->at;
	return word->at < word->end;
}

static bool is_hex(struct span word, uint64_t *out)
{
	return span_take_hex(&word, out) && word.at == word.end;
}

static bool is_task(struct span word, uint32_t *out)
{
	uint32_t tid;

	return span_take_id(&word, out) && (!span_take(&word, "/") || span_take_id(&word, &tid)) &&
	       word.at == word.end;
}

static bool is_cpu(struct span word)
{
	uint64_t cpu;

	return span_take(&word, "[") && span_take_decimal(&word, &cpu) && span_take(&word, "]") &&
	       word.at == word.end;
}

static bool is_time(struct span word, bool *is_zero)
{
	uint64_t seconds, fraction;

	if (!span_take_decimal(&word, &seconds) || !span_take(&word, ".") ||
	    !span_take_decimal(&word, &fraction) || !span_take(&word, ":") || word.at != word.end)
		return false;
	*is_zero = !seconds && !fraction;
	return true;
}

static bool starts_stack(struct span word)
{
	uint64_t address;

	return span_length(word) > 2 && word.at[1] == 'x' && span_take_hex(&word, &address) &&
	       (span_take(&word, "/") || span_take(&word, "("));
}

/* A command may end a word with a colon too, but an address or nothing follows an event. */
static bool is_event(struct span word, struct span rest, bool follows_time)
{
	struct span next;
	uint64_t address;

	if (word.end[-1] != ':' || span_length(word) < 2)
		return false;
	return follows_time || !take_word(&rest, &next) || is_hex(next, &address) ||
	       starts_stack(next);
}

/* What has been seen since the last landmark. */
struct scan {
	bool has_time, has_padded_address, has_other_word;
};

static void note_address(struct fields *fields, uint64_t address)
{
	if (!fields->address_count++)
		fields->first_address = address;
	fields->last_address = address;
}

static void note_landmark(struct fields *fields, struct scan *scan, bool follows_task)
{
	if (follows_task && !fields->has_landmark && fields->task_count) {
		fields->tasks[0] = fields->tasks[fields->task_count - 1];
		fields->task_count = 1;
	}
	fields->has_landmark = true;
	fields->address_count = 0;
	scan->has_padded_address = scan->has_other_word = false;
}

/* Text that did not come straight from perf may lack the padding. Then the numbers right after
 * the last landmark or the task are the addresses. */
static void note_word(struct fields *fields, struct scan *scan, struct span word, size_t columns)
{
	bool may_be_task = !fields->has_landmark && !scan->has_padded_address;
	bool follows_task = fields->has_landmark || fields->task_count;
	uint64_t address;
	uint32_t task;
	bool is_number = is_hex(word, &address);

	if (is_number && columns > ADDRESS_COLUMNS) {
		if (!scan->has_padded_address)
			fields->address_count = 0;
		scan->has_padded_address = true;
		fields->end_columns = columns;
		note_address(fields, address);
		return;
	}
	if (may_be_task && fields->task_count < ARRAY_SIZE(fields->tasks) && is_task(word, &task))
		fields->tasks[fields->task_count++] = task;
	if (is_number && follows_task && !scan->has_padded_address && !scan->has_other_word)
		note_address(fields, address);
	scan->has_other_word |= follows_task && !is_number;
}

void fields_split(struct span line, struct fields *out)
{
	struct scan scan = { 0 };
	struct span word;

	*out = (struct fields){ 0 };
	for (const char *before = line.at; take_word(&line, &word); before = word.end) {
		out->end_columns = 0;
		if (starts_stack(word)) {
			out->stack = (struct span){ word.at, line.end };
			return;
		}
		if (span_take(&word, "PERF_RECORD_")) {
			out->record = (struct span){ word.at, line.end };
			return;
		}
		if (!scan.has_time && is_time(word, &out->is_at_time_zero)) {
			/* What looked like an event was part of the command. */
			out->event = (struct span){ 0 };
			scan.has_time = true;
			note_landmark(out, &scan, true);
		} else if (!out->has_landmark && is_cpu(word)) {
			note_landmark(out, &scan, true);
		} else if (!out->event.at && !scan.has_padded_address &&
			   is_event(word, line, scan.has_time)) {
			out->event = (struct span){ word.at, word.end - 1 };
			note_landmark(out, &scan, false);
		} else {
			note_word(out, &scan, word, (size_t)(word.end - before));
		}
	}
}

/* Steps over "(dso)" and the slash after it. A path may hold both, so @then settles the end. */
static bool take_separator(struct span *span, bool (*then)(struct span rest))
{
	if (likely(span_take(span, "/")))
		return true;
	if (!span_take(span, "("))
		return false;
	for (const char *close; (close = memchr(span->at, ')', span_length(*span)));) {
		span->at = close + 1;
		if (span_take(span, "/") && then(*span))
			return true;
	}
	return false;
}

static bool starts_address(struct span rest)
{
	return span_take(&rest, "0x");
}

static bool starts_flags(struct span rest)
{
	return span_length(rest) > 2 &&
	       (rest.at[1] == '/' || (rest.at[1] == 'N' && rest.at[2] == '/'));
}

/* "P/-/-/CYCLES", and in newer versions "/TYPE" and "/SPECULATION". */
static bool take_flags(struct span *span, uint64_t *out)
{
	enum {
		SHORTEST = sizeof("P/-/-/0") - 1
	};
	uint64_t cycles;
	char prediction;

	if (span_length(*span) < SHORTEST)
		return false;
	prediction = *span->at;
	span->at += span->at[1] == 'N';
	if (!((prediction == 'P') | (prediction == 'M') | (prediction == '-')) ||
	    span->at[1] != '/' || span->at[3] != '/' || span->at[5] != '/')
		return false;
	*out = prediction == 'M' ? BRANCH_MISPREDICTED : prediction == 'P' ? BRANCH_PREDICTED : 0;
	span->at += SHORTEST - 1;
	if (!span_take_decimal(span, &cycles))
		return false;
	if (span_take(span, "/RET"))
		*out |= (uint64_t)PERF_BR_RET << BRANCH_TYPE_SHIFT;
	while (span->at < span->end && !is_blank(*span->at))
		span->at++;
	return true;
}

/* Flattened, since calls would take as long as the work. */
__attribute__((flatten)) int fields_parse_stack(const char *text, size_t length,
						struct branch *branches)
{
	struct span rest = { text, text + length };
	int depth = 0;

	for (; starts_address(rest); span_skip_blanks(&rest)) {
		uint64_t from, to, flags;

		if (depth == STACK_MAX_DEPTH || !span_take_hex(&rest, &from) ||
		    !take_separator(&rest, starts_address) || !span_take_hex(&rest, &to) ||
		    !take_separator(&rest, starts_flags) || !take_flags(&rest, &flags))
			return -EINVAL;
		branches[depth++] = (struct branch){ from, to, flags };
	}
	/* Other fields may follow, but no more of the stack. */
	return memmem(rest.at, span_length(rest), "/0x", 3) ? -EINVAL : depth;
}

/* The slashes in @word that are not in a "(dso)". */
static size_t count_separators(struct span word)
{
	size_t count = 0;

	for (bool is_in_path = false; word.at < word.end; word.at++) {
		is_in_path = *word.at == '(' || (is_in_path && *word.at != ')');
		count += !is_in_path && *word.at == '/';
	}
	return count;
}

size_t fields_whole_depth(struct span stack)
{
	size_t depth = 0, wanted = FEWEST_SEPARATORS, last = 0;

	while (stack.at < stack.end) {
		const char *next = memmem(stack.at, span_length(stack), " 0x", 3);

		last = count_separators((struct span){ stack.at, next ? next : stack.end });
		if (!depth++)
			wanted = MAX(wanted, last);
		stack.at = next ? next + 1 : stack.end;
	}
	return last >= wanted ? depth : 0;
}
