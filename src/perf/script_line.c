#include "perf/script_line.h"

#include <linux/perf_event.h>

#include "base/hex.h"
#include "trace/words.h"

enum {
	ADDRESS_COLUMNS = 16,
	FEWEST_SEPARATORS = 5, /* FROM/TO/P/-/-/CYCLES */
};

void slice_skip_blanks(struct substring *slice)
{
	while (slice->at < slice->end && is_blank(*slice->at))
		slice->at++;
}

bool slice_take(struct substring *slice, const char *text)
{
	size_t length = strlen(text);

	if (slice_length(*slice) < length || memcmp(slice->at, text, length) != 0)
		return false;
	slice->at += length;
	return true;
}

static inline bool take_digits(struct substring *slice, uint64_t *out)
{
	char last[ADDRESS_COLUMNS] = "";
	const char *at = slice->at;
	unsigned digits;

	if (unlikely(slice_length(*slice) < sizeof(last)))
		at = memcpy(last, at, slice_length(*slice));
	digits = (unsigned)__builtin_ctzll(~hex_digit_bits(at));
	if (!digits)
		return false;
	*out = hex_value(at, digits);
	slice->at += digits;
	return true;
}

bool slice_take_hex(struct substring *slice, uint64_t *out)
{
	struct substring rest = *slice;

	slice_take(&rest, "0x");
	if (!take_digits(&rest, out))
		return false;
	*slice = rest;
	return true;
}

bool slice_take_decimal(struct substring *slice, uint64_t *out)
{
	const char *at = slice->at;
	uint64_t value = 0;

	for (; at < slice->end && *at >= '0' && *at <= '9'; at++)
		if (__builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, *at - '0', &value))
			return false;
	if (at == slice->at)
		return false;
	slice->at = at;
	*out = value;
	return true;
}

bool slice_take_id(struct substring *slice, uint32_t *out)
{
	uint64_t value = UINT32_MAX;

	if (!slice_take(slice, "-1") && (!slice_take_decimal(slice, &value) || value > UINT32_MAX))
		return false;
	*out = (uint32_t)value;
	return true;
}

static bool take_word(struct substring *rest, struct substring *word)
{
	slice_skip_blanks(rest);
	word->at = rest->at;
	while (rest->at < rest->end && !is_blank(*rest->at))
		rest->at++;
	word->end = rest->at;
	return word->at < word->end;
}

static bool is_hex(struct substring word, uint64_t *out)
{
	return slice_take_hex(&word, out) && word.at == word.end;
}

static bool is_task(struct substring word, uint32_t *out)
{
	uint32_t tid;

	return slice_take_id(&word, out) &&
	       (!slice_take(&word, "/") || slice_take_id(&word, &tid)) && word.at == word.end;
}

static bool is_cpu(struct substring word)
{
	uint64_t cpu;

	return slice_take(&word, "[") && slice_take_decimal(&word, &cpu) &&
	       slice_take(&word, "]") && word.at == word.end;
}

static bool is_time(struct substring word, bool *is_zero)
{
	uint64_t seconds, fraction;

	if (!slice_take_decimal(&word, &seconds) || !slice_take(&word, ".") ||
	    !slice_take_decimal(&word, &fraction) || !slice_take(&word, ":") || word.at != word.end)
		return false;
	*is_zero = !seconds && !fraction;
	return true;
}

static bool starts_stack(struct substring word)
{
	uint64_t address;

	return slice_length(word) > 2 && word.at[1] == 'x' && slice_take_hex(&word, &address) &&
	       (slice_take(&word, "/") || slice_take(&word, "("));
}

/* A command may end a word with a colon too, but an address or nothing follows an event. */
static bool is_event(struct substring word, struct substring rest, bool follows_time)
{
	struct substring next;
	uint64_t address;

	if (word.end[-1] != ':' || slice_length(word) < 2)
		return false;
	return follows_time || !take_word(&rest, &next) || is_hex(next, &address) ||
	       starts_stack(next);
}

/* What has been seen since the last landmark. */
struct scan {
	bool has_time, has_padded_address, has_other_word;
};

static void note_address(struct script_line *fields, uint64_t address)
{
	if (!fields->address_count++)
		fields->first_address = address;
	fields->last_address = address;
}

static void note_landmark(struct script_line *fields, struct scan *scan, bool follows_task)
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
static void note_word(struct script_line *fields, struct scan *scan, struct substring word,
		      size_t columns)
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

static uint64_t decimal_or_zero(struct substring word)
{
	uint64_t number;

	return slice_take_decimal(&word, &number) && word.at == word.end ? number : 0;
}

void script_line_split(struct substring line, struct script_line *out)
{
	struct scan scan = { 0 };
	struct substring word, previous = { line.at, line.at };

	*out = (struct script_line){ 0 };
	for (; take_word(&line, &word); previous = word) {
		out->end_columns = 0;
		if (starts_stack(word)) {
			out->stack = (struct substring){ word.at, line.end };
			return;
		}
		if (slice_take(&word, "PERF_RECORD_")) {
			out->record = (struct substring){ word.at, line.end };
			return;
		}
		if (!scan.has_time && is_time(word, &out->is_at_time_zero)) {
			/* What looked like an event was part of the command. */
			out->event = (struct substring){ 0 };
			scan.has_time = true;
			note_landmark(out, &scan, true);
		} else if (!out->has_landmark && is_cpu(word)) {
			note_landmark(out, &scan, true);
		} else if (!out->event.at && !scan.has_padded_address &&
			   is_event(word, line, scan.has_time)) {
			out->event = (struct substring){ word.at, word.end - 1 };
			out->period = out->has_landmark ? decimal_or_zero(previous) : 0;
			note_landmark(out, &scan, false);
		} else {
			note_word(out, &scan, word, (size_t)(word.end - previous.end));
		}
	}
}

/* Steps over "(dso)" and the slash after it. A path may hold both, so @then settles the end. */
static bool take_separator(struct substring *slice, bool (*then)(struct substring rest))
{
	if (likely(slice_take(slice, "/")))
		return true;
	if (!slice_take(slice, "("))
		return false;
	for (;;) {
		const char *close = memchr(slice->at, ')', slice_length(*slice));

		if (!close)
			return false;
		slice->at = close + 1;
		if (slice_take(slice, "/") && then(*slice))
			return true;
	}
}

static bool starts_address(struct substring rest)
{
	return slice_take(&rest, "0x");
}

static bool starts_flags(struct substring rest)
{
	return slice_length(rest) > 2 &&
	       (rest.at[1] == '/' || (rest.at[1] == 'N' && rest.at[2] == '/'));
}

/* "P/-/-/CYCLES", and in newer versions "/TYPE" and "/SPECULATION". */
static bool take_flags(struct substring *slice, uint64_t *out)
{
	enum {
		SHORTEST = sizeof("P/-/-/0") - 1
	};
	const char *type;
	uint64_t cycles;
	char prediction;

	if (slice_length(*slice) < SHORTEST)
		return false;
	prediction = *slice->at;
	slice->at += slice->at[1] == 'N';
	if (!((prediction == 'P') | (prediction == 'M') | (prediction == '-')) ||
	    slice->at[1] != '/' || slice->at[3] != '/' || slice->at[5] != '/')
		return false;
	*out = prediction == 'M' ? BRANCH_MISPREDICTED : prediction == 'P' ? BRANCH_PREDICTED : 0;
	slice->at += SHORTEST - 1;
	if (!slice_take_decimal(slice, &cycles))
		return false;
	type = slice->at;
	if (slice_take(slice, "/RET"))
		*out |= (uint64_t)PERF_BR_RET << BRANCH_TYPE_SHIFT;
	while (slice->at < slice->end && !is_blank(*slice->at))
		slice->at++;
	if (ends_with(type, (size_t)(slice->at - type), "/SPEC_WRONG_PATH"))
		*out |= BRANCH_WRONG_PATH;
	return true;
}

/* Flattened, since calls would take as long as the work. */
__attribute__((flatten)) int script_line_parse_stack(const char *text, size_t length,
						     struct branch_entry *branches)
{
	struct substring rest = { text, text + length };
	int depth = 0;

	for (; starts_address(rest); slice_skip_blanks(&rest)) {
		uint64_t from, to, flags;

		if (depth == STACK_MAX_DEPTH || !slice_take_hex(&rest, &from) ||
		    !take_separator(&rest, starts_address) || !slice_take_hex(&rest, &to) ||
		    !take_separator(&rest, starts_flags) || !take_flags(&rest, &flags))
			return -EINVAL;
		branches[depth++] = (struct branch_entry){ from, to, flags };
	}
	/* Other fields may follow, but no more of the stack. */
	return memmem(rest.at, slice_length(rest), "/0x", 3) ? -EINVAL : depth;
}

/* The slashes in @word that are not in a "(dso)". */
static size_t count_separators(struct substring word)
{
	size_t count = 0;

	for (bool is_in_path = false; word.at < word.end; word.at++) {
		is_in_path = *word.at == '(' || (is_in_path && *word.at != ')');
		count += !is_in_path && *word.at == '/';
	}
	return count;
}

size_t script_line_whole_depth(struct substring stack)
{
	size_t depth = 0, wanted = FEWEST_SEPARATORS, last = 0;

	while (stack.at < stack.end) {
		const char *next = memmem(stack.at, slice_length(stack), " 0x", 3);

		last = count_separators((struct substring){ stack.at, next ? next : stack.end });
		if (!depth++)
			wanted = MAX(wanted, last);
		stack.at = next ? next + 1 : stack.end;
	}
	return last >= wanted ? depth : 0;
}
