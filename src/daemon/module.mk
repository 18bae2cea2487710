# The query side.
liblbrd_a_SOURCES += \
	%D%/binaries.c %D%/binaries.h \
	%D%/cache.c %D%/cache.h \
	%D%/download.c %D%/download.h \
	%D%/http.c %D%/http.h \
	%D%/maintenance.c %D%/maintenance.h \
	%D%/reply.c %D%/reply.h \
	%D%/request.c %D%/request.h \
	%D%/route_admin.c \
	%D%/route_binaries.c \
	%D%/route_profile.c \
	%D%/route_status.c \
	%D%/routes.c %D%/routes.h \
	%D%/selection.c %D%/selection.h \
	%D%/sources.c %D%/sources.h \
	%D%/symbols.c %D%/symbols.h \
	%D%/variants.c %D%/variants.h
