liblbrd_a_SOURCES += \
	%D%/exchange.c %D%/exchange.h \
	%D%/http.c %D%/http.h \
	%D%/reply.c %D%/reply.h \
	%D%/request.c %D%/request.h \
	%D%/route_admin.c \
	%D%/route_binaries.c \
	%D%/route_pages.c \
	%D%/route_profile.c \
	%D%/route_programs.c \
	%D%/route_status.c \
	%D%/route_views.c \
	%D%/routes.c %D%/routes.h \
	%D%/server.c %D%/server.h
