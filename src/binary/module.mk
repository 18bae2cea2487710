liblbrd_a_SOURCES += \
	%D%/binary.h \
	%D%/image.h \
	%D%/parts.c %D%/parts.h
