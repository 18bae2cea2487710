liblbrd_a_SOURCES += \
	%D%/choice.c %D%/choice.h \
	%D%/export.c %D%/export.h \
	%D%/fdata.c \
	%D%/formats.h \
	%D%/options.c %D%/options.h \
	%D%/preagg.c \
	%D%/yaml.c
