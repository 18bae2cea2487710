#include "ctl/arguments.h"

#include <assert.h>
#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <time.h>

#include "base/id.h"
#include "base/quantity.h"
#include "base/when.h"

enum {
	MAX_OPTIONS = 64,
	/* getopt_long() returns this plus the index of a long option. */
	FIRST_LONG_OPTION = 256,
	HELP_COLUMN = 28,
};

#define LIST_COMMAND(name) &command_##name,
static const struct command *const commands[] = { COMMANDS(LIST_COMMAND) NULL };

#define IN_ARGUMENTS(member) offsetof(struct arguments, member)
#define IN_INVOCATION(member) IN_ARGUMENTS(invocation.member)

static const struct {
	unsigned group; /* an enum command_takes, or 0 for a global option */
	struct command_option option;
} shared_options[] = {
	{ TAKES_SELECTORS,
	  { "since", 0, "WHEN", "from this time on: 90m, 24h, 7d, 2026-03-01 or Unix seconds",
	    option_when, IN_INVOCATION(selectors.since) } },
	{ TAKES_SELECTORS,
	  { "until", 0, "WHEN", "up to this time", option_when, IN_INVOCATION(selectors.until) } },
	{ TAKES_SELECTORS,
	  { "label", 'l', "KEY=VALUE", "only what was pushed with this label; may be repeated",
	    option_list, IN_INVOCATION(selectors.labels) } },
	{ TAKES_INPUT,
	  { "pid", 0, "PID,...", "of a recording, only these processes", option_list,
	    IN_INVOCATION(input.pids) } },
	{ TAKES_INPUT,
	  { "keep-partial", 0, NULL, "keep the whole records of a recording that is cut short",
	    option_switch, IN_INVOCATION(input.keeps_partial) } },
	{ TAKES_INPUT,
	  { "ignore-build-id", 0, NULL, "find ELF in a recording by its file name alone",
	    option_switch, IN_INVOCATION(input.ignores_build_id) } },
	{ TAKES_ONTO,
	  { "onto", 0, "ELF", "carry the profile onto this other build", option_text,
	    IN_INVOCATION(onto) } },
	{ TAKES_OUTPUT,
	  { "output", 'o', "OUT", "write to OUT, whole or not at all (default: standard output)",
	    option_text, IN_INVOCATION(output) } },
	{ TAKES_JSON, { "json", 0, NULL, "print JSON", option_switch, IN_INVOCATION(json) } },
	{ 0,
	  { "dir", 0, "DIR",
	    "the daemon's folder (default: $LBRD_DIR, or " ENDPOINT_DEFAULT_DIR ")", option_text,
	    IN_INVOCATION(endpoint.dir) } },
	{ 0,
	  { "server", 0, "HOST[:PORT]", "a daemon's ingest port instead (default: $LBRD_SERVER)",
	    option_text, IN_INVOCATION(endpoint.server) } },
	{ 0,
	  { "tls-cert", 0, "FILE", "our certificate, for --server (default: $LBRD_TLS_CERT)",
	    option_text, IN_INVOCATION(endpoint.tls.certificate) } },
	{ 0,
	  { "tls-key", 0, "FILE", "its key (default: $LBRD_TLS_KEY)", option_text,
	    IN_INVOCATION(endpoint.tls.key) } },
	{ 0,
	  { "tls-ca", 0, "FILE", "who may vouch for the server (default: $LBRD_TLS_CA)",
	    option_text, IN_INVOCATION(endpoint.tls.authorities) } },
	{ 0, { "help", 'h', NULL, "show this help", option_switch, IN_ARGUMENTS(wants_help) } },
	{ 0,
	  { "version", 0, NULL, "show the version", option_switch, IN_ARGUMENTS(wants_version) } },
};

enum origin {
	ORIGIN_COMMAND,
	ORIGIN_SHARED,
	ORIGIN_EXPORT,
};

/* All the options that one command takes. */
struct option_set {
	struct option_entry {
		struct command_option option;
		enum origin origin;
		const char *fallback;
	} entries[MAX_OPTIONS];
	size_t count;
};

int option_switch(const char *value, void *field, struct diag *diag)
{
	(void)value;
	(void)diag;
	*(bool *)field = true;
	return 0;
}

int option_text(const char *value, void *field, struct diag *diag)
{
	if (!*value)
		return diag_fail(diag, -EINVAL, "the value is empty");
	*(const char **)field = value;
	return 0;
}

int option_list(const char *value, void *field, struct diag *diag)
{
	struct text_list *list = field;

	return vec_push(list, value) < 0 ? diag_nomem(diag) : 0;
}

int option_positive(const char *value, void *field, struct diag *diag)
{
	if (quantity_parse(QUANTITY_NUMBER, value, 1, COUNT_MAX, field, diag) < 0)
		return diag_fail(diag, -EINVAL, "'%s' is not a positive whole number", value);
	return 0;
}

int option_id(const char *value, void *field, struct diag *diag)
{
	return id_parse(value, strlen(value), field, diag);
}

int option_when(const char *value, void *field, struct diag *diag)
{
	struct optional_time *when = field;

	when->is_set = true;
	return when_parse(value, time(NULL), &when->seconds, diag);
}

static void add_option(struct option_set *set, struct option_entry entry)
{
	assert(set->count < MAX_OPTIONS);
	set->entries[set->count++] = entry;
}

static void add_export_options(struct option_set *set)
{
	for (const struct export_option *row = export_option_table; row->name; row++) {
		struct command_option option = { .name = row->name,
						 .argument = row->argument,
						 .help = row->help };

		add_option(set, (struct option_entry){ option, ORIGIN_EXPORT, row->fallback });
	}
}

/* With no @command, the global options. */
static void collect_options(const struct command *command, struct option_set *set)
{
	unsigned takes = command ? command->takes : 0;

	set->count = 0;
	if (command && command->options)
		for (const struct command_option *row = command->options; row->name; row++)
			add_option(set, (struct option_entry){ *row, ORIGIN_COMMAND, NULL });
	if (takes & TAKES_EXPORT)
		add_export_options(set);
	for (size_t i = 0; i < ARRAY_SIZE(shared_options); i++)
		if (!shared_options[i].group || (shared_options[i].group & takes))
			add_option(set, (struct option_entry){ shared_options[i].option,
							       ORIGIN_SHARED, NULL });
}

static void *field_of(struct arguments *arguments, const struct option_entry *entry)
{
	void *base = entry->origin == ORIGIN_COMMAND ? arguments->invocation.settings : arguments;

	return (char *)base + entry->option.offset;
}

static int apply_export_option(struct invocation *invocation, const char *name, const char *value,
			       struct diag *diag)
{
	if (vec_push(&invocation->export_given, (struct given_option){ name, value }) < 0)
		return diag_nomem(diag);
	return export_options_set(&invocation->export, name, value, diag) < 0 ? -EUSAGE : 0;
}

static int apply_option(struct arguments *arguments, const struct option_entry *entry,
			const char *value, struct diag *diag)
{
	if (entry->origin == ORIGIN_EXPORT)
		return apply_export_option(&arguments->invocation, entry->option.name, value, diag);
	if (entry->option.parse(value, field_of(arguments, entry), diag) < 0)
		return diag_wrap(diag, -EUSAGE, "--%s", entry->option.name);
	return 0;
}

/* The option that getopt_long() knows by @code, or NULL. */
static const struct option_entry *option_by_code(const struct option_set *set, int code)
{
	if (code >= FIRST_LONG_OPTION)
		return &set->entries[code - FIRST_LONG_OPTION];
	for (size_t i = 0; code && i < set->count; i++)
		if (set->entries[i].option.letter == code)
			return &set->entries[i];
	return NULL;
}

static int refuse_option(const struct option_set *set, const char *word, struct diag *diag)
{
	const struct option_entry *entry = option_by_code(set, optopt);

	if (entry)
		return diag_fail(diag, -EUSAGE, "--%s %s", entry->option.name,
				 entry->option.argument ? "needs a value" : "takes no value");
	if (optopt)
		return diag_fail(diag, -EUSAGE, "unknown option '-%c'", optopt);
	return diag_fail(diag, -EUSAGE, "unknown option '%s'", word);
}

/* Reads the options of argv[1..]; with no command yet, only those before the first operand.
 * Leaves optind at the operands. */
static int read_options(struct arguments *arguments, int argc, char **argv, struct diag *diag)
{
	struct option longs[MAX_OPTIONS + 1] = { 0 };
	char letters[2 * MAX_OPTIONS + 2] = "";
	char *end = stpcpy(letters, arguments->command ? "" : "+");
	struct option_set set;
	int code, ret = 0;

	collect_options(arguments->command, &set);
	for (size_t i = 0; i < set.count; i++) {
		const struct command_option *option = &set.entries[i].option;

		longs[i] = (struct option){ option->name,
					    option->argument ? required_argument : no_argument,
					    NULL, FIRST_LONG_OPTION + (int)i };
		if (option->letter)
			*end++ = option->letter;
		if (option->letter && option->argument)
			*end++ = ':';
	}
	opterr = optind = 0;
	while (ret == 0 && (code = getopt_long(argc, argv, letters, longs, NULL)) != -1) {
		const struct option_entry *entry = option_by_code(&set, code);

		ret = entry ? apply_option(arguments, entry, optarg, diag)
			    : refuse_option(&set, argv[optind - 1], diag);
	}
	return ret;
}

static int choose_command(struct arguments *arguments, const char *name, struct diag *diag)
{
	const struct command *const *command = commands;

	while (*command && strcmp((*command)->name, name) != 0)
		command++;
	if (!*command)
		return diag_fail(diag, -EUSAGE, "unknown command '%s'", name);
	arguments->invocation.settings = calloc(1, MAX((*command)->settings_bytes, 1));
	if (!arguments->invocation.settings)
		return diag_nomem(diag);
	arguments->command = *command;
	arguments->invocation.export = export_options_default();
	return 0;
}

static int take_operands(struct arguments *arguments, char **operands, size_t count,
			 struct diag *diag)
{
	const struct command *command = arguments->command;

	if (count < command->min_operands)
		return diag_fail(diag, -EUSAGE, "%s needs %s", command->name, command->operands);
	if (count > command->max_operands)
		return diag_fail(diag, -EUSAGE, "unexpected argument '%s'",
				 operands[command->max_operands]);
	arguments->invocation.operands = operands;
	arguments->invocation.operand_count = count;
	return 0;
}

int arguments_parse(struct arguments *arguments, int argc, char **argv, struct diag *diag)
{
	int ret = read_options(arguments, argc, argv, diag);

	if (ret < 0 || arguments->wants_version)
		return ret;
	if (optind < argc && strcmp(argv[optind], "help") == 0) {
		arguments->wants_help = true;
		optind++;
	}
	if (optind == argc)
		return arguments->wants_help ? 0 : diag_fail(diag, -EUSAGE, "no command given");
	argc -= optind;
	argv += optind;
	ret = choose_command(arguments, argv[0], diag);
	if (ret == 0)
		ret = read_options(arguments, argc, argv, diag);
	if (ret < 0 || arguments->wants_help || arguments->wants_version)
		return ret;
	if (endpoint_check(&arguments->invocation.endpoint, diag) < 0)
		return -EUSAGE;
	return take_operands(arguments, argv + optind, (size_t)(argc - optind), diag);
}

void arguments_free(struct arguments *arguments)
{
	struct option_set set;

	collect_options(arguments->command, &set);
	for (size_t i = 0; i < set.count; i++)
		if (set.entries[i].option.parse == option_list)
			vec_free((struct text_list *)field_of(arguments, &set.entries[i]));
	vec_free(&arguments->invocation.export_given);
	free(arguments->invocation.settings);
}

static void print_option(const struct option_entry *entry)
{
	const struct command_option *option = &entry->option;
	int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

	width += printf("--%s %s", option->name, option->argument ? option->argument : "");
	printf("%*s%s", MAX(HELP_COLUMN - width, 1), "", option->help);
	if (entry->fallback)
		printf(" (default: %s)", entry->fallback);
	putchar('\n');
}

void arguments_print_help(const struct command *command)
{
	struct option_set set;

	if (command) {
		printf("Usage: lbrctl %s [OPTION]...%s%s\n%c%s.\n", command->name,
		       command->operands ? " " : "", command->operands ? command->operands : "",
		       toupper((unsigned char)*command->summary), command->summary + 1);
	} else {
		puts("Usage: lbrctl [OPTION]... COMMAND [ARGUMENT]...\n\nCommands:");
		for (const struct command *const *each = commands; *each; each++)
			printf("  %-10s%s\n", (*each)->name, (*each)->summary);
	}
	puts("\nOptions:");
	collect_options(command, &set);
	for (size_t i = 0; i < set.count; i++)
		print_option(&set.entries[i]);
	if (command)
		printf("\nExample:\n  lbrctl %s\n", command->example);
	else
		puts("\n'lbrctl COMMAND --help' explains a command, and lbrctl(1) all of them.");
}
