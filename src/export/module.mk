liblbrd_a_SOURCES += \
	%D%/export.c %D%/export.h \
	%D%/gather.c %D%/gather.h \
	%D%/onto.c %D%/onto.h \
	%D%/options.c %D%/options.h \
	%D%/own_code.c %D%/own_code.h \
	%D%/source.c %D%/source.h \
	%D%/summary.c %D%/summary.h \
	%D%/weights.c %D%/weights.h
