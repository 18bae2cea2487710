liblbrd_a_SOURCES += \
	%D%/backup.c \
	%D%/binaries.c \
	%D%/check.c \
	%D%/commit.c \
	%D%/compact.c %D%/compact.h \
	%D%/driver.h \
	%D%/files.c %D%/files.h \
	%D%/forget.c %D%/forget.h \
	%D%/internal.h \
	%D%/maintain.c \
	%D%/read.c \
	%D%/rows.c %D%/rows.h \
	%D%/sql.c %D%/sql.h \
	%D%/sqlite.c \
	%D%/store.c %D%/store.h \
	%D%/wal_limit.c %D%/wal_limit.h \
	%D%/window.h

if POSTGRES
AM_CPPFLAGS += $(LIBPQ_CFLAGS)
liblbrd_a_SOURCES += %D%/postgres.c
endif
