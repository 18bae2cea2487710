/* Two releases of one program, which do the same work: the later one is compiled with -DLATER. */
#include <stdio.h>
#include <stdlib.h>

#ifdef __clang__
#define SEPARATE __attribute__((noinline))
#else
#define SEPARATE __attribute__((noipa))
#endif
#define INLINED static inline __attribute__((always_inline))

/* Keeps a branch from becoming a conditional move. */
#define BRANCH() __asm__ volatile("")

#ifdef LATER
#define SAME_CODE renamed_only
#define LEFT_TWIN sibling_one
#define RIGHT_TWIN sibling_two
#define FIRST_DOUBLE copy_one
#define SECOND_DOUBLE copy_two
#define CHECKSUM compute_checksum_v2
#define SUFFIX ".lto_priv.7"
#define LATER_INLINED INLINED
#define LATER_OUTLINED SEPARATE
#define SALT 40503
#else
#define SAME_CODE first_name
#define LEFT_TWIN left_twin
#define RIGHT_TWIN right_twin
#define FIRST_DOUBLE first_double
#define SECOND_DOUBLE second_double
#define CHECKSUM compute_checksum
#define SUFFIX ".lto_priv.2"
#define LATER_INLINED SEPARATE
#define LATER_OUTLINED INLINED
#define SALT 31337
#endif

volatile long sink, is_tracing;

/* A loop with one branch, which goes one way every @period turns. */
#define TURNS(n, period, value) \
	for (long i = 0; i < (n); i++) { \
		if (i % (period) == 0) { \
			BRANCH(); \
			sink += (value); \
		} \
	}

SEPARATE void unchanged(long n){ TURNS(n, 3, i) }

SEPARATE void SAME_CODE(long n){ TURNS(n, 5, i *i) }

SEPARATE void suffixed(long n) __asm__("suffixed" SUFFIX);
SEPARATE void suffixed(long n){ TURNS(n, 7, SALT - i) }

/* The twins have one code, which changes with their names. Only their callers tell them apart. */
SEPARATE void LEFT_TWIN(long n){ TURNS(n, 4, i ^ SALT) }

SEPARATE void RIGHT_TWIN(long n){ TURNS(n, 4, i ^ SALT) }

SEPARATE void call_left(long n)
{
	LEFT_TWIN(n);
	sink++;
}

SEPARATE void call_right(long n)
{
	RIGHT_TWIN(10 * n);
	sink--;
}

/* Nothing tells these two apart. */
SEPARATE void FIRST_DOUBLE(long n){ TURNS(n, 9, i | 1) }

SEPARATE void SECOND_DOUBLE(long n){ TURNS(n, 9, i | 1) }

/* This has no caller in the code and names no data, and it gains an instruction. */
SEPARATE void CHECKSUM(long n)
{
	volatile long sink = 0;

#ifdef LATER
	sink = 1;
#endif
	TURNS(n, 11, i * SALT / 13 + (i >> 3) * n)
}

void (*volatile handlers[])(long) = { FIRST_DOUBLE, SECOND_DOUBLE, CHECKSUM, SAME_CODE };

SEPARATE void trace(const char *what)
{
	puts(what);
}

LATER_INLINED void absorbed(long n)
{
	if ((n & 0x38) == 0x18) {
		BRANCH();
		sink *= 0x1234;
	}
}

LATER_OUTLINED void extracted(long n)
{
	if ((n & 0x1c0) > 0x40) {
		BRANCH();
		sink ^= 0x5678;
	}
}

/* Gains a check that never fires, and has its branch turned round. */
SEPARATE void edited(long n)
{
#ifdef LATER
	if (is_tracing)
		trace("edited");
	if (__builtin_expect(n % 8 != 0, 0)) {
#else
	if (__builtin_expect(n % 8 != 0, 1)) {
#endif
		unchanged(n % 16);
	} else {
		suffixed(n % 32);
	}
	handlers[n % 7 % 4](n % 20);
	sink += 3;
}

SEPARATE void gains_code(long n)
{
	absorbed(n);
	call_left(n % 8);
	sink += 4;
}

SEPARATE void loses_code(long n)
{
	extracted(n);
	call_right(n % 8);
	sink += 5;
}

int main(void)
{
	for (long n = 0; n < 512; n++) {
		edited(n);
		gains_code(n);
		loses_code(n);
	}
	if (is_tracing)
		trace("main");
	printf("%ld\n", sink);
	return 0;
}
