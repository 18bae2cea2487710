#include "base/diag.h"

#include "base/text.h"

/* Sets the text to the formatted head, followed by ": @tail" if there is one. */
PRINTF_LIKE(3, 0)
static void describe(struct diag *diag, const char *tail, const char *format, va_list args)
{
	struct diag result;
	size_t length;

	vsnprintf(result.text, sizeof(result.text), format, args);
	length = strlen(result.text);
	if (*tail)
		snprintf(result.text + length, sizeof(result.text) - length, ": %.*s",
			 (int)(sizeof(result.text) - 3), tail);
	text_sanitize(result.text);
	*diag = result;
}

void diag_set(struct diag *diag, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	describe(diag, "", format, args);
	va_end(args);
}

int diag_set_errno(struct diag *diag, const char *format, ...)
{
	int error = errno;
	char space[128];
	va_list args;

	va_start(args, format);
	describe(diag, strerror_r(error, space, sizeof(space)), format, args);
	va_end(args);
	return -error;
}

void diag_prepend(struct diag *diag, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	describe(diag, diag->text, format, args);
	va_end(args);
}
