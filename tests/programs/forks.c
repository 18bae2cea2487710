/* Spins in one process, and in a child that has run this program anew. Given "fork", the child
 * spins without an exec. */
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile unsigned long sum;

static __attribute__((noinline)) void spin(void)
{
	for (unsigned long i = 0; i < 50000000; i++)
		sum += i * i;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "exec";

	if (strcmp(mode, "child") != 0 && fork() == 0 && strcmp(mode, "exec") == 0)
		execl(argv[0], argv[0], "child", NULL);
	spin();
	wait(NULL);
	return 0;
}
