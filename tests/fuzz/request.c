/* The input is a request's target: its path, parameters, selectors and export options. */
#include <assert.h>

#include "base/text.h"
#include "base/when.h"
#include "daemon/query/selection.h"
#include "fuzz.h"

/* An error goes into a JSON string and a log line as it is. */
static void check_failure(int ret, const struct diag *diag)
{
	assert(ret == -EINVAL);
	for (const char *at = diag->text; *at; at += text_printable_length(at))
		assert(text_printable_length(at));
}

static void check_selection(const struct selection *selection)
{
	struct labels again;
	struct diag diag;

	assert(selection->since >= 0 && selection->since <= WHEN_MAX);
	assert(!selection->until || selection->until > selection->since);
	assert(labels_parse(selection->labels.text, &again, &diag) == 0);
	assert(labels_equal(&again, &selection->labels));
}

static int read_request(const struct request *request, struct diag *diag)
{
	struct export_options options;
	struct selection selection;
	const char *subject;
	struct id id;
	int ret = selection_parse(request, &selection, diag);

	if (ret < 0)
		return ret;
	check_selection(&selection);
	ret = selection_parse_options(request, &options, diag);
	if (ret == 0 && request_matches(request, "/v1/binaries/*/profile", &subject))
		ret = id_parse(subject, strlen(subject), &id, diag);
	return ret;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *query = strndup((const char *)data, size), *path = strsep(&query, "?");
	struct request request = { 0 };
	struct diag diag;
	int ret = request_parse(&request, path, query, &diag);

	if (ret == 0)
		ret = read_request(&request, &diag);
	if (ret < 0)
		check_failure(ret, &diag);
	request_free(&request);
	free(path);
	return 0;
}
