liblbrd_a_SOURCES += \
	%D%/annotate.c %D%/annotate.h \
	%D%/diff.c %D%/diff.h \
	%D%/figure.c %D%/figure.h \
	%D%/heatmap.c %D%/heatmap.h \
	%D%/heatmap_output.c \
	%D%/markup.c %D%/markup.h \
	%D%/source_lines.c %D%/source_lines.h \
	%D%/terminal.c %D%/terminal.h \
	%D%/top.c %D%/top.h \
	%D%/view.c %D%/view.h
