liblbrd_a_SOURCES += \
	%D%/address.c %D%/address.h \
	%D%/arena.c %D%/arena.h \
	%D%/bitmap.h \
	%D%/clock.h \
	%D%/cursor.h \
	%D%/demangle.c %D%/demangle.h \
	%D%/diag.c %D%/diag.h \
	%D%/file.c %D%/file.h \
	%D%/hash.h \
	%D%/hex.h \
	%D%/id.c %D%/id.h \
	%D%/json.c %D%/json.h \
	%D%/library.c %D%/library.h \
	%D%/log.c %D%/log.h \
	%D%/openssl.c %D%/openssl.h \
	%D%/outfile.c %D%/outfile.h \
	%D%/pages.h \
	%D%/parallel.c %D%/parallel.h \
	%D%/quantity.c %D%/quantity.h \
	%D%/random.h \
	%D%/sort.c %D%/sort.h \
	%D%/system.h \
	%D%/text.c %D%/text.h \
	%D%/thread.c %D%/thread.h \
	%D%/tls.c %D%/tls.h \
	%D%/unix.c %D%/unix.h \
	%D%/url.c %D%/url.h \
	%D%/util.h \
	%D%/vec.c %D%/vec.h \
	%D%/when.c %D%/when.h \
	%D%/writer.c %D%/writer.h
