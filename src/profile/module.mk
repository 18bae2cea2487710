liblbrd_a_SOURCES += \
	%D%/branches.c \
	%D%/fit.c %D%/fit.h \
	%D%/impute.c \
	%D%/profile.c %D%/profile.h \
	%D%/resolve.c %D%/resolve.h \
	%D%/runs.c \
	%D%/samples.c \
	%D%/site.c %D%/site.h
