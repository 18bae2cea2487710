liblbrd_a_SOURCES += \
	%D%/backup.c \
	%D%/binaries.c \
	%D%/check.c \
	%D%/commit.c \
	%D%/compact.c %D%/compact.h \
	%D%/copy.c %D%/copy.h \
	%D%/driver.h \
	%D%/events.c %D%/events.h \
	%D%/fetch.c %D%/fetch.h \
	%D%/files.c %D%/files.h \
	%D%/forget.c %D%/forget.h \
	%D%/id_list.c %D%/id_list.h \
	%D%/internal.h \
	%D%/loss_table.c %D%/loss_table.h \
	%D%/maintain.c \
	%D%/name_table.c %D%/name_table.h \
	%D%/overlap.c %D%/overlap.h \
	%D%/quota.c %D%/quota.h \
	%D%/read.c \
	%D%/rows.c %D%/rows.h \
	%D%/series.c %D%/series.h \
	%D%/sql.c %D%/sql.h \
	%D%/sqlite.c \
	%D%/store.c %D%/store.h \
	%D%/wal_limit.c %D%/wal_limit.h \
	%D%/window.h

if POSTGRES
AM_CPPFLAGS += $(LIBPQ_CFLAGS)
liblbrd_a_SOURCES += %D%/postgres.c
endif
