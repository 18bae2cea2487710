# Each folder lists its own files in a module.mk.

AM_CPPFLAGS = -include config.h -I$(top_srcdir)/src \
	$(CORE_CFLAGS) $(EVENT_CFLAGS) $(SQLITE_CFLAGS) $(SERVICE_CFLAGS) $(DEBUGINFOD_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -Wall -Wextra -Wformat=2 -Wmissing-prototypes -Wshadow \
	-Wstrict-prototypes -Wundef -Wvla -Wwrite-strings $(WERROR)
AM_LDFLAGS = -pthread -Wl,--as-needed

# What lbrd, lbrctl and the unit tests share. A program loads only the libraries that it calls.
ARFLAGS = cr
noinst_LIBRARIES = liblbrd.a
liblbrd_a_SOURCES =
LDADD = liblbrd.a $(CORE_LIBS) -lm

bin_PROGRAMS =
sbin_PROGRAMS =
check_PROGRAMS =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = CHANGELOG.md CONTRIBUTING.md LICENSE README.md docs setup

# EXTRA_DIST would also take what the build directory has in its folders of these names.
dist-hook:
	cp -Rf $(srcdir)/tools $(distdir)
	cp -Rf $(srcdir)/tests/e2e $(srcdir)/tests/fuzz $(distdir)/tests

include src/base/module.mk
include src/trace/module.mk
include src/binary/module.mk
include src/perf/module.mk
include src/profile/module.mk
include src/fdata/module.mk
include src/infer/module.mk
include src/match/module.mk
include src/export/module.mk
include src/formats/module.mk
include src/views/module.mk
include src/fleet/module.mk
include src/pages/module.mk
include src/store/module.mk
include src/daemon/module.mk
include src/daemon/files/module.mk
include src/daemon/ingest/module.mk
include src/daemon/query/module.mk
include src/daemon/http/module.mk
include src/ctl/module.mk
include src/compat/module.mk
include bench/module.mk
include etc/module.mk
include man/module.mk
include systemd/module.mk
include tests/module.mk
