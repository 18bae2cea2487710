/* arguments.h - lbrctl's command line, read and explained from the commands' tables. */
#pragma once

#include "ctl/command.h"

struct arguments {
	const struct command *command; /* NULL until the command line names one */
	bool wants_help, wants_version;
	struct invocation invocation;
};

/* Fills in the zeroed @arguments, which borrow @argv. Call arguments_free() whatever the result. */
int arguments_parse(struct arguments *arguments, int argc, char **argv, struct diag *diag);
void arguments_free(struct arguments *arguments);

/* Explains @command on standard output, or lbrctl as a whole if it is NULL. */
void arguments_print_help(const struct command *command);
