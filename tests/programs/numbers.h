#pragma once

#define NOINLINE __attribute__((noinline))

__attribute__((cold)) void complain(const char *what, long value);
long fibonacci(long n);
long collatz_length(long n);
long digest(long n);
