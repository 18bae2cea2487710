/* main.c - lbrd: reads its settings, starts its modules, and then answers signals. */
#include <event2/event.h>
#include <event2/thread.h>
#include <getopt.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/when.h"
#include "binary/disasm.h"
#include "daemon/files/analysis_cache.h"
#include "daemon/files/download.h"
#include "daemon/http/http.h"
#include "daemon/ingest/ingest.h"
#include "daemon/listeners.h"
#include "daemon/maintenance.h"
#include "daemon/metrics.h"
#include "daemon/query/export_cache.h"
#include "daemon/query/overview.h"
#include "daemon/remote.h"

enum {
	EXIT_USAGE = 2
};

enum task {
	TASK_SERVE,
	TASK_CHECK_CONFIG,
	TASK_MIGRATE,
};

static const char usage[] =
	"Usage: lbrd [-c FILE] [--dir DIR] [--check-config | --migrate]\n"
	"\n"
	"Sums and stores branch profiles for BOLT. Runs in the foreground.\n"
	"\n"
	"  -c, --config FILE  the settings (default: /etc/lbrd/lbrd.conf; none with --dir)\n"
	"      --dir DIR      keep the store and the sockets in DIR (default: $LBRD_DIR)\n"
	"      --check-config check the settings, say what they would delete, and exit\n"
	"      --migrate      copy the SQLite store into the configured PostgreSQL and exit\n"
	"  -h, --help         show this text\n"
	"      --version      show the version\n";

static int open_store(struct daemon *daemon, struct diag *diag)
{
	struct store_options options = config_store_options(&daemon->initial);
	int ret = listeners_make_dir(options.dir, diag);

	return ret < 0 ? ret : store_open(&options, &daemon->store, diag);
}

static void close_store(struct daemon *daemon)
{
	store_close(daemon->store);
}

static const struct {
	int (*start)(struct daemon *daemon, struct diag *diag);
	void (*stop)(struct daemon *daemon); /* or NULL */
} modules[] = {
	{ download_start, NULL },
	{ open_store, close_store },
	{ listeners_start, listeners_stop },
	{ remote_start, remote_stop },
	{ analysis_cache_start, analysis_cache_stop },
	{ export_cache_start, export_cache_stop },
	{ maintenance_start, maintenance_stop },
	{ overview_start, overview_stop },
	{ ingest_start, ingest_stop },
	{ http_start, http_stop },
};

static void put_in_force(struct daemon *daemon, const struct config *config)
{
	pthread_mutex_lock(&daemon->config_lock);
	daemon->current = *config;
	pthread_mutex_unlock(&daemon->config_lock);
	log_set_level((enum log_level)config->log_level);
}

static int load_again(struct daemon *daemon, const struct config_source *source, struct diag *diag)
{
	struct config config;
	int ret = config_load(source, &config, diag);

	if (ret < 0)
		return ret;
	config_keep_fixed(&config, &daemon->initial);
	ret = remote_reload(daemon, &config, diag);
	if (ret < 0)
		return ret;
	put_in_force(daemon, &config);
	store_set_policy(daemon->store, &config.store);
	return 0;
}

static void reload(struct daemon *daemon, const struct config_source *source)
{
	struct diag diag;

	sd_notify(0, "RELOADING=1");
	if (load_again(daemon, source, &diag) < 0) {
		log_error("%s; the settings stay as they were", diag.text);
		metric_add(METRIC_RELOADS_FAILED, 1);
	} else {
		log_info("reloaded the configuration");
		metric_add(METRIC_RELOADS, 1);
	}
	sd_notify(0, "READY=1");
}

/* Returns at the signal to stop. */
static void serve(struct daemon *daemon, const struct config_source *source,
		  const sigset_t *signals)
{
	uint64_t watchdog_us = 0;
	bool has_watchdog = sd_watchdog_enabled(0, &watchdog_us) > 0;
	/* A loop that misses one probe is busy. One that misses three is stuck. */
	struct timespec period = clock_timespec((int64_t)watchdog_us / 4);

	for (;;) {
		int number = sigtimedwait(signals, NULL, has_watchdog ? &period : NULL);

		if (number == SIGTERM || number == SIGINT)
			return;
		if (number == SIGHUP)
			reload(daemon, source);
		if (has_watchdog && ingest_is_responsive(daemon->ingest))
			sd_notify(0, "WATCHDOG=1");
	}
}

static void on_libevent_message(int severity, const char *message)
{
	if (severity >= EVENT_LOG_WARN)
		log_warn("libevent: %s", message);
}

static int prepare_process(sigset_t *signals, struct diag *diag)
{
	struct rlimit files;

	umask(077);
	/* Both come back as errors of the write that raised them. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(signals);
	sigaddset(signals, SIGHUP);
	sigaddset(signals, SIGINT);
	sigaddset(signals, SIGTERM);
	pthread_sigmask(SIG_BLOCK, signals, NULL);
	/* The usual soft limit of 1,024 is there for select(), which nothing here calls. */
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	event_set_log_callback(on_libevent_message);
	return evthread_use_pthreads() < 0 ? diag_nomem(diag) : 0;
}

static int run(struct daemon *daemon, const struct config_source *source, struct diag *diag)
{
	size_t started = 0;
	sigset_t signals;
	int ret = prepare_process(&signals, diag);

	put_in_force(daemon, &daemon->initial);
	while (ret == 0 && started < ARRAY_SIZE(modules))
		ret = modules[started++].start(daemon, diag);
	if (ret == 0) {
		log_info("lbrd %s is ready; its store is in %s", PACKAGE_VERSION,
			 daemon->initial.store_dir);
		sd_notify(0, "READY=1");
		serve(daemon, source, &signals);
		sd_notify(0, "STOPPING=1");
		store_interrupt(daemon->store);
	}
	while (started)
		if (modules[--started].stop)
			modules[started].stop(daemon);
	if (ret == 0)
		log_info("stopped");
	return ret;
}

/* A store that cannot be read is no fault of the settings. */
static void preview_retention(const struct store_options *options)
{
	struct store_deleted doomed = { 0 };
	int64_t until = 0;
	struct diag diag;
	int ret = store_preview_retention(options, &doomed, &until, &diag);

	if (ret < 0 && ret != -ENOENT)
		printf("cannot tell what retention and max_size would delete: %s\n", diag.text);
	else if (!doomed.traces.segments && !doomed.files)
		puts("retention and max_size would delete nothing now");
	else
		printf("retention and max_size would now delete all up to %s: %" PRIu64
		       " batches and %" PRIu64 " files, %" PRIu64 " bytes in all\n",
		       when_format(until).text, doomed.traces.batches, doomed.files,
		       doomed.traces.bytes + doomed.file_bytes);
}

static int check_store(const struct config *config, struct diag *diag)
{
	struct store_options options = config_store_options(config);
	int ret = store_check_options(&options, diag);

	if (ret == 0 && (options.policy.max_age_s || options.policy.max_bytes))
		preview_retention(&options);
	return ret;
}

static int migrate(const struct config *config, struct diag *diag)
{
	struct store_options options = config_store_options(config);
	int ret;

	umask(077);
	ret = store_migrate(&options, diag);
	if (ret == 0)
		log_info("all of the store in %s is now in PostgreSQL", options.dir);
	return ret;
}

static int perform(enum task task, struct daemon *daemon, const struct config_source *source,
		   struct diag *diag)
{
	int ret = config_load(source, &daemon->initial, diag);

	if (ret < 0)
		return ret;
	ret = remote_check(&daemon->initial, diag);
	if (ret < 0)
		return ret;
	if (task == TASK_CHECK_CONFIG)
		return check_store(&daemon->initial, diag);
	if (task == TASK_MIGRATE)
		return migrate(&daemon->initial, diag);
	return run(daemon, source, diag);
}

static bool set_once(const char **field, const char *option, const char *value)
{
	if (*field && strcmp(*field, value) != 0) {
		fprintf(stderr, "lbrd: --%s is given twice, with different values\n", option);
		return false;
	}
	*field = value;
	return true;
}

/* Returns -1 to go on, or the status to exit with. */
static int parse_arguments(int argc, char **argv, struct config_source *source, enum task *task)
{
	static const struct option options[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "dir", required_argument, NULL, 'd' },
		{ "check-config", no_argument, NULL, 'k' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'v' },
		{ "migrate", no_argument, NULL, 'm' },
		{ 0 },
	};
	const char *dir = getenv("LBRD_DIR");
	int option;

	while ((option = getopt_long(argc, argv, "c:h", options, NULL)) != -1 && option != '?') {
		if (option == 'h' || option == 'v') {
			fputs(option == 'h' ? usage : PACKAGE_STRING "\n", stdout);
			return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
		}
		if (option == 'c' && !set_once(&source->file, "config", optarg))
			return EXIT_USAGE;
		if (option == 'd' && !set_once(&source->dir, "dir", optarg))
			return EXIT_USAGE;
		if (option == 'k' || (option == 'm' && *task == TASK_SERVE))
			*task = option == 'k' ? TASK_CHECK_CONFIG : TASK_MIGRATE;
	}
	if (!source->dir && dir && *dir)
		source->dir = dir;
	if (option == -1 && optind == argc && (!source->dir || *source->dir))
		return -1;
	fputs(usage, stderr);
	return EXIT_USAGE;
}

int main(int argc, char **argv)
{
	static struct daemon daemon = { .config_lock = PTHREAD_MUTEX_INITIALIZER };
	struct config_source source = { 0 };
	enum task task = TASK_SERVE;
	struct diag diag;
	int ret = parse_arguments(argc, argv, &source, &task);

	if (ret >= 0)
		return ret;
	log_open();
	disasm_load();
	ret = perform(task, &daemon, &source, &diag);
	if (ret < 0)
		log_error("%s", diag.text);
	return ret < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
