/* arguments.h - reads lbrctl's command line, and prints its help.
 *
 * A command's options come from three tables: its own, the one of export/options.h, and the one in
 * arguments.c for those that several commands share. They are collected into one list, which both
 * getopt_long() and the help are made from.
 */
#pragma once

#include "ctl/command.h"

struct arguments {
	const struct command *const *commands; /* all that there are; ends with NULL */
	const struct command *command;	       /* NULL until the command line names one */
	bool wants_help, wants_version;
	struct invocation invocation;
};

/* Fills in @arguments, which borrow @argv and are zeroed but for `commands`. Call arguments_free()
 * whatever the result. */
int arguments_parse(struct arguments *arguments, int argc, char **argv, struct diag *diag);
void arguments_free(struct arguments *arguments);

/* Explains the command on standard output, or lbrctl as a whole if there is none. */
void arguments_print_help(const struct arguments *arguments);
