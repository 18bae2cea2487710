/* hex.h - finds and converts hex digits sixteen bytes at a time. All sixteen must be readable.
 *
 * The vectors are the compiler's generic ones: SSE2 on x86-64 and NEON on AArch64.
 */
#pragma once

#include "base/util.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

typedef uint8_t u8x16 __attribute__((vector_size(16)));
typedef int8_t s8x16 __attribute__((vector_size(16)));
typedef uint16_t u16x8 __attribute__((vector_size(16)));
typedef uint8_t u8x8 __attribute__((vector_size(8)));

static inline u8x16 load_vector(const char *at)
{
	u8x16 bytes;

	memcpy(&bytes, at, sizeof(bytes));
	return bytes;
}

/* One bit for each lane of a comparison's result. */
static inline uint64_t lane_bits(s8x16 lanes)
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
static inline s8x16 in_range(u8x16 bytes, uint8_t first, int8_t count)
{
	return (s8x16)(bytes + (uint8_t)(0x80 - first)) < (int8_t)(INT8_MIN + count);
}

static inline uint64_t hex_digit_bits(const char *at)
{
	u8x16 bytes = load_vector(at);

	return lane_bits(in_range(bytes, '0', 10) | in_range(bytes | 0x20, 'a', 6));
}

/* @digits is 1 to 16. Whatever follows them is converted too, and shifted out. */
static inline uint64_t hex_value(const char *at, uint64_t digits)
{
	u8x16 bytes = load_vector(at);
	u16x8 nibbles = (u16x8)((bytes + ((u8x16)((s8x16)bytes > '9') & 9)) & 15);
	u8x8 pairs = __builtin_convertvector(nibbles << 4 | nibbles >> 8, u8x8);

	return __builtin_bswap64((uint64_t)pairs) >> (64 - 4 * digits);
}
