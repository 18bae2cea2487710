liblbrd_a_SOURCES += \
	%D%/binary.c \
	%D%/chart.c \
	%D%/code.c \
	%D%/heat.c \
	%D%/index.c \
	%D%/ingest.c \
	%D%/page.c %D%/page.h \
	%D%/style.c
