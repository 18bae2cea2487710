liblbrd_a_SOURCES += \
	%D%/admit.c \
	%D%/backup.c \
	%D%/binaries.c \
	%D%/check.c \
	%D%/commit.c \
	%D%/copy.c %D%/copy.h \
	%D%/driver.h \
	%D%/files.c %D%/files.h \
	%D%/forget.c %D%/forget.h \
	%D%/gate.c %D%/gate.h \
	%D%/internal.h \
	%D%/maintain.c \
	%D%/read.c \
	%D%/rows.c %D%/rows.h \
	%D%/sql.c %D%/sql.h \
	%D%/sqlite.c \
	%D%/store.c %D%/store.h \
	%D%/sweep.c %D%/sweep.h \
	%D%/tidy.c %D%/tidy.h \
	%D%/window.h

if POSTGRES
AM_CPPFLAGS += $(LIBPQ_CFLAGS)
liblbrd_a_SOURCES += %D%/postgres.c
endif
