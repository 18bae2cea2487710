/* command.h - what a command of lbrctl declares, and what it is called with.
 *
 * A command is one file that defines a `struct command`, and one word in COMMANDS below. Its
 * declaration drives parsing and --help, and a test checks that lbrctl(1) covers it.
 */
#pragma once

#include "base/vec.h"
#include "ctl/endpoint.h"
#include "export/options.h"

/* A command returns -EUSAGE for a mistake in its arguments, and lbrctl exits with 2. */
#define EUSAGE 4096

/* A command that was done returns 0, or this as the status for lbrctl to exit with. */
#define EXIT_DIFFERENT 3

struct command_option {
	const char *name;
	char letter;	      /* or 0 */
	const char *argument; /* what help calls its value; NULL for a switch */
	const char *help;
	/* @value outlives the command, and is NULL for a switch. Failure is wrong usage. */
	int (*parse)(const char *value, void *field, struct diag *diag);
	size_t offset; /* of the field in the command's settings */
};

VEC_STRUCT(text_list, const char *);

struct optional_time {
	bool is_set;
	int64_t seconds;
};

/* Parsers, and the type of the field that each fills in. */
int option_switch(const char *value, void *field, struct diag *diag);	/* bool */
int option_text(const char *value, void *field, struct diag *diag);	/* const char * */
int option_list(const char *value, void *field, struct diag *diag);	/* struct text_list */
int option_positive(const char *value, void *field, struct diag *diag); /* uint64_t */
int option_id(const char *value, void *field, struct diag *diag);	/* struct id */
int option_when(const char *value, void *field, struct diag *diag);	/* struct optional_time */

/* Options that several commands share, besides those of export/options.h. */
enum command_takes {
	TAKES_OUTPUT = TAKES_LOCAL << 0,  /* -o */
	TAKES_JSON = TAKES_LOCAL << 1,	  /* --json */
	TAKES_INPUT = TAKES_LOCAL << 2,	  /* --pid, --keep-partial, --ignore-build-id */
	TAKES_SUMMARY = TAKES_LOCAL << 3, /* --summary */
};

/* How recordings are read; see ctl/input.h. */
struct input_options {
	struct text_list pids;
	bool keeps_partial, ignores_build_id;
	bool ignores_stacks; /* as under perf2bolt's -ba; lbrctl has no such option */
};

struct invocation {
	unsigned takes; /* as the command declares it */
	struct endpoint endpoint;
	char **operands;
	size_t operand_count;
	void *settings; /* the command's own options; zero where one was not given */

	struct options options; /* `binary` is the first operand */
	struct input_options input;
	const char *output;
	const char *summary; /* a path; or NULL */
	bool json;
};

#define OPERANDS_ANY SIZE_MAX

struct command {
	const char *name;
	const char *operands; /* as in the usage line: "ELF..."; or NULL */
	size_t min_operands, max_operands;
	const char *summary;		      /* a few words, for the list of commands */
	const char *example;		      /* what follows "lbrctl " */
	unsigned takes;			      /* a mask of option_takers and command_takes */
	const struct command_option *options; /* ends with a row that has no name; or NULL */
	size_t settings_bytes;
	bool deletes; /* what its selectors select */
	/* The caller reports a failure, and checks that stdout was written. SIGPIPE is ignored. */
	int (*run)(const struct invocation *invocation, struct diag *diag);
};

/* In the order of --help. X(list) stands for `const struct command command_list`. */
/* clang-format off */
#define COMMANDS(X) \
	X(push) \
	X(export) \
	X(convert) \
	X(merge) \
	X(add) \
	X(id) \
	X(programs) \
	X(list) \
	X(status) \
	X(top) \
	X(annotate) \
	X(heatmap) \
	X(diff) \
	X(report) \
	X(bat) \
	X(forget) \
	X(backup) \
	X(check) \
	/* end */
/* clang-format on */

#define DECLARE_COMMAND(name) extern const struct command command_##name;
COMMANDS(DECLARE_COMMAND)
