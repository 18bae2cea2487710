liblbrd_a_SOURCES += \
	%D%/autofdo.c \
	%D%/call_graph.c \
	%D%/choice.c %D%/choice.h \
	%D%/export.c %D%/export.h \
	%D%/fdata.c \
	%D%/formats.h \
	%D%/linker.c %D%/linker.h \
	%D%/names.c %D%/names.h \
	%D%/options.c %D%/options.h \
	%D%/preagg.c \
	%D%/profgen.c \
	%D%/symbol_order.c \
	%D%/sums.c %D%/sums.h \
	%D%/yaml.c
