liblbrd_a_SOURCES += \
	%D%/annotate.c %D%/annotate.h \
	%D%/diff.c %D%/diff.h \
	%D%/diff_output.c \
	%D%/figure.c %D%/figure.h \
	%D%/heatmap.c %D%/heatmap.h \
	%D%/heatmap_grid.c %D%/heatmap_grid.h \
	%D%/heatmap_output.c \
	%D%/heatmap_svg.c \
	%D%/markup.c %D%/markup.h \
	%D%/noise.c %D%/noise.h \
	%D%/source_lines.c %D%/source_lines.h \
	%D%/taken.c %D%/taken.h \
	%D%/terminal.c %D%/terminal.h \
	%D%/titles.c %D%/titles.h \
	%D%/top.c %D%/top.h \
	%D%/view.c %D%/view.h
