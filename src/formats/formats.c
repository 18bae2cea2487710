#include "formats/formats.h"

#define FORMAT_ADDRESS(name) &format_##name,
static const struct format *const formats[] = { FORMATS(FORMAT_ADDRESS) };

int formats_choose(struct options *options, struct diag *diag)
{
	diag_set(diag, "format: '%.40s' is not one of", options->format_name);
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		struct diag before = *diag;

		if (strcmp(formats[i]->name, options->format_name) == 0) {
			options->export.format = formats[i];
			return 0;
		}
		diag_set(diag, "%s%s %s", before.text, i ? "," : "", formats[i]->name);
	}
	return -EINVAL;
}
