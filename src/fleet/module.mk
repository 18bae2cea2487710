liblbrd_a_SOURCES += \
	%D%/fleet.c %D%/fleet.h \
	%D%/output.c \
	%D%/verdict.c %D%/verdict.h \
	%D%/words.c
