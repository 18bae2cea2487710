liblbrd_a_SOURCES += \
	%D%/export.c %D%/export.h \
	%D%/onto.c %D%/onto.h \
	%D%/options.c %D%/options.h
