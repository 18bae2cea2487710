liblbrd_a_SOURCES += \
	%D%/address_counts.c %D%/address_counts.h \
	%D%/autofdo.c \
	%D%/call_graph.c \
	%D%/fdata.c \
	%D%/formats.c %D%/formats.h \
	%D%/linker_symbols.c %D%/linker_symbols.h \
	%D%/preagg.c \
	%D%/profgen.c \
	%D%/symbol_order.c \
	%D%/yaml.c
