#include "daemon/config.h"

#include <ini.h>
#include <strings.h>

#include "base/log.h"
#include "base/parallel.h"
#include "base/quantity.h"
#include "trace/words.h"

#define DEFAULT_FILE "/etc/lbrd/lbrd.conf"

#define CENTURY (36500 * DAY_S)

enum {
	MAX_LINE_BYTES = 16384
};

struct setting {
	const char *section, *key;
	int (*parse)(const struct setting *setting, const char *text, void *field,
		     struct diag *diag);
	size_t offset, size;
	const char *fallback;
	uint64_t min, max; /* of a number */
	bool is_fixed;	   /* only a restart changes it */
};

static int parse_number(const struct setting *setting, const char *text, void *field,
			struct diag *diag)
{
	return quantity_parse(QUANTITY_NUMBER, text, setting->min, setting->max, field, diag);
}

static int parse_bytes(const struct setting *setting, const char *text, void *field,
		       struct diag *diag)
{
	return quantity_parse(QUANTITY_SIZE, text, setting->min, setting->max, field, diag);
}

static int parse_seconds(const struct setting *setting, const char *text, void *field,
			 struct diag *diag)
{
	return quantity_parse(QUANTITY_SPAN, text, setting->min, setting->max, field, diag);
}

static int parse_lifetime(const struct setting *setting, const char *text, void *field,
			  struct diag *diag)
{
	int ret = parse_seconds(setting, text, field, diag);

	return ret < 0 ? ret : quantity_check_lifetime(text, diag);
}

static int parse_store_size(const struct setting *setting, const char *text, void *field,
			    struct diag *diag)
{
	int ret = parse_bytes(setting, text, field, diag);
	uint64_t bytes = *(uint64_t *)field;

	if (ret < 0 || !bytes || bytes >= MIB)
		return ret;
	return diag_fail(diag, -EINVAL,
			 "'%.80s' would mean %" PRIu64
			 " bytes, and delete everything; write at least 1M, as in 50G",
			 text, bytes);
}

static int parse_text(const struct setting *setting, const char *text, void *field,
		      struct diag *diag)
{
	if (strlen(text) >= setting->size)
		return diag_fail(diag, -ERANGE, "it is longer than %zu bytes", setting->size - 1);
	/* The padding lets config_keep_fixed() compare bytes. */
	memset(field, 0, setting->size);
	memcpy(field, text, strlen(text));
	return 0;
}

static int parse_keys(const struct setting *setting, const char *text, void *field,
		      struct diag *diag)
{
	int ret = labels_check_keys(text, diag);

	return ret < 0 ? ret : parse_text(setting, text, field, diag);
}

static int parse_path(const struct setting *setting, const char *text, void *field,
		      struct diag *diag)
{
	if (*text != '/')
		return diag_fail(diag, -EINVAL, "'%.80s' is not an absolute path", text);
	return parse_text(setting, text, field, diag);
}

static int parse_log_level(const struct setting *setting UNUSED, const char *text, void *field,
			   struct diag *diag)
{
	for (uint64_t level = 0; level < LOG_LEVEL_COUNT; level++) {
		if (strcasecmp(text, log_level_names[level]) == 0) {
			*(uint64_t *)field = level;
			return 0;
		}
	}
	return diag_fail(diag, -EINVAL, "'%.80s' is not error, warning, info or debug", text);
}

#define FIELD(member) \
	.offset = offsetof(struct config, member), .size = sizeof(((struct config *)0)->member)

/* lbrd.conf(5) explains each row and etc/lbrd.conf shows it; a test checks both. */
/* clang-format off */
static const struct setting settings[] = {
	{ "daemon", "log_level", parse_log_level, FIELD(log_level), .fallback = "info" },
	{ "daemon", "socket_dir", parse_path, FIELD(socket_dir), .fallback = "/run/lbrd",
	  .is_fixed = true },

	{ "ingest", "group", parse_text, FIELD(sockets[SERVICE_INGEST].group),
	  .fallback = "lbrd-agent", .is_fixed = true },
	{ "ingest", "threads", parse_number, FIELD(ingest.threads),
	  .fallback = "0", .max = PARALLEL_MAX_WORKERS, .is_fixed = true },
	{ "ingest", "max_connections", parse_number, FIELD(ingest.max_connections),
	  .fallback = "4096", .min = 1, .max = 1000000 },
	{ "ingest", "idle_timeout", parse_seconds, FIELD(ingest.idle_timeout_s),
	  .fallback = "10m", .min = 1, .max = 365 * DAY_S },
	{ "ingest", "batch_timeout", parse_seconds, FIELD(ingest.batch_timeout_s),
	  .fallback = "10m", .min = 1, .max = 365 * DAY_S },
	{ "ingest", "batch_memory", parse_bytes, FIELD(ingest.batch_memory_bytes),
	  .fallback = "192M", .min = MIB, .max = TIB },
	{ "ingest", "map_memory", parse_bytes, FIELD(ingest.map_memory_bytes),
	  .fallback = "160M", .min = 64 * KIB, .max = TIB },
	{ "ingest", "max_batch_traces", parse_number, FIELD(ingest.max_batch_traces),
	  .fallback = "2000000", .min = 1, .max = 100000000 },
	{ "ingest", "max_upload", parse_bytes, FIELD(ingest.max_upload_bytes),
	  .fallback = "16G", .max = TIB },
	{ "ingest", "max_uploads", parse_number, FIELD(ingest.max_uploads),
	  .fallback = "32", .min = 1, .max = 10000 },
	{ "ingest", "max_past", parse_seconds, FIELD(ingest.max_past_s),
	  .fallback = "3650d", .min = 60, .max = CENTURY },
	{ "ingest", "max_future", parse_seconds, FIELD(ingest.max_future_s),
	  .fallback = "1d", .max = CENTURY },

	{ "query", "group", parse_text, FIELD(sockets[SERVICE_QUERY].group),
	  .fallback = "lbrd-reader", .is_fixed = true },
	{ "query", "workers", parse_number, FIELD(query.workers),
	  .fallback = "4", .min = 1, .max = 64, .is_fixed = true },
	{ "query", "max_exports", parse_number, FIELD(query.max_exports),
	  .fallback = "64", .min = 1, .max = 100000 },
	{ "query", "max_connections", parse_number, FIELD(query.max_connections),
	  .fallback = "256", .min = 1, .max = 100000 },
	{ "query", "timeout", parse_seconds, FIELD(query.timeout_s),
	  .fallback = "30s", .min = 1, .max = 3600 },
	{ "query", "cache", parse_bytes, FIELD(query.cache_bytes), .fallback = "1G", .max = TIB },

	{ "remote", "ingest", parse_text, FIELD(remote.ingest), .fallback = "", .is_fixed = true },
	{ "remote", "query", parse_text, FIELD(remote.query), .fallback = "", .is_fixed = true },
	{ "remote", "certificate", parse_text, FIELD(remote.certificate), .fallback = "" },
	{ "remote", "key", parse_text, FIELD(remote.key), .fallback = "" },
	{ "remote", "client_ca", parse_text, FIELD(remote.client_ca), .fallback = "" },
	{ "remote", "crl", parse_text, FIELD(remote.crl), .fallback = "" },
	{ "remote", "push_unit", parse_text, FIELD(remote.push_unit), .fallback = "lbrd-agent" },
	{ "remote", "read_unit", parse_text, FIELD(remote.read_unit), .fallback = "lbrd-reader" },
	{ "remote", "max_connections", parse_number, FIELD(remote.max_connections),
	  .fallback = "4096", .min = 1, .max = 100000 },

	{ "symbols", "folders", parse_text, FIELD(symbols.folders), .fallback = "" },
	{ "symbols", "debuginfod", parse_text, FIELD(symbols.debuginfod), .fallback = "",
	  .is_fixed = true },

	{ "store", "dir", parse_path, FIELD(store_dir), .fallback = "/var/lib/lbrd",
	  .is_fixed = true },
	{ "store", "flush_interval", parse_seconds, FIELD(ingest.flush_interval_s),
	  .fallback = "5s", .min = 1, .max = 3600 },
	{ "store", "postgres", parse_text, FIELD(postgres), .fallback = "", .is_fixed = true },
	{ "store", "drop_labels", parse_keys, FIELD(store.drop_labels), .fallback = "" },
	{ "store", "retention", parse_lifetime, FIELD(store.max_age_s),
	  .fallback = "0", .max = CENTURY },
	{ "store", "max_size", parse_store_size, FIELD(store.max_bytes),
	  .fallback = "0", .max = 1024 * TIB },
	{ "store", "token_lifetime", parse_lifetime, FIELD(store.token_lifetime_s),
	  .fallback = "7d", .max = CENTURY },
	{ "store", "max_label_sets", parse_number, FIELD(store.max_label_sets),
	  .fallback = "1000", .max = 100000000 },
	{ "store", "max_binaries", parse_number, FIELD(store.max_binaries),
	  .fallback = "100000", .max = 100000000 },
	{ "store", "binary_cache", parse_bytes, FIELD(store.binary_cache_bytes),
	  .fallback = "10G", .max = 1024 * TIB },
};
/* clang-format on */

#define setting_foreach(setting) \
	for (const struct setting *setting = settings; \
	     (setting) < settings + ARRAY_SIZE(settings); (setting)++)

static int apply(const struct setting *setting, const char *text, struct config *config,
		 struct diag *diag)
{
	int ret = setting->parse(setting, text, (char *)config + setting->offset, diag);

	return ret < 0 ? diag_wrap(diag, ret, "[%s] %s", setting->section, setting->key) : 0;
}

struct reading {
	FILE *file;
	struct config *config;
	int line;
	int error; /* of that line, after which no more are read */
	struct diag *diag;
};

/* inih would take the rest of a line that is too long, or has a NUL or CR, for something
 * that it is not. */
static char *read_line(char *buffer, int size, void *argument)
{
	struct reading *reading = argument;
	const char *ending;

	if (reading->error || !fgets(buffer, size, reading->file))
		return NULL;
	reading->line++;
	ending = buffer + strcspn(buffer, "\r\n");
	if (!strchr(ending, '\n') && !(feof(reading->file) && *buffer))
		reading->error = diag_fail(reading->diag, -EINVAL,
					   "the line is over %d bytes long, or is not UTF-8 text",
					   MAX_LINE_BYTES);
	else if (ending[strspn(ending, "\r\n")])
		reading->error = diag_fail(reading->diag, -EINVAL,
					   "a carriage return ends no line; use LF or CRLF");
	return reading->error ? NULL : buffer;
}

static bool is_named(const char *text, const char *name)
{
	struct word word = word_trim((struct word){ text, strlen(text) });

	return word.length == strlen(name) && strncasecmp(word.text, name, word.length) == 0;
}

static int apply_named(struct reading *reading, const char *section, const char *key,
		       const char *value)
{
	const struct setting *elsewhere = NULL;

	setting_foreach (setting) {
		if (!is_named(key, setting->key))
			continue;
		if (is_named(section, setting->section))
			return apply(setting, value, reading->config, reading->diag);
		elsewhere = setting;
	}
	if (elsewhere)
		return diag_fail(reading->diag, -EINVAL, "'%s' is a setting of [%s], not of [%s]",
				 key, elsewhere->section, section);
	return diag_fail(reading->diag, -EINVAL, "[%s] has no setting '%.80s' (see lbrd.conf(5))",
			 section, key);
}

static int on_setting(void *argument, const char *section, const char *key, const char *value)
{
	struct reading *reading = argument;
	size_t length = strlen(value);
	char bare[MAX_LINE_BYTES];

	/* Taken as part of a name or a path, quotes would make it silently match nothing. */
	if (length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0]) {
		snprintf(bare, sizeof(bare), "%.*s", (int)length - 2, value + 1);
		value = bare;
	}
	reading->error = apply_named(reading, section, key, value);
	return reading->error == 0;
}

static int read_file(const char *path, bool may_be_missing, struct config *config,
		     struct diag *diag)
{
	static char comment_starts[] = ";#";
	struct reading reading = { .file = fopen(path, "re"), .config = config, .diag = diag };
	int bad_line, ret = 0;

	if (!reading.file)
		return errno == ENOENT && may_be_missing ? 0
							 : diag_errno(diag, "cannot open %s", path);
	/* An indented line is a setting like any other. */
	ini_allow_multiline = false;
	ini_inline_comment_prefixes = comment_starts;
	ini_max_line = MAX_LINE_BYTES + sizeof("\r\n");
	bad_line = ini_parse_stream(read_line, &reading, on_setting, &reading);
	if (ferror(reading.file))
		ret = diag_errno(diag, "cannot read %s", path);
	else if (reading.error && (!bad_line || bad_line == reading.line))
		ret = diag_wrap(diag, reading.error, "%s: line %d", path, reading.line);
	else if (bad_line)
		ret = diag_fail(diag, -EINVAL, "%s: line %d: expected [SECTION] or KEY = VALUE",
				path, bad_line);
	fclose(reading.file);
	return ret;
}

int config_load(const struct config_source *source, struct config *out, struct diag *diag)
{
	struct config config = { 0 };
	int ret = 0;

	setting_foreach (setting) {
		ret = apply(setting, setting->fallback, &config, diag);
		if (ret < 0)
			return ret;
	}
	/* A daemon in a folder of its own is its owner's alone, unless a file says otherwise. */
	if (source->dir)
		memset(config.sockets, 0, sizeof(config.sockets));
	if (source->file || !source->dir)
		ret = read_file(source->file ? source->file : DEFAULT_FILE, !source->file, &config,
				diag);
	if (ret < 0)
		return ret;
	if (source->dir) {
		ret = parse_text(&(struct setting){ .size = PATH_MAX }, source->dir,
				 config.socket_dir, diag);
		if (ret < 0)
			return diag_wrap(diag, ret, "--dir");
		memcpy(config.store_dir, config.socket_dir, sizeof(config.store_dir));
	}
	*out = config;
	return 0;
}

void config_keep_fixed(struct config *fresh, const struct config *running)
{
	setting_foreach (setting) {
		const char *kept = (const char *)running + setting->offset;
		char *field = (char *)fresh + setting->offset;

		if (!setting->is_fixed || memcmp(field, kept, setting->size) == 0)
			continue;
		log_warn("[%s] %s changes only with a restart", setting->section, setting->key);
		memcpy(field, kept, setting->size);
	}
}

struct store_options config_store_options(const struct config *config)
{
	return (struct store_options){ config->store_dir, config->postgres, config->store };
}
