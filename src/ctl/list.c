#include "ctl/query.h"

static void print_totals(const json_t *object)
{
	printf("%8" JSON_INTEGER_FORMAT " %15" JSON_INTEGER_FORMAT "  %-20s  %-20s  ",
	       json_integer_value(json_object_get(object, "batches")),
	       json_integer_value(json_object_get(object, "count")),
	       query_text_of(object, "first_batch"), query_text_of(object, "last_batch"));
}

static void print_heading(int width, const char *first, const char *second, const char *last)
{
	printf("%-*s  %-10s %8s %15s  %-20s  %-20s  %s\n", width, first, second, "BATCHES", "COUNT",
	       "FIRST", "LAST", last);
}

static int id_width(const json_t *binary)
{
	return (int)strlen(query_text_of(binary, "id"));
}

static void print_binary(const json_t *binary, int width)
{
	json_int_t shared = json_integer_value(json_object_get(binary, "bare_id_batches"));

	printf("%-*s  %-10s ", width, query_text_of(binary, "id"), query_text_of(binary, "state"));
	print_totals(binary);
	fputs(query_text_of(binary, "name"), stdout);
	if (shared)
		printf(" (and %" JSON_INTEGER_FORMAT " batch%s under its bare build-id)", shared,
		       shared == 1 ? "" : "es");
	putchar('\n');
}

static void print_all(const json_t *binaries)
{
	json_t *binary;
	size_t index;
	int width = 0;

	json_array_foreach (binaries, index, binary)
		width = MAX(width, id_width(binary));
	print_heading(width, "ID", "FILE", "NAME");
	json_array_foreach (binaries, index, binary)
		print_binary(binary, width);
}

static void print_series(const json_t *all)
{
	const char *key;
	json_t *series, *value;
	size_t index;

	putchar('\n');
	print_heading(8, "KIND", "EVENT", "LABELS");
	json_array_foreach (all, index, series) {
		json_t *labels = json_object_get(series, "labels");
		const char *separator = "";

		printf("%-8s  %-10s ", query_text_of(series, "kind"),
		       query_text_of(series, "event"));
		print_totals(series);
		json_object_foreach (labels, key, value) {
			printf("%s%s=%s", separator, key, query_text_of(labels, key));
			separator = " ";
		}
		puts(*separator ? "" : "-");
	}
}

static void print_one(const json_t *binary)
{
	print_heading(id_width(binary), "ID", "FILE", "NAME");
	print_binary(binary, id_width(binary));
	if (json_array_size(json_object_get(binary, "series")))
		print_series(json_object_get(binary, "series"));
}

static int run(const struct invocation *invocation, struct diag *diag)
{
	bool is_one = invocation->operand_count;
	json_t *answer;
	int ret = query_json(invocation, SERVICE_QUERY, "GET", is_one ? "" : "binaries", &answer,
			     diag);

	if (ret < 0)
		return ret;
	if (!invocation->json)
		(is_one ? print_one : print_all)(answer);
	json_decref(answer);
	return 0;
}

const struct command command_list = {
	.name = "list",
	.operands = "[BINARY]",
	.max_operands = 1,
	.summary = "list the stored binaries, or the label sets of one",
	.example = "list --since 24h -l service=web",
	.takes = TAKES_SELECTORS | TAKES_JSON,
	.run = run,
};
