/* The input is a request's target: its path, parameters, selectors and export options. */
#include <assert.h>

#include "base/id.h"
#include "base/text.h"
#include "base/when.h"
#include "daemon/http/request.h"
#include "export/options.h"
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
	assert(strcmp(again.text, selection->labels.text) == 0);
}

static int read_request(const struct request *request, struct diag *diag)
{
	struct options options = options_default();
	const unsigned takes = TAKES_SELECTORS | TAKES_EXPORT | TAKES_DIFF;
	const char *subject;
	struct id id;
	int ret;

	vec_foreach (parameter, &request->parameters) {
		ret = options_set_parameter(&options, takes, parameter->name, parameter->value,
					    diag);
		if (ret < 0)
			return ret;
	}
	ret = options_finish(&options, diag);
	if (ret < 0)
		return ret;
	check_selection(&options.selection);
	check_selection(&options.base);
	if (request_matches(request, "/v1/binaries/*/profile", &subject))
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
