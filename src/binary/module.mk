liblbrd_a_SOURCES += \
	%D%/aarch64.c \
	%D%/aarch64_emulator.c \
	%D%/arch.c %D%/arch.h \
	%D%/bat.c %D%/bat.h \
	%D%/binary.c %D%/binary.h \
	%D%/cfg.c %D%/cfg.h \
	%D%/debug_info.c %D%/debug_info.h \
	%D%/debug_sections.c %D%/debug_sections.h \
	%D%/disasm.c %D%/disasm.h \
	%D%/fragments.c \
	%D%/functions.c \
	%D%/image.c %D%/image.h \
	%D%/insn.h \
	%D%/jump_tables.c %D%/jump_tables.h \
	%D%/line_table.c %D%/line_table.h \
	%D%/listing.c %D%/listing.h \
	%D%/locate.c %D%/locate.h \
	%D%/lookahead.c %D%/lookahead.h \
	%D%/machine.c %D%/machine.h \
	%D%/minidebug.c %D%/minidebug.h \
	%D%/names.c %D%/names.h \
	%D%/operands.h \
	%D%/parts.c %D%/parts.h \
	%D%/patch_sites.c %D%/patch_sites.h \
	%D%/plt.c \
	%D%/probes.c %D%/probes.h \
	%D%/references.c %D%/references.h \
	%D%/relocation.h \
	%D%/scopes.c %D%/scopes.h \
	%D%/state.h \
	%D%/symbols.c \
	%D%/unwind.c %D%/unwind.h \
	%D%/x86_64.c \
	%D%/x86_64_emulator.c \
	%D%/x86_64_lengths.c %D%/x86_64_lengths.h \
	%D%/x86_64_tables.c
