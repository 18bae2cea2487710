/*
 * A line is read without a branch that depends on its contents. One mask of the bytes that are no
 * hex digits gives the ends of all four fields. Each field is then converted as hex, sixteen
 * bytes at a time, which leaves a decimal count in BCD.
 *
 * The vectors are the compiler's generic ones: SSE2 on x86-64 and NEON on AArch64.
 */
#include "trace/scan.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

typedef uint8_t u8x16 __attribute__((vector_size(16)));
typedef int8_t s8x16 __attribute__((vector_size(16)));
typedef uint16_t u16x8 __attribute__((vector_size(16)));
typedef uint8_t u8x8 __attribute__((vector_size(8)));

enum {
	/* The letter and its space, the mask's 64 bytes, and a load from a field at their end. */
	LOOKAHEAD_BYTES = 2 + 64 + 16,
	ADDRESS_DIGITS = 16,
	COUNT_DIGITS = 8,
	PREFETCH_AHEAD = 32,
};

static u8x16 load_vector(const char *at)
{
	u8x16 bytes;

	memcpy(&bytes, at, sizeof(bytes));
	return bytes;
}

/* One bit for each lane of a comparison's result. */
static uint64_t lane_bits(s8x16 lanes)
{
#ifdef __SSE2__
	return (unsigned)_mm_movemask_epi8((__m128i)lanes);
#else
	const uint64_t tops = 0x8080808080808080, gather = 0x0002040810204081;
	uint64_t halves[2];

	memcpy(halves, &lanes, sizeof(halves));
	return (halves[0] & tops) * gather >> 56 | (halves[1] & tops) * gather >> 56 << 8;
#endif
}

/* Moves the range to the bottom of the signed bytes, where one comparison tests it. */
static s8x16 in_range(u8x16 bytes, uint8_t first, int8_t count)
{
	return (s8x16)(bytes + (uint8_t)(0x80 - first)) < (int8_t)(INT8_MIN + count);
}

static uint64_t hex_digit_bits(const char *at)
{
	u8x16 bytes = load_vector(at);

	return lane_bits(in_range(bytes, '0', 10) | in_range(bytes | 0x20, 'a', 6));
}

/* @digits is 1 to 16. Whatever follows them is converted too, and shifted out. */
static uint64_t hex_value(const char *at, uint64_t digits)
{
	u8x16 bytes = load_vector(at);
	u16x8 nibbles = (u16x8)((bytes + ((u8x16)((s8x16)bytes > '9') & 9)) & 15);
	u8x8 pairs = __builtin_convertvector(nibbles << 4 | nibbles >> 8, u8x8);

	return __builtin_bswap64((uint64_t)pairs) >> (64 - 4 * digits);
}

static bool is_bcd(uint64_t digits)
{
	return !(digits & (digits << 1 | digits << 2) & 0x8888888888888888);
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
	if (unlikely(!is_bcd(counts) || (third & if_b) >> 32 ||
		     (is_return & !trace_is_address(branch))))
		return false;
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
