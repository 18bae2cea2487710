#include "views/markup.h"

#include "base/text.h"

_Static_assert(sizeof(size_t) == sizeof(uint64_t), "%zu and PRIu64 are read alike");

static void write_escaped(struct writer *out, const char *text)
{
	char *at = writer_reserve(out, strlen(text) * strlen("&#34;"));

	if (!at)
		return;
	while (*text) {
		size_t length = text_printable_length(text);

		/* XML has no U+FFFE or U+FFFF. */
		if (!length || starts_with(text, "\xef\xbf\xbe") ||
		    starts_with(text, "\xef\xbf\xbf")) {
			*at++ = '?';
		} else if (strchr("<>&\"'", *text)) {
			at = put_decimal(stpcpy(at, "&#"), (unsigned char)*text);
			*at++ = ';';
		} else {
			at = mempcpy(at, text, length);
		}
		text += MAX(length, 1);
	}
	writer_commit(out, at);
}

static void write_integer(struct writer *out, uint64_t value, char conversion)
{
	char *at = writer_reserve(out, PUT_NUMBER_MAX);

	assert(conversion == 'u' || conversion == 'x');
	if (at)
		writer_commit(out, conversion == 'x' ? put_hex(at, value) : put_decimal(at, value));
}

/* Writes the conversion whose "%" comes before @format, and returns its length. */
static size_t convert(struct writer *out, const char *format, va_list *args)
{
	switch (*format) {
	case '%':
		writer_text(out, "%");
		return 1;
	case 's':
		write_escaped(out, va_arg(*args, const char *));
		return 1;
	case 'u':
		write_integer(out, va_arg(*args, unsigned), 'u');
		return 1;
	case 'l':
	case 'z':
		write_integer(out, va_arg(*args, uint64_t), format[1]);
		return 2;
	case 'g':
		writer_printf(out, "%g", va_arg(*args, double));
		return 1;
	default:
		assert(format[0] == '.' && format[2] == 'f');
		writer_printf(out, "%.*f", format[1] - '0', va_arg(*args, double));
		return 3;
	}
}

void markup(struct writer *out, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	for (const char *percent; (percent = strchr(format, '%'));) {
		writer_bytes(out, format, (size_t)(percent - format));
		format = percent + 1 + convert(out, percent + 1, &args);
	}
	va_end(args);
	writer_text(out, format);
}
