#include "base/when.h"
#include "ctl/inquiry.h"
#include "views/figure.h"

enum column {
	COLUMN_PROGRAM,
	COLUMN_CPU,
	COLUMN_BUILDS,
	COLUMN_BOLTED,
	COLUMN_AGE,
	COLUMN_LOST,
	COLUMN_DATA,
	COLUMN_PROFILE,
	COLUMN_COUNT
};

struct row {
	char cells[COLUMN_COUNT][256];
};

static const struct row heading = { { "PROGRAM", "CPU", "BUILDS", "BOLTED", "AGE", "LOST", "DATA",
				      "PROFILE" } };

#define set_cell(row, column, ...) \
	snprintf((row)->cells[column], sizeof((row)->cells[column]), __VA_ARGS__)

static double number_of(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static void describe_kinds(const json_t *kinds, struct row *row)
{
	char *cell = row->cells[COLUMN_DATA];
	json_t *kind;
	size_t index;

	set_cell(row, COLUMN_DATA, "-");
	json_array_foreach (kinds, index, kind) {
		size_t length = index ? strlen(cell) : 0;

		snprintf(cell + length, sizeof(row->cells[0]) - length, "%s%s", index ? "," : "",
			 json_is_string(kind) ? json_string_value(kind) : "?");
	}
}

static struct row row_of(const json_t *program)
{
	const json_t *age = json_object_get(program, "age_seconds");
	const json_t *samples = json_object_get(program, "samples");
	double lost = number_of(samples, "lost"), all = lost + number_of(samples, "kept");
	struct row row;

	set_cell(&row, COLUMN_PROGRAM, "%s", inquiry_text_of(program, "name"));
	set_cell(&row, COLUMN_CPU, "%s", figure_share(number_of(program, "cpu_percent"), 100).text);
	set_cell(&row, COLUMN_BUILDS, "%.0f of %.0f", number_of(program, "live_builds"),
		 number_of(program, "all_builds"));
	set_cell(&row, COLUMN_BOLTED, "%.0f", number_of(program, "live_variants"));
	set_cell(&row, COLUMN_AGE, "%s",
		 json_is_integer(age) ? when_span(json_integer_value(age)).text : "-");
	set_cell(&row, COLUMN_LOST, "%s", all > 0 ? figure_share(lost, all).text : "-");
	describe_kinds(json_object_get(program, "kinds"), &row);
	set_cell(&row, COLUMN_PROFILE, "%s", inquiry_text_of(program, "profile_text"));
	return row;
}

static void widen(int *widths, const struct row *row)
{
	for (enum column column = 0; column < COLUMN_COUNT; column++)
		widths[column] = MAX(widths[column], (int)strlen(row->cells[column]));
}

static void print_row(const struct row *row, const int *widths, const char *last)
{
	for (enum column column = 0; column < COLUMN_COUNT; column++) {
		bool is_number = column >= COLUMN_CPU && column <= COLUMN_LOST;

		printf("%*s  ", is_number ? widths[column] : -widths[column], row->cells[column]);
	}
	puts(last);
}

static void print_table(const json_t *programs)
{
	int widths[COLUMN_COUNT] = { 0 };
	struct row row;
	json_t *program;
	size_t index;

	widen(widths, &heading);
	json_array_foreach (programs, index, program) {
		row = row_of(program);
		widen(widths, &row);
	}
	print_row(&heading, widths, "NEXT STEP");
	json_array_foreach (programs, index, program) {
		row = row_of(program);
		print_row(&row, widths,
			  inquiry_text_of(json_object_get(program, "next_step"), "text"));
	}
}

static void print_findings(const json_t *programs)
{
	const char *before = "\n";
	json_t *program, *finding;
	size_t index, inner;

	json_array_foreach (programs, index, program) {
		json_array_foreach (json_object_get(program, "findings"), inner, finding) {
			printf("%s%s: %s: %s\n", before, inquiry_text_of(program, "name"),
			       inquiry_text_of(finding, "kind"), inquiry_text_of(finding, "text"));
			before = "";
		}
	}
}

static int run(const struct invocation *invocation, struct diag *diag)
{
	json_t *programs;
	int ret = inquiry_json(invocation, SERVICE_QUERY, "GET", "programs", &programs, diag);

	if (ret < 0)
		return ret;
	if (!invocation->json) {
		print_table(programs);
		print_findings(programs);
	}
	json_decref(programs);
	return 0;
}

const struct command command_programs = {
	.name = "programs",
	.summary = "show which programs run, which are ready for BOLT, and what to do next",
	.example = "programs -l zone=west",
	.takes = TAKES_SELECTORS | TAKES_JSON,
	.run = run,
};
