liblbrd_a_SOURCES += \
	%D%/analysis_cache.c %D%/analysis_cache.h \
	%D%/binaries.c %D%/binaries.h \
	%D%/download.c %D%/download.h \
	%D%/search.c %D%/search.h
