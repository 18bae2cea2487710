#include "trace/event_name.h"

static bool is_among(const char *event, const char *const *names)
{
	for (; *names; names++) {
		for (const char *at = event; at; at = strpbrk(at, "/,=")) {
			at += strspn(at, "/,=");
			if (strcspn(at, ":/,") == strlen(*names) &&
			    strncasecmp(at, *names, strlen(*names)) == 0)
				return true;
		}
	}
	return false;
}

bool event_name_is_clock(const char *event)
{
	static const char *const names[] = { "cpu-clock", "task-clock", NULL };

	return is_among(event, names);
}

bool event_name_is_cycles(const char *event)
{
	static const char *const names[] = {
		"cycles",
		"cpu-cycles",
		"cpu_cycles",
		"ref-cycles",
		"bus-cycles",
		"cpu_clk_unhalted.thread",
		"cpu_clk_unhalted.thread_p",
		"cpu_clk_unhalted.core",
		"cpu_clk_unhalted.core_p",
		"cpu_clk_unhalted.ref",
		"cpu_clk_unhalted.ref_tsc",
		"cpu_clk_unhalted.ref_tsc_p",
		"ls_not_halted_cyc",
		NULL,
	};

	return is_among(event, names);
}

bool event_name_is_instructions(const char *event)
{
	static const char *const names[] = {
		"instructions",
		"inst_retired",
		"inst_retired.any",
		"inst_retired.any_p",
		"inst_retired.prec_dist",
		"ex_ret_instr",
		NULL,
	};

	return is_among(event, names);
}

size_t event_name_core_length(const char *event)
{
	static const char *const prefixes[] = {
		"cpu_core/", "cpu_atom/", "cpu_lowpower/", "armv8_", "armv9_", "apple_",
	};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (starts_with(event, prefixes[i]))
			return strcspn(event, "/");
	return 0;
}
