liblbrd_a_SOURCES += \
	%D%/carry.c %D%/carry.h \
	%D%/choice.c %D%/choice.h \
	%D%/export.c %D%/export.h \
	%D%/options.c %D%/options.h
