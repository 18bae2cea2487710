/* lbrctl - the command-line client of lbrd. Each command has a file of its own. */
#include <malloc.h>

#include "base/pages.h"
#include "ctl/arguments.h"

enum {
	EXIT_USAGE = 2
};

#define LIST_COMMAND(name) &command_##name,
static const struct command *const commands[] = { COMMANDS(LIST_COMMAND) NULL };

static int run(struct arguments *arguments, int argc, char **argv, struct diag *diag)
{
	int ret = arguments_parse(arguments, argc, argv, diag);

	if (ret < 0)
		return ret;
	if (arguments->wants_version)
		puts("lbrctl " PACKAGE_VERSION);
	else if (arguments->wants_help)
		arguments_print_help(arguments);
	else
		ret = arguments->command->run(&arguments->invocation, diag);
	if (ret >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
		return diag_errno(diag, "cannot write standard output");
	return ret;
}

/* Has the start of the heap made of huge pages, except for as much as a small command needs. */
static void advise_heap(void)
{
	const size_t small_bytes = 512 << 10, bytes = 31 << 20;
	char *room = malloc(bytes);

	if (room)
		pages_prefer_huge(room + small_bytes, bytes - small_bytes);
	free(room);
}

/* A fresh page costs more than most of what is done with it, so freed memory is kept for reuse. */
static void tune_allocator(void)
{
	mallopt(M_MMAP_THRESHOLD, 32 << 20);
	mallopt(M_TRIM_THRESHOLD, 256 << 20);
	mallopt(M_TOP_PAD, 4 << 20);
	advise_heap();
}

int main(int argc, char **argv)
{
	struct arguments arguments = { .commands = commands };
	struct diag diag;
	int ret;

	tune_allocator();
	signal(SIGPIPE, SIG_IGN);
	ret = run(&arguments, argc, argv, &diag);
	if (ret < 0)
		fprintf(stderr, "lbrctl: %s\n", diag.text);
	if (ret == -EUSAGE)
		fprintf(stderr, "Try 'lbrctl %s%s--help'.\n",
			arguments.command ? arguments.command->name : "",
			arguments.command ? " " : "");
	arguments_free(&arguments);
	if (ret == -EUSAGE)
		return EXIT_USAGE;
	return ret < 0 ? EXIT_FAILURE : ret;
}
