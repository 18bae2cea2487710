liblbrd_a_SOURCES += \
	%D%/census.c %D%/census.h \
	%D%/diff_query.c %D%/diff_query.h \
	%D%/export_cache.c %D%/export_cache.h \
	%D%/inventory.c %D%/inventory.h \
	%D%/history.c %D%/history.h \
	%D%/judge.c %D%/judge.h \
	%D%/overview.c %D%/overview.h \
	%D%/query.c %D%/query.h \
	%D%/release.c %D%/release.h \
	%D%/selection.c %D%/selection.h \
	%D%/variants.c %D%/variants.h
