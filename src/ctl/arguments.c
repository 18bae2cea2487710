#include "ctl/arguments.h"

#include <getopt.h>

#include "base/quantity.h"
#include "base/when.h"
#include "formats/formats.h"

enum {
	MAX_OPTIONS = 64,
	MAX_NAME_SIZE = 32,
	/* getopt_long() returns this plus the index of a long option. */
	FIRST_LONG_OPTION = 256,
	HELP_COLUMN = 28,
};

#define IN_ARGUMENTS(member) offsetof(struct arguments, member)
#define IN_INVOCATION(member) IN_ARGUMENTS(invocation.member)

static const struct {
	unsigned group; /* an enum command_takes, or 0 for a global option */
	struct command_option option;
} shared_options[] = {
	{ TAKES_INPUT,
	  { "pid", 0, "PID,...", "of a recording, only these processes", option_list,
	    IN_INVOCATION(input.pids) } },
	{ TAKES_INPUT,
	  { "keep-partial", 0, NULL, "keep the whole records of a recording that is cut short",
	    option_switch, IN_INVOCATION(input.keeps_partial) } },
	{ TAKES_INPUT,
	  { "ignore-build-id", 0, NULL, "find ELF in a recording by its file name alone",
	    option_switch, IN_INVOCATION(input.ignores_build_id) } },
	{ TAKES_OUTPUT,
	  { "output", 'o', "OUT", "write to OUT, whole or not at all (default: standard output)",
	    option_text, IN_INVOCATION(output) } },
	{ TAKES_SUMMARY,
	  { "summary", 0, "FILE", "write what was used and left out to FILE, as JSON", option_text,
	    IN_INVOCATION(summary) } },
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

/* All the options that one command takes. */
struct option_set {
	struct option_entry {
		char name[MAX_NAME_SIZE];
		struct command_option option;
		void *field;		      /* that `option` is parsed into */
		const struct option_row *row; /* instead, for an option of export/options.h */
		const char *value;	      /* as it was given; or NULL */
	} entries[MAX_OPTIONS];
	size_t count;
};

int option_switch(const char *value UNUSED, void *field, struct diag *diag UNUSED)
{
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

static struct option_entry *add_option(struct option_set *set, const struct command_option *option,
				       const void *base)
{
	struct option_entry *entry = &set->entries[set->count++];

	assert(set->count <= MAX_OPTIONS && strlen(option->name) < MAX_NAME_SIZE);
	*entry = (struct option_entry){ .option = *option, .field = (char *)base + option->offset };
	for (size_t i = 0; option->name[i]; i++)
		entry->name[i] = (char)(option->name[i] == '.' ? '-' : option->name[i]);
	return entry;
}

/* With no command yet, these are the global options. */
static void collect_options(const struct arguments *arguments, struct option_set *set)
{
	const struct command *command = arguments->command;
	unsigned takes = command ? command->takes : 0;

	set->count = 0;
	if (command && command->options)
		for (const struct command_option *own = command->options; own->name; own++)
			add_option(set, own, arguments->invocation.settings);
	for (const struct option_row *row = option_table; row->name; row++) {
		struct command_option option = { row->name, row->letter, row->argument,
						 .help = row->help };

		if ((row->takers & takes) && row->help)
			add_option(set, &option, arguments)->row = row;
	}
	for (size_t i = 0; i < ARRAY_SIZE(shared_options); i++)
		if (!shared_options[i].group || (shared_options[i].group & takes))
			add_option(set, &shared_options[i].option, arguments);
}

/* Help says so of every option whose values add up. */
static bool may_be_repeated(const struct option_entry *entry)
{
	return entry->option.parse == option_list || strstr(entry->option.help, "may be repeated");
}

static int apply_option(struct arguments *arguments, struct option_entry *entry, const char *value,
			struct diag *diag)
{
	int ret;

	if (entry->value && strcmp(entry->value, value) != 0 && !may_be_repeated(entry))
		return diag_fail(diag, -EUSAGE, "--%s is given twice, as '%.80s' and as '%.80s'",
				 entry->name, entry->value, value);
	entry->value = value;
	ret = entry->row ? options_set(&arguments->invocation.options, entry->row, value, diag)
			 : entry->option.parse(value, entry->field, diag);
	return ret < 0 ? diag_wrap(diag, -EUSAGE, "--%s", entry->name) : 0;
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
		return diag_fail(diag, -EUSAGE, "--%s %s", entry->name,
				 entry->option.argument ? "needs a value" : "takes no value");
	if (optopt)
		return diag_fail(diag, -EUSAGE, "unknown option '-%c'", optopt);
	return diag_fail(diag, -EUSAGE, "unknown option '%s'", word);
}

static const char *given_value(const struct option_set *set, const char *name)
{
	for (size_t i = 0; i < set->count; i++)
		if (strcmp(set->entries[i].name, name) == 0)
			return set->entries[i].value;
	return NULL;
}

/* Reads the options of argv[1..]; with no command yet, only those before the first operand.
 * Leaves optind at the operands. @given carries the values from one call to the next. */
static int read_options(struct arguments *arguments, struct option_set *given, int argc,
			char **argv, struct diag *diag)
{
	struct option longs[MAX_OPTIONS + 1] = { 0 };
	char letters[2 * MAX_OPTIONS + 2] = "";
	char *end = stpcpy(letters, arguments->command ? "" : "+");
	struct option_set set;

	collect_options(arguments, &set);
	for (size_t i = 0; i < set.count; i++) {
		const struct command_option *option = &set.entries[i].option;

		set.entries[i].value = given_value(given, set.entries[i].name);
		longs[i] = (struct option){ set.entries[i].name,
					    option->argument ? required_argument : no_argument,
					    NULL, FIRST_LONG_OPTION + (int)i };
		if (option->letter)
			*end++ = option->letter;
		if (option->letter && option->argument)
			*end++ = ':';
	}
	opterr = optind = 0;
	for (;;) {
		int code = getopt_long(argc, argv, letters, longs, NULL);
		const struct option_entry *entry;

		if (code == -1)
			break;
		entry = option_by_code(&set, code);
		if (!entry)
			return refuse_option(&set, argv[optind - 1], diag);
		if (apply_option(arguments, &set.entries[entry - set.entries], optarg, diag) < 0)
			return -EUSAGE;
	}
	*given = set;
	return 0;
}

static int choose_command(struct arguments *arguments, const char *name, struct diag *diag)
{
	const struct command *const *command = arguments->commands;

	while (*command && strcmp((*command)->name, name) != 0)
		command++;
	if (!*command)
		return diag_fail(diag, -EUSAGE, "unknown command '%s'", name);
	arguments->invocation.settings = calloc(1, MAX((*command)->settings_bytes, 1));
	if (!arguments->invocation.settings)
		return diag_nomem(diag);
	arguments->command = *command;
	arguments->invocation.takes = (*command)->takes;
	arguments->invocation.options = options_default();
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
	arguments->invocation.options.binary = count ? operands[0] : NULL;
	return 0;
}

/* The later of two files with one name would replace the earlier. */
static int check_outputs(const struct invocation *invocation, struct diag *diag)
{
	const char *output = invocation->output ? invocation->output : "-";

	if (!invocation->summary || strcmp(invocation->summary, output) != 0 ||
	    strcmp(output, "/dev/null") == 0)
		return 0;
	return diag_fail(diag, -EUSAGE, "--summary and the profile would both go to '%s'", output);
}

static int check_deletion(const struct option_set *given, struct diag *diag)
{
	const char *until = given_value(given, "until");

	if (until && quantity_check_lifetime(until, diag) < 0)
		return diag_wrap(diag, -EUSAGE, "--until");
	return 0;
}

int arguments_parse(struct arguments *arguments, int argc, char **argv, struct diag *diag)
{
	struct options *options = &arguments->invocation.options;
	struct option_set given = { 0 };
	int ret = read_options(arguments, &given, argc, argv, diag);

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
	if (ret < 0)
		return ret;
	ret = read_options(arguments, &given, argc, argv, diag);
	if (ret < 0 || arguments->wants_help || arguments->wants_version)
		return ret;
	if (options_finish(options, diag) < 0 || formats_choose(options, diag) < 0)
		return -EUSAGE;
	if (arguments->command->deletes && check_deletion(&given, diag) < 0)
		return -EUSAGE;
	if (endpoint_check(&arguments->invocation.endpoint, diag) < 0)
		return -EUSAGE;
	if (check_outputs(&arguments->invocation, diag) < 0)
		return -EUSAGE;
	return take_operands(arguments, argv + optind, (size_t)(argc - optind), diag);
}

void arguments_free(struct arguments *arguments)
{
	struct option_set set;

	collect_options(arguments, &set);
	for (size_t i = 0; i < set.count; i++)
		if (set.entries[i].option.parse == option_list)
			vec_free((struct text_list *)set.entries[i].field);
	free(arguments->invocation.settings);
}

static void print_option(const struct option_entry *entry)
{
	const struct command_option *option = &entry->option;
	int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

	width += printf("--%s %s", entry->name, option->argument ? option->argument : "");
	printf("%*s%s", MAX(HELP_COLUMN - width, 1), "", option->help);
	if (entry->row && entry->row->fallback)
		printf(" (default: %s)", entry->row->fallback);
	putchar('\n');
}

void arguments_print_help(const struct arguments *arguments)
{
	const struct command *command = arguments->command;
	struct option_set set;

	if (command) {
		printf("Usage: lbrctl %s [OPTION]...%s%s\n%c%s.\n", command->name,
		       command->operands ? " " : "", command->operands ? command->operands : "",
		       toupper((unsigned char)*command->summary), command->summary + 1);
	} else {
		puts("Usage: lbrctl [OPTION]... COMMAND [ARGUMENT]...\n\nCommands:");
		for (const struct command *const *each = arguments->commands; *each; each++)
			printf("  %-10s%s\n", (*each)->name, (*each)->summary);
	}
	puts("\nOptions:");
	collect_options(arguments, &set);
	for (size_t i = 0; i < set.count; i++)
		print_option(&set.entries[i]);
	if (command)
		printf("\nExample:\n  lbrctl %s\n", command->example);
	else
		puts("\n'lbrctl COMMAND --help' explains a command, and lbrctl(1) all of them.");
}
