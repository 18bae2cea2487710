bin_PROGRAMS += lbrctl
lbrctl_SOURCES = %D%/main.c
lbrctl_LDADD = $(CTL_LIBS)

# What lbrctl shares with the stand-ins.
CTL_LIBS = libctl.a $(LDADD)
noinst_LIBRARIES += libctl.a
libctl_a_SOURCES = \
	%D%/add.c \
	%D%/annotate.c \
	%D%/arguments.c %D%/arguments.h \
	%D%/backup.c \
	%D%/bat.c \
	%D%/channel.c %D%/channel.h \
	%D%/check.c \
	%D%/client.c %D%/client.h \
	%D%/command.h \
	%D%/convert.c %D%/convert.h \
	%D%/diff.c \
	%D%/endpoint.c %D%/endpoint.h \
	%D%/export.c \
	%D%/forget.c \
	%D%/heatmap.c \
	%D%/id.c \
	%D%/infile.c %D%/infile.h \
	%D%/input.c %D%/input.h \
	%D%/list.c \
	%D%/local.c %D%/local.h \
	%D%/loss_report.c %D%/loss_report.h \
	%D%/merge.c %D%/merge.h \
	%D%/payloads.c %D%/payloads.h \
	%D%/spool.c %D%/spool.h \
	%D%/programs.c \
	%D%/push.c \
	%D%/inquiry.c %D%/inquiry.h \
	%D%/report.c \
	%D%/sender.c %D%/sender.h \
	%D%/sharing.c %D%/sharing.h \
	%D%/status.c \
	%D%/top.c
