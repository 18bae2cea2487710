liblbrd_a_SOURCES += \
	%D%/set.h \
	%D%/trace.h
