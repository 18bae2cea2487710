liblbrd_a_SOURCES += \
	%D%/autofdo.c \
	%D%/call_graph.c \
	%D%/fdata.c \
	%D%/formats.h \
	%D%/linker.c %D%/linker.h \
	%D%/preagg.c \
	%D%/profgen.c \
	%D%/sums.c %D%/sums.h \
	%D%/symbol_order.c \
	%D%/yaml.c
