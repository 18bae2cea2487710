liblbrd_a_SOURCES += \
	%D%/align.c %D%/align.h \
	%D%/code.c %D%/code.h \
	%D%/context.h \
	%D%/copy.c \
	%D%/counts.c %D%/counts.h \
	%D%/emit.c \
	%D%/entries.c \
	%D%/graph.c %D%/graph.h \
	%D%/match.c %D%/match.h \
	%D%/base_name.c %D%/base_name.h \
	%D%/new_functions.c \
	%D%/old_profile.c %D%/old_profile.h \
	%D%/pair.h \
	%D%/pair_keys.c \
	%D%/pair_traits.c \
	%D%/pairing.c %D%/pairing.h \
	%D%/rebuild.c \
	%D%/report.c \
	%D%/similarity.c %D%/similarity.h \
	%D%/token.c %D%/token.h
