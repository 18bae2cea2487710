liblbrd_a_SOURCES += \
	%D%/blend.c %D%/blend.h \
	%D%/branches.c \
	%D%/fit.c %D%/fit.h \
	%D%/location.c %D%/location.h \
	%D%/passes.h \
	%D%/profile.c %D%/profile.h \
	%D%/readiness.c %D%/readiness.h \
	%D%/resolve.c %D%/resolve.h \
	%D%/runs.c \
	%D%/samples.c
