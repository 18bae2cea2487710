liblbrd_a_SOURCES += \
	%D%/config.c %D%/config.h \
	%D%/daemon.h \
	%D%/listeners.c %D%/listeners.h \
	%D%/maintenance.c %D%/maintenance.h \
	%D%/metrics.c %D%/metrics.h \
	%D%/remote.c %D%/remote.h

DAEMON_LIBS = $(STORE_LIBS) $(EVENT_LIBS) $(SERVICE_LIBS) $(DEBUGINFOD_LIBS)
sbin_PROGRAMS += lbrd
lbrd_SOURCES = %D%/main.c
lbrd_LDADD = $(LDADD) $(DAEMON_LIBS)
# It names the libraries that base/library.h loads too, so that a package depends on them.
lbrd_LDFLAGS = $(AM_LDFLAGS) -Wl,--no-as-needed
