/* Recursion and tail calls, and a second static step() with a cold part. */
#include "numbers.h"

#include <stdio.h>

NOINLINE void complain(const char *what, long value)
{
	printf("%s: %ld\n", what, value);
}

NOINLINE long fibonacci(long n)
{
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

static NOINLINE long step(long n)
{
	if (n == 9232) {
		complain("peak", n);
		return n / 2;
	}
	return n % 2 ? 3 * n + 1 : n / 2;
}

NOINLINE long collatz_length(long n)
{
	long length = 0;

	for (; n > 1; n = step(n))
		length++;
	return length;
}

NOINLINE long digest(long n)
{
	if (n % 3 == 0)
		return fibonacci(n % 13);
	return collatz_length(n % 29);
}
