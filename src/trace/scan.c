/*
 * A line is read without a branch that depends on its contents. One mask of the bytes that are no
 * hex digits gives the ends of all four fields. Each field is then converted as hex, sixteen
 * bytes at a time, which leaves a decimal count in BCD.
 */
#include "trace/scan.h"

#include "base/hex.h"

enum {
	/* The letter and its space, the mask's 64 bytes, and a load from a field at their end. */
	LOOKAHEAD_BYTES = 2 + 64 + 16,
	ADDRESS_DIGITS = 16,
	COUNT_DIGITS = 8,
	PREFETCH_AHEAD = 32,
};

static bool is_bcd(uint64_t digits)
{
	return (digits & (digits << 1 | digits << 2) & 0x8888888888888888) == 0;
}

/* Converts both 32-bit halves at once. */
static uint64_t bcd_values(uint64_t digits)
{
	digits -= (digits >> 4 & 0x0f0f0f0f0f0f0f0f) * (16 - 10);
	digits -= (digits >> 8 & 0x00ff00ff00ff00ff) * (256 - 100);
	return digits - (digits >> 16 & 0x0000ffff0000ffff) * (65536 - 10000);
}

/* Where a line's four fields end, counted from the first of them. */
struct fields {
	const char *line;
	uint64_t ends[4];
};

static inline uint64_t take_lowest(uint64_t *bits)
{
	/* The last bit stands in for any that are missing, and makes a field too long. */
	uint64_t index = (unsigned)__builtin_ctzll(*bits | (uint64_t)1 << 63);

	*bits &= *bits - 1;
	return index;
}

static inline struct fields find_fields(const char *line)
{
	const char *at = line + 2;
	uint64_t others = ~(hex_digit_bits(at) | hex_digit_bits(at + 16) << 16 |
			    hex_digit_bits(at + 32) << 32 | hex_digit_bits(at + 48) << 48);
	struct fields fields = { .line = line };

	fields.ends[0] = take_lowest(&others);
	fields.ends[1] = take_lowest(&others);
	fields.ends[2] = take_lowest(&others);
	fields.ends[3] = take_lowest(&others);
	return fields;
}

/* All but the line's end is checked here. */
static inline bool convert(const struct fields *fields, struct trace *out)
{
	const char *line = fields->line, *at = line + 2;
	const uint64_t *ends = fields->ends;
	uint64_t digits1 = ends[1] - ends[0] - 1, digits2 = ends[2] - ends[1] - 1;
	uint64_t digits3 = ends[3] - ends[2] - 1;
	uint64_t is_return = line[0] == 'R', if_b = -(uint64_t)(line[0] == 'B');
	uint64_t branch, third, counts;

	if (unlikely(((ends[0] - 1) | (digits1 - 1) | (digits2 - 1)) >= ADDRESS_DIGITS ||
		     digits3 - 1 >= COUNT_DIGITS || line[1] != ' ' || at[ends[0]] != ' ' ||
		     at[ends[1]] != ' ' || at[ends[2]] != ' '))
		return false;
	branch = hex_value(at, ends[0]);
	third = hex_value(at + ends[1] + 1, digits2);
	/* The count in the low half, and the mispredicts in the high one. */
	counts = hex_value(at + ends[2] + 1, digits3) << (32 & if_b) | (third & if_b);
	if (unlikely(!is_bcd(counts) || (third & if_b) >> 32))
		return false;
	if (unlikely(is_return & !trace_is_address(branch))) {
		branch = branch == TRACE_UNKNOWN ? TRACE_EXTERNAL_RETURN : branch;
		is_return = false;
	}
	counts = bcd_values(counts);
	*out = (struct trace){
		.branch = branch,
		.from = hex_value(at + ends[0] + 1, digits1),
		.to = third | if_b,
		.count = (uint32_t)counts,
		.mispreds = counts >> 32,
		.is_return = is_return,
	};
	return true;
}

/* The start of the next line, or NULL if this one does not end after its fourth field. */
static inline const char *line_after(const struct fields *fields)
{
	const char *at = fields->line + 2 + fields->ends[3];

	if (likely(at[0] == '\n'))
		return at + 1;
	return at[0] == '\r' && at[1] == '\n' ? at + 2 : NULL;
}

size_t scan_branches(const char **text, const char *end, struct trace *out, size_t room)
{
	static const bool is_taken[256] = { ['T'] = true, ['R'] = true, ['B'] = true };
	struct fields fields, ahead;
	const char *next;
	size_t count = 0;

	if (end - *text < LOOKAHEAD_BYTES || !is_taken[(uint8_t) * *text])
		return 0;
	/* Finding a line's fields has to wait for the line before. Converting that one meanwhile
	 * keeps the processor busy. */
	for (fields = find_fields(*text); count < room; fields = ahead, count++) {
		next = line_after(&fields);
		if (unlikely(!next || end - next < LOOKAHEAD_BYTES))
			break;
		ahead = find_fields(next);
		__builtin_prefetch(&out[count + PREFETCH_AHEAD], 1);
		if (unlikely(!is_taken[(uint8_t)*fields.line] || !convert(&fields, &out[count])))
			break;
	}
	*text = fields.line;
	return count;
}
