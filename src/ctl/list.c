#include "ctl/inquiry.h"

/* Room for two counts and two times. */
struct totals_text {
	char text[128];
};

static struct totals_text format_totals(const json_t *object)
{
	struct totals_text out;

	snprintf(out.text, sizeof(out.text),
		 "%8" JSON_INTEGER_FORMAT " %15" JSON_INTEGER_FORMAT "  %-20s  %-20s  ",
		 json_integer_value(json_object_get(object, "batches")),
		 json_integer_value(json_object_get(object, "count")),
		 inquiry_text_of(object, "first_batch"), inquiry_text_of(object, "last_batch"));
	return out;
}

static void print_heading(int width, const char *first, const char *second, const char *last)
{
	printf("%-*s  %-10s %8s %15s  %-20s  %-20s  %s\n", width, first, second, "BATCHES", "COUNT",
	       "FIRST", "LAST", last);
}

/* The rows are kept as text, which takes far less memory than their JSON. */
struct table {
	struct writer cells; /* for each row, its id and then the rest, each with a NUL */
	int id_width;
};

static void add_row(void *context, const json_t *binary)
{
	json_int_t shared = json_integer_value(json_object_get(binary, "bare_id_batches"));
	struct table *table = context;
	const char *id = inquiry_text_of(binary, "id");

	table->id_width = MAX(table->id_width, (int)strlen(id));
	writer_bytes(&table->cells, id, strlen(id) + 1);
	writer_printf(&table->cells, "%-10s %s%s", inquiry_text_of(binary, "state"),
		      format_totals(binary).text, inquiry_text_of(binary, "name"));
	if (shared)
		writer_printf(&table->cells,
			      " (and %" JSON_INTEGER_FORMAT " batch%s under its bare build-id)",
			      shared, plural_es(shared));
	writer_bytes(&table->cells, "", 1);
}

static int print_table(const struct table *table, struct diag *diag)
{
	if (table->cells.error)
		return diag_nomem(diag);
	print_heading(table->id_width, "ID", "FILE", "NAME");
	for (size_t at = 0; at < table->cells.length;) {
		const char *id = table->cells.data + at, *rest = id + strlen(id) + 1;

		printf("%-*s  %s\n", table->id_width, id, rest);
		at += strlen(id) + strlen(rest) + 2;
	}
	return 0;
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

		printf("%-8s  %-10s ", inquiry_text_of(series, "kind"),
		       inquiry_text_of(series, "event"));
		fputs(format_totals(series).text, stdout);
		json_object_foreach (labels, key, value) {
			printf("%s%s=%s", separator, key, inquiry_text_of(labels, key));
			separator = " ";
		}
		puts(*separator ? "" : "-");
	}
}

static int list_one(const struct invocation *invocation, struct diag *diag)
{
	struct table table = { 0 };
	json_t *binary;
	int ret = inquiry_json(invocation, SERVICE_QUERY, "GET", "", &binary, diag);

	if (ret < 0)
		return ret;
	if (invocation->json)
		goto out;
	add_row(&table, binary);
	ret = print_table(&table, diag);
	if (ret == 0 && json_array_size(json_object_get(binary, "series")))
		print_series(json_object_get(binary, "series"));
out:
	writer_free(&table.cells);
	json_decref(binary);
	return ret;
}

static int tabulate(const struct invocation *invocation, struct writer *target, struct diag *diag)
{
	struct table table = { 0 };
	struct response response;
	int ret = client_request(&invocation->endpoint, SERVICE_QUERY, "GET", target, &response,
				 diag);

	if (ret < 0)
		goto out;
	ret = response_visit_array(&response, add_row, &table, diag);
	if (ret < 0)
		goto out;
	ret = print_table(&table, diag);
out:
	response_close(&response);
	writer_free(&table.cells);
	return ret;
}

static int run(const struct invocation *invocation, struct diag *diag)
{
	struct writer target = { 0 };
	int ret;

	if (invocation->operand_count)
		return list_one(invocation, diag);
	writer_text(&target, "/v1/binaries");
	options_write(&invocation->options, TAKES_SELECTORS, &target);
	ret = invocation->json ? inquiry_download(invocation, SERVICE_QUERY, &target, diag)
			       : tabulate(invocation, &target, diag);
	writer_free(&target);
	return ret;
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
