#include "daemon/http/request.h"

#include <event2/http.h>
#include <strings.h>

static int decode(const char *text, size_t length, bool plus_is_space, char **out,
		  struct diag *diag)
{
	char *encoded = strndup(text, length);
	char *decoded = encoded ? evhttp_uridecode(encoded, plus_is_space, &length) : NULL;

	free(encoded);
	if (!decoded)
		return diag_nomem(diag);
	if (strlen(decoded) != length) {
		free(decoded);
		return diag_fail(diag, -EINVAL, "the URL holds %%00");
	}
	*out = decoded;
	return 0;
}

static int add_segment(struct request *request, const char *text, size_t length, struct diag *diag)
{
	char *segment;
	int ret;

	if (vec_reserve(&request->segments, 1) < 0)
		return diag_nomem(diag);
	ret = decode(text, length, false, &segment, diag);
	if (ret < 0)
		return ret;
	request->segments.items[request->segments.count++] = segment;
	return 0;
}

/* evhttp_parse_query_str() would leave names encoded, and refuse a switch without "=". */
static int add_parameter(struct request *request, const char *text, size_t length,
			 struct diag *diag)
{
	size_t name_length = strcspn(text, "=&"), value_at = MIN(name_length + 1, length);
	struct parameter *parameter;
	int ret;

	if (request->parameters.count == REQUEST_MAX_PARAMETERS)
		return diag_fail(diag, -EINVAL, "more than %d parameters", REQUEST_MAX_PARAMETERS);
	if (vec_push(&request->parameters, (struct parameter){ 0 }) < 0)
		return diag_nomem(diag);
	parameter = &request->parameters.items[request->parameters.count - 1];
	ret = decode(text, name_length, true, &parameter->name, diag);
	if (ret < 0)
		return ret;
	return decode(text + value_at, length - value_at, true, &parameter->value, diag);
}

static int split(struct request *request, const char *text, const char *separator,
		 int (*add)(struct request *, const char *, size_t, struct diag *),
		 struct diag *diag)
{
	for (text += strspn(text, separator); *text; text += strspn(text, separator)) {
		size_t length = strcspn(text, separator);
		int ret = add(request, text, length, diag);

		if (ret < 0)
			return ret;
		text += length;
	}
	return 0;
}

int request_parse(struct request *request, const char *path, const char *query, struct diag *diag)
{
	int ret = split(request, path ? path : "", "/", add_segment, diag);

	return ret < 0 ? ret : split(request, query ? query : "", "&", add_parameter, diag);
}

void request_free(struct request *request)
{
	vec_foreach (segment, &request->segments)
		free(*segment);
	vec_foreach (parameter, &request->parameters) {
		free(parameter->name);
		free(parameter->value);
	}
	vec_free(&request->segments);
	vec_free(&request->parameters);
}

bool request_accepts(const char *header, const char *coding)
{
	for (const char *at = header; at && *at; at += strcspn(at, ",")) {
		size_t length;

		at += strspn(at, ", \t");
		length = strcspn(at, ",; \t");
		if (length != strlen(coding) || strncasecmp(at, coding, length) != 0)
			continue;
		at += length + strspn(at + length, "; \t");
		return strncasecmp(at, "q=", 2) != 0 || strtod(at + 2, NULL) > 0;
	}
	return false;
}

bool request_matches(const struct request *request, const char *pattern, const char **wildcard)
{
	*wildcard = NULL;
	vec_foreach (segment, &request->segments) {
		size_t length;

		pattern += *pattern == '/';
		length = strcspn(pattern, "/");
		if (length == 1 && *pattern == '*')
			*wildcard = *segment;
		else if (strlen(*segment) != length || strncmp(*segment, pattern, length) != 0)
			return false;
		pattern += length;
	}
	return !pattern[*pattern == '/'];
}
