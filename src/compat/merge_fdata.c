/* merge-fdata - lbrctl merge, with the command line and the output of LLVM's tool. */
#include "compat/stand_in.h"
#include "ctl/merge.h"

static const struct tool_option options[] = {
	{ "o", "FILE", offsetof(struct merge_request, output), NULL },
	/* LLVM's tool heeds these two only for YAML. */
	{ "print", "ORDER", TOOL_IGNORES, NULL },
	{ "q", NULL, TOOL_IGNORES, NULL },
	{ 0 },
};

static int run(void *settings, char **operands, size_t operand_count, struct diag *diag)
{
	struct merge_request *request = settings;
	size_t count;
	int ret;

	request->paths = operands;
	request->path_count = operand_count;
	ret = merge_files(request, &count, diag);
	if (ret < 0)
		return ret;
	fprintf(stderr, "Profile from %zu files merged.\n", count);
	return 0;
}

int main(int argc, char **argv)
{
	static const struct tool tool = { "merge-fdata", "FILE...", options, run };
	struct merge_request request = { .drops_events = true };

	return stand_in_main(&tool, &request, argc, argv);
}
