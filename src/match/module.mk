liblbrd_a_SOURCES += \
	%D%/align.c %D%/align.h \
	%D%/carrier.h \
	%D%/code.c %D%/code.h \
	%D%/copy.c \
	%D%/emit.c \
	%D%/entries.c \
	%D%/estimate.c \
	%D%/graph.c %D%/graph.h \
	%D%/hash.h \
	%D%/infer.c %D%/infer.h \
	%D%/ledger.c %D%/ledger.h \
	%D%/likeness.c %D%/likeness.h \
	%D%/loops.c \
	%D%/match.c %D%/match.h \
	%D%/names.c %D%/names.h \
	%D%/newcomers.c \
	%D%/pairing.c %D%/pairing.h \
	%D%/rebuild.c \
	%D%/report.c \
	%D%/resemble.c \
	%D%/sketch.c %D%/sketch.h \
	%D%/token.c %D%/token.h
