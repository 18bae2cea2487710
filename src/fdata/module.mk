liblbrd_a_SOURCES += \
	%D%/line.c %D%/line.h \
	%D%/retrace.c %D%/retrace.h \
	%D%/runs.c %D%/runs.h \
	%D%/sum.c %D%/sum.h
