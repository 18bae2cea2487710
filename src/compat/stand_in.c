#include "compat/stand_in.h"

#include <libiberty/libiberty.h>

struct command_line {
	char **next; /* the words that are left; ends with NULL */
	VEC(char *) operands;
	bool wants_help, wants_version;
};

static const struct tool_option *find_option(const struct tool *tool, const char *name,
					     size_t length)
{
	for (const struct tool_option *option = tool->options; option->name; option++)
		if (strlen(option->name) == length && memcmp(option->name, name, length) == 0)
			return option;
	return NULL;
}

/* "1", "0", or NULL if @value is neither. */
static const char *switch_value(const char *value)
{
	if (!value || !*value || strcmp(value, "1") == 0 || strcasecmp(value, "true") == 0)
		return "1";
	return strcmp(value, "0") == 0 || strcasecmp(value, "false") == 0 ? "0" : NULL;
}

static int set_option(const struct tool_option *option, const char *value, char *settings,
		      struct diag *diag)
{
	if (!value)
		return diag_fail(diag, -EINVAL, "-%s %s", option->name,
				 option->argument ? "needs a value" : "is either 0 or 1");
	if (option->only && strcmp(value, option->only) != 0)
		return diag_fail(diag, -ENOTSUP, "lbrd's stand-in does not support -%s=%s",
				 option->name, value);
	if (option->offset == TOOL_IGNORES)
		return 0;
	if (option->argument)
		*(const char **)(settings + option->offset) = value;
	else
		*(bool *)(settings + option->offset) = *value == '1';
	return 0;
}

static int take_option(const struct tool *tool, struct command_line *line, const char *word,
		       void *settings, struct diag *diag)
{
	const char *name = word + (word[1] == '-' ? 2 : 1);
	size_t length = strcspn(name, "=");
	const char *value = name[length] ? name + length + 1 : NULL;
	const struct tool_option *option = find_option(tool, name, length);

	if (strcmp(name, "version") == 0) {
		line->wants_version = true;
		return 0;
	}
	if (strcmp(name, "h") == 0 || starts_with(name, "help")) {
		line->wants_help = true;
		return 0;
	}
	if (!option)
		return diag_fail(diag, -ENOTSUP, "lbrd's stand-in does not support -%.*s",
				 (int)length, name);
	if (!option->argument)
		value = switch_value(value);
	else if (!value && *line->next)
		value = *line->next++;
	return set_option(option, value, settings, diag);
}

static int parse(const struct tool *tool, struct command_line *line, void *settings,
		 struct diag *diag)
{
	bool has_options = true;

	while (*line->next) {
		char *word = *line->next++;
		int ret = 0;

		if (has_options && strcmp(word, "--") == 0)
			has_options = false;
		else if (has_options && word[0] == '-' && word[1])
			ret = take_option(tool, line, word, settings, diag);
		else if (vec_push(&line->operands, word) < 0)
			ret = diag_nomem(diag);
		if (ret < 0)
			return ret;
	}
	return 0;
}

static void print_help(const struct tool *tool)
{
	printf("Usage: %s [OPTION]... %s\nlbrd's stand-in for LLVM's %s.\n\n"
	       "These options mean what they mean there, and all others are refused:\n",
	       tool->name, tool->operands, tool->name);
	for (const struct tool_option *option = tool->options; option->name; option++) {
		const char *value = option->only ? option->only : option->argument;

		printf("  -%s%s%s\n", option->name, value ? "=" : "", value ? value : "");
	}
}

static int run(const struct tool *tool, struct command_line *line, void *settings,
	       struct diag *diag)
{
	int ret = parse(tool, line, settings, diag);

	if (ret < 0)
		return ret;
	if (line->wants_version)
		printf("%s (lbrd) " PACKAGE_VERSION "\n", tool->name);
	else if (line->wants_help)
		print_help(tool);
	else if (!line->operands.count)
		return diag_fail(diag, -EINVAL, "expected %s", tool->operands);
	else
		return tool->run(settings, line->operands.items, line->operands.count, diag);
	return 0;
}

int stand_in_main(const struct tool *tool, void *settings, int argc, char **argv)
{
	struct command_line line = { 0 };
	char **words = argv;
	struct diag diag;
	int ret;

	signal(SIGPIPE, SIG_IGN);
	expandargv(&argc, &words);
	line.next = words + (argc > 0);
	ret = run(tool, &line, settings, &diag);
	if (ret < 0)
		fprintf(stderr, "%s: %s\n", tool->name, diag.text);
	vec_free(&line.operands);
	if (words != argv)
		freeargv(words);
	return ret < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
