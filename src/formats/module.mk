liblbrd_a_SOURCES += \
	%D%/address_counts.c %D%/address_counts.h \
	%D%/autofdo.c \
	%D%/bat_counts.c %D%/bat_counts.h \
	%D%/call_graph.c \
	%D%/compiler_profile.c %D%/compiler_profile.h \
	%D%/count_lines.c %D%/count_lines.h \
	%D%/count_probes.c %D%/count_probes.h \
	%D%/executions.c %D%/executions.h \
	%D%/fdata.c \
	%D%/formats.c %D%/formats.h \
	%D%/gcc.c \
	%D%/line_profile.c %D%/line_profile.h \
	%D%/linker_symbols.c %D%/linker_symbols.h \
	%D%/llvm.c \
	%D%/llvm_text.c \
	%D%/preagg.c \
	%D%/profgen.c \
	%D%/symbol_order.c \
	%D%/yaml.c
