liblbrd_a_SOURCES += \
	%D%/labels.c %D%/labels.h \
	%D%/preagg.h \
	%D%/run.c %D%/run.h \
	%D%/set.c %D%/set.h \
	%D%/trace.c %D%/trace.h
