#include "binary/x86_64_lengths.h"

/* Look-ups take the exclusive or of a row and of all rows before it in its quarter. */
void x86_64_lengths_prepare(struct length_tables *tables, const uint8_t forms[2 * 256],
			    const uint8_t modrm_lengths[256])
{
	for (size_t i = 0; i < sizeof(tables->forms); i++)
		tables->forms[i] = forms[i] ^ (i % 128 < 16 ? 0 : forms[i - 16]);
	for (size_t i = 0; i < sizeof(tables->modrm_lengths); i++)
		tables->modrm_lengths[i] = modrm_lengths[i / 8 * 64 + i % 8];
}

#ifdef __x86_64__
#include <immintrin.h>

#define VECTORS __attribute__((target("avx2")))
#define INLINE static inline __attribute__((always_inline)) VECTORS

/* A byte for each place in the code. A comparison sets all of its bits or none. */
typedef int8_t lanes __attribute__((vector_size(32)));

enum {
	/* A prefix, a REX, a 0f, the opcode, its ModRM and its SIB decide the length. */
	DECIDING_BYTES = 6,
};

static_assert(sizeof(lanes) + DECIDING_BYTES <= IMAGE_CODE_SLACK, "the last load is in the slack");

/* Lane i of bytes[k] holds byte k of the instruction that starts at i, less the `skipped`. */
struct window {
	lanes bytes[DECIDING_BYTES];
	lanes skipped;
};

INLINE lanes matching(lanes bytes, uint8_t mask, uint8_t value)
{
	return (bytes & (int8_t)mask) == (int8_t)value;
}

INLINE lanes having(lanes bytes, uint8_t bit)
{
	return matching(bytes, bit, bit);
}

/* Only the top bit of @condition counts. */
INLINE lanes choose(lanes condition, lanes yes, lanes no)
{
	return (lanes)_mm256_blendv_epi8((__m256i)no, (__m256i)yes, (__m256i)condition);
}

/* The low four bits of @index pick one of 16 bytes, and a negative one gives 0. */
INLINE lanes pick(const uint8_t *row, lanes index)
{
	return (lanes)_mm256_shuffle_epi8(
		_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)row)), (__m256i)index);
}

INLINE lanes form_of(const struct length_tables *tables, lanes opcode, lanes is_escaped)
{
	lanes quarters[4] = { 0 }, index = opcode & 0x7f;

	for (size_t row = 0; row < 128; row += 16, index -= 16) {
#pragma GCC unroll 4
		for (size_t i = 0; i < ARRAY_SIZE(quarters); i++)
			quarters[i] ^= pick(tables->forms + 128 * i + row, index);
	}
	return choose(is_escaped, choose(opcode, quarters[3], quarters[2]),
		      choose(opcode, quarters[1], quarters[0]));
}

INLINE lanes modrm_length(const struct length_tables *tables, lanes modrm, lanes sib)
{
	lanes index = (modrm & 7) | (having(modrm, 0x40) & 8);
	lanes lacks_base = matching(modrm, 0xc7, 4) & matching(sib, 7, 5);

	return choose(modrm, pick(tables->modrm_lengths + 16, index),
		      pick(tables->modrm_lengths, index)) +
	       (lacks_base & 4);
}

INLINE void skip_byte(struct window *window, lanes condition)
{
#pragma GCC unroll 8
	for (size_t k = 0; k + 1 < DECIDING_BYTES; k++)
		window->bytes[k] = choose(condition, window->bytes[k + 1], window->bytes[k]);
	window->skipped -= condition;
}

INLINE void measure_lanes(const struct length_tables *tables, struct window *window,
			  uint8_t *lengths, uint8_t *is_notable)
{
	const lanes *bytes = window->bytes;
	lanes has_prefix, is_wide, is_escaped, form, has_modrm, is_unknown, length, notable;

	has_prefix = matching(bytes[0], 0xfd, 0x64) | matching(bytes[0], 0xfe, 0xf2);
	skip_byte(window, has_prefix);
	is_wide = matching(bytes[0], 0xf8, 0x48);
	skip_byte(window, matching(bytes[0], 0xf0, 0x40));
	is_escaped = bytes[0] == 0x0f;
	skip_byte(window, is_escaped);
	form = form_of(tables, bytes[0], is_escaped);
	has_modrm = having(form, FORM_MODRM);
	is_unknown = (form == 0) | (has_prefix & having(form, FORM_SIZED));
	length = choose(having(form, FORM_TEST) & ~matching(bytes[1], 0x30, 0), (lanes){ 0 } + 1,
			form & FORM_LENGTH);
	length += is_wide & having(form, FORM_WIDE) & 4;
	length += has_modrm & modrm_length(tables, bytes[1], bytes[2]);
	length = ~is_unknown & (length + window->skipped);
	notable = -(is_unknown | having(form, FORM_MAY_BRANCH) |
		    (has_modrm & matching(bytes[1], 0xc7, 5)));
	memcpy(lengths, &length, sizeof(length));
	memcpy(is_notable, &notable, sizeof(notable));
}

bool x86_64_lengths_are_fast(void)
{
	return __builtin_cpu_supports("avx2");
}

VECTORS void x86_64_lengths_measure(const struct length_tables *tables, const uint8_t *code,
				    size_t size, struct lengths *out)
{
	for (size_t at = 0; at < MIN(size, LENGTHS_BYTES); at += sizeof(lanes)) {
		struct window window;

		__builtin_prefetch(code + at + LENGTHS_BYTES);
		window.skipped = (lanes){ 0 };
#pragma GCC unroll 8
		for (size_t k = 0; k < DECIDING_BYTES; k++)
			window.bytes[k] = (lanes)_mm256_loadu_si256((const void *)(code + at + k));
		measure_lanes(tables, &window, out->lengths + at, out->is_notable + at);
	}
}
#else
bool x86_64_lengths_are_fast(void)
{
	return false;
}

void x86_64_lengths_measure(const struct length_tables *tables UNUSED, const uint8_t *code UNUSED,
			    size_t size UNUSED, struct lengths *out)
{
	memset(out->lengths, 0, sizeof(out->lengths));
	memset(out->is_notable, 1, sizeof(out->is_notable));
}
#endif
