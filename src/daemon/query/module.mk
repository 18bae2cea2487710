liblbrd_a_SOURCES += \
	%D%/inventory.c %D%/inventory.h \
	%D%/recent.c %D%/recent.h \
	%D%/selection.c %D%/selection.h \
	%D%/sources.c %D%/sources.h \
	%D%/variants.c %D%/variants.h \
	%D%/viewing.c %D%/viewing.h
