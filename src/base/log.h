/* log.h - one line a message on standard error, giving object, cause and consequence.
 *
 * Under journald a line carries its priority; elsewhere, the time and the level's name. Control
 * characters never pass. Each call site may log LOG_BURST lines in LOG_PERIOD_S seconds, and its
 * next line says how many were left out, so a message that clients can repeat cannot flood the
 * log or crowd out another.
 *
 * Threads: any thread may log, once log_open() has returned.
 */
#pragma once

#include "base/util.h"

enum log_level {
	LOG_LEVEL_ERROR,
	LOG_LEVEL_WARNING,
	LOG_LEVEL_INFO,
	LOG_LEVEL_DEBUG,
	LOG_LEVEL_COUNT
};

enum {
	LOG_BURST = 10,
	LOG_PERIOD_S = 10,
};

#define log_error(...) log_at(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warn(...) log_at(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_at(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LOG_LEVEL_DEBUG, __VA_ARGS__)

#define log_at(level, ...) \
	do { \
		static struct log_site log_site; \
\
		log_write(&log_site, level, __VA_ARGS__); \
	} while (0)

struct log_site {
	int64_t period_start_ms;
	unsigned written;
	uint64_t left_out;
};

extern const char *const log_level_names[LOG_LEVEL_COUNT];

/* Finds out whether standard error is the journal. */
void log_open(void);

/* The most detailed level that is written; LOG_LEVEL_INFO at first. */
void log_set_level(enum log_level level);

/* Keeps errno. */
void log_write(struct log_site *site, enum log_level level, const char *format, ...)
	PRINTF_LIKE(3, 4);
