liblbrd_a_SOURCES += \
	%D%/binaries.c %D%/binaries.h \
	%D%/cache.c %D%/cache.h \
	%D%/download.c %D%/download.h \
	%D%/symbols.c %D%/symbols.h
