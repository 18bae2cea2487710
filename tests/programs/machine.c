/* A small interpreter with the control flow that a profile reader must get right. */
#include <stdio.h>
#include <stdlib.h>

#include "numbers.h"

enum opcode {
	ADD,
	DOUBLE,
	STEP,
	DIGEST,
	REPEAT,
	HALT
};

static NOINLINE long step(long value)
{
	if (value % 509 == 0) {
		complain("round", value);
		return value + 7;
	}
	return value ^ value >> 3;
}

static NOINLINE long mix(long value, long kind)
{
	switch (kind) {
	case 0:
		return value + 11;
	case 1:
		return value * 5;
	case 2:
		return step(value);
	case 3:
		return value / 3;
	case 4:
		value += 2;
		/* fall through */
	case 5:
		return value ^ 0x55;
	case 6:
		return digest(value) + value;
	case 40:
		abort();
	default:
		return value;
	}
}

static NOINLINE long interpret(const enum opcode *program, long value, int rounds)
{
	static const void *const handlers[] = { &&add,	  &&twice,  &&one_step,
						&&sum_up, &&repeat, &&halt };
	const enum opcode *next = program;

	goto *handlers[*next++];
add:
	value = mix(value, value % 9) + rounds;
	goto *handlers[*next++];
twice:
	value = value * 2 % 100003;
	goto *handlers[*next++];
one_step:
	value = step(value);
	goto *handlers[*next++];
sum_up:
	value += digest(value);
	goto *handlers[*next++];
repeat:
	if (--rounds > 0)
		next = program;
	goto *handlers[*next++];
halt:
	return value;
}

static int compare(const void *a, const void *b)
{
	long left = *(const long *)a, right = *(const long *)b;

	return (left > right) - (left < right);
}

/* Not const, so that the compiler cannot resolve the calls and jumps that go through them. */
enum opcode programs[][8] = {
	{ ADD, DOUBLE, STEP, ADD, REPEAT, HALT },
	{ STEP, ADD, DIGEST, DOUBLE, ADD, REPEAT, HALT },
};
long (*finishers[])(long) = { digest, step, labs };

int main(void)
{
	long results[100];
	const size_t count = sizeof(results) / sizeof(results[0]);

	for (size_t i = 0; i < count; i++)
		results[i] = finishers[i % 3](interpret(programs[i % 2], (long)i + 1, 40));
	qsort(results, count, sizeof(results[0]), compare);
	printf("%ld %ld %ld\n", results[0], results[count / 2], results[count - 1]);
	return 0;
}
