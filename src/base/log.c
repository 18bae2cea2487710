#include "base/log.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

const char *const log_level_names[LOG_LEVEL_COUNT] = { "error", "warning", "info", "debug" };

/* The syslog priorities, as sd-daemon(3) spells them. */
static const char *const journal_prefixes[LOG_LEVEL_COUNT] = { "<3>", "<4>", "<6>", "<7>" };

static pthread_mutex_t sites_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum log_level max_level = LOG_LEVEL_INFO;
static bool to_journal;

void log_open(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char own[64];

	if (!stream || fstat(STDERR_FILENO, &status) < 0)
		return;
	/* The variable is inherited even where standard error has been redirected. */
	snprintf(own, sizeof(own), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	to_journal = strcmp(stream, own) == 0;
}

void log_set_level(enum log_level level)
{
	max_level = level;
}

/* Whether the site may log now; if so, *left_out is what it had to skip before. */
static bool may_write(struct log_site *site, uint64_t *left_out)
{
	int64_t now_ms = clock_ms();
	bool is_allowed;

	pthread_mutex_lock(&sites_lock);
	if (now_ms - site->period_start_ms >= (int64_t)LOG_PERIOD_S * 1000) {
		site->period_start_ms = now_ms;
		site->written = 0;
	}
	is_allowed = site->written < LOG_BURST;
	*left_out = site->left_out;
	site->written += is_allowed;
	site->left_out = is_allowed ? 0 : site->left_out + 1;
	pthread_mutex_unlock(&sites_lock);
	return is_allowed;
}

static char *put_prefix(char *at, enum log_level level)
{
	time_t now = time(NULL);
	struct tm utc;

	if (to_journal)
		return stpcpy(at, journal_prefixes[level]);
	at += strftime(at, 32, "%Y-%m-%dT%H:%M:%SZ ", gmtime_r(&now, &utc));
	return stpcpy(stpcpy(at, log_level_names[level]), ": ");
}

void log_write(struct log_site *site, enum log_level level, const char *format, ...)
{
	enum {
		MESSAGE_SIZE = 1536,
		MARGIN_SIZE = 64
	};
	char line[MARGIN_SIZE + MESSAGE_SIZE + MARGIN_SIZE], *at;
	int saved_errno = errno;
	uint64_t left_out;
	va_list args;

	if (level > max_level || !may_write(site, &left_out))
		return;
	at = put_prefix(line, level);
	va_start(args, format);
	vsnprintf(at, MESSAGE_SIZE, format, args);
	va_end(args);
	text_sanitize(at);
	at += strlen(at);
	if (left_out)
		at += snprintf(at, MARGIN_SIZE, " (%" PRIu64 " more like it left out)", left_out);
	*at++ = '\n';
	/* One write keeps the line whole. If it fails there is nowhere to say so. */
	file_write_all(STDERR_FILENO, line, (size_t)(at - line));
	errno = saved_errno;
}
