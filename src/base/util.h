/* util.h - small helpers with no state. */
#pragma once

#include "base/system.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define UNUSED __attribute__((unused))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* -1, 0 or 1, as qsort() and bsearch() want it. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* These define @name, a function for qsort() that orders items of @type by one number. */
#define DEFINE_RISING_ORDER(name, type, member) \
	static int name(const void *a, const void *b) \
	{ \
		return COMPARE(((const type *)a)->member, ((const type *)b)->member); \
	}
#define DEFINE_FALLING_ORDER(name, type, member) \
	static int name(const void *a, const void *b) \
	{ \
		return COMPARE(((const type *)b)->member, ((const type *)a)->member); \
	}

/* Counts saturate here, since BOLT reads them as signed. */
#define COUNT_MAX ((uint64_t)INT64_MAX)

/* Both operands are at most COUNT_MAX. */
static inline uint64_t count_add(uint64_t a, uint64_t b)
{
	return MIN(a + b, COUNT_MAX);
}

static inline uint64_t count_multiply(uint64_t a, uint64_t b)
{
	uint64_t product;

	return __builtin_mul_overflow(a, b, &product) ? COUNT_MAX : MIN(product, COUNT_MAX);
}

/* Drops the fraction of @amount, which is not negative. */
static inline uint64_t count_floor(double amount)
{
	return amount < (double)COUNT_MAX ? (uint64_t)amount : COUNT_MAX;
}

static inline uint64_t count_round(double amount)
{
	return count_floor(amount + 0.5);
}

static inline double percent_of(double part, double whole)
{
	return whole > 0 ? 100 * part / whole : 0;
}

static inline bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Whether the first @length bytes of @text end with @suffix. */
static inline bool ends_with(const char *text, size_t length, const char *suffix)
{
	return length >= strlen(suffix) &&
	       memcmp(text + length - strlen(suffix), suffix, strlen(suffix)) == 0;
}

/* The "s" that a noun takes after @count, and the "es" of one such as "batch". */
static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static inline const char *plural_es(uint64_t count)
{
	return count == 1 ? "" : "es";
}

/* Unaligned loads. Hosts and profiled binaries are both little-endian. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "lbrd needs a little-endian host");

static inline uint16_t load_u16(const void *at)
{
	uint16_t value;

	memcpy(&value, at, sizeof(value));
	return value;
}

static inline uint32_t load_u32(const void *at)
{
	uint32_t value;

	memcpy(&value, at, sizeof(value));
	return value;
}

static inline uint64_t load_u64(const void *at)
{
	uint64_t value;

	memcpy(&value, at, sizeof(value));
	return value;
}
