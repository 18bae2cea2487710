/* stand_in.h - what the stand-ins for LLVM's tools share: their command line and exit status.
 *
 * LLVM's tools take options before or after the operands, with one dash or two, and with a value
 * after "=" or in the next word. A switch may have "=0" or "=false". "@FILE" stands for the words
 * in FILE. Every failure is exit status 1.
 *
 * A stand-in is a table of the tool's options. One that is not in the table is refused by name, so
 * no option that would change the result is ever passed over.
 */
#pragma once

#include "ctl/command.h"

struct tool_option {
	const char *name;
	const char *argument; /* what help calls its value; NULL for a switch */
	/* Where the value goes in the settings: a const char *, or a bool for a switch. */
	size_t offset;
	const char *only; /* if set, the one value that is supported: "0" or "1" for a switch */
};

/* The offset of an option that has no effect on the output. */
#define TOOL_IGNORES SIZE_MAX

struct tool {
	const char *name;
	const char *operands;		   /* as in the usage line */
	const struct tool_option *options; /* ends with a row that has no name */
	int (*run)(void *settings, char **operands, size_t operand_count, struct diag *diag);
};

/* Parses the command line into @settings, runs the tool, and returns the exit status. */
int stand_in_main(const struct tool *tool, void *settings, int argc, char **argv);
