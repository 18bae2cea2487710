/* A server for the agent to record: server steady|prefork|exec SECONDS
 *
 * It works by itself, or has a worker at a time do that for a moment: a forked one, or one that
 * starts the program anew. NAME tells builds apart, and can be searched for in their bytes.
 * The number in the environment variable SECRET is in a register all the while.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifndef NAME
#define NAME "server"
#endif

volatile long sink;

__attribute__((noinline)) void work(void)
{
	const char *text = getenv("SECRET");
	long secret = text ? strtol(text, NULL, 10) : 0;

	for (long i = 0; i < 3000000; i++) {
		sink += i % 3 ? i : sink >> 3;
		__asm__ volatile("" : : "r"(secret));
	}
}

int main(int argc, char **argv)
{
	time_t end = time(NULL) + (argc > 2 ? strtol(argv[2], NULL, 10) : 0);

	if (argc < 2)
		return puts(NAME) < 0;
	do {
		if (strcmp(argv[1], "steady") == 0) {
			work();
		} else if (fork()) {
			wait(NULL);
		} else {
			if (strcmp(argv[1], "exec") == 0)
				execl(argv[0], argv[0], "steady", NULL);
			work();
			break;
		}
	} while (time(NULL) < end);
	return 0;
}
