# The query side.
liblbrd_a_SOURCES += \
	%D%/binaries.c %D%/binaries.h \
	%D%/cache.c %D%/cache.h \
	%D%/download.c %D%/download.h \
	%D%/http.c %D%/http.h \
	%D%/inventory.c %D%/inventory.h \
	%D%/maintenance.c %D%/maintenance.h \
	%D%/recent.c %D%/recent.h \
	%D%/remote.c %D%/remote.h \
	%D%/reply.c %D%/reply.h \
	%D%/request.c %D%/request.h \
	%D%/route_admin.c \
	%D%/route_binaries.c \
	%D%/route_pages.c \
	%D%/route_profile.c \
	%D%/route_status.c \
	%D%/route_views.c \
	%D%/routes.c %D%/routes.h \
	%D%/selection.c %D%/selection.h \
	%D%/sources.c %D%/sources.h \
	%D%/symbols.c %D%/symbols.h \
	%D%/variants.c %D%/variants.h \
	%D%/viewing.c %D%/viewing.h

# The ingest side, and what both sides share.
liblbrd_a_SOURCES += \
	%D%/batch.c %D%/batch.h \
	%D%/claims.c %D%/claims.h \
	%D%/config.c %D%/config.h \
	%D%/daemon.h \
	%D%/flusher.c %D%/flusher.h \
	%D%/ingest.c %D%/ingest.h \
	%D%/intake.h \
	%D%/listeners.c %D%/listeners.h \
	%D%/loop.c %D%/loop.h \
	%D%/metrics.c %D%/metrics.h \
	%D%/session.c %D%/session.h \
	%D%/stream.c %D%/stream.h \
	%D%/tally.c %D%/tally.h \
	%D%/ticket.c %D%/ticket.h \
	%D%/upload.c %D%/upload.h

DAEMON_LIBS = $(STORE_LIBS) $(EVENT_LIBS) $(SERVICE_LIBS) $(DEBUGINFOD_LIBS)
sbin_PROGRAMS += lbrd
lbrd_SOURCES = %D%/main.c
lbrd_LDADD = $(LDADD) $(DAEMON_LIBS)
