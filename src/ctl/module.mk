bin_PROGRAMS += lbrctl
lbrctl_SOURCES = \
	%D%/arguments.c %D%/arguments.h \
	%D%/client.c %D%/client.h \
	%D%/bat.c \
	%D%/command.h \
	%D%/convert.c \
	%D%/endpoint.c %D%/endpoint.h \
	%D%/input.c %D%/input.h \
	%D%/progress.c %D%/progress.h \
	%D%/push.c \
	%D%/sender.c %D%/sender.h \
	%D%/main.c
