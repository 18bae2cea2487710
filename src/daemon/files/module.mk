liblbrd_a_SOURCES += \
	%D%/accept.c %D%/accept.h \
	%D%/analysis_cache.c %D%/analysis_cache.h \
	%D%/download.c %D%/download.h \
	%D%/rank.c %D%/rank.h \
	%D%/saved_analysis.c %D%/saved_analysis.h \
	%D%/search.c %D%/search.h
