liblbrd_a_SOURCES += \
	%D%/annotate.c \
	%D%/autofdo.c \
	%D%/call_graph.c \
	%D%/carry.c %D%/carry.h \
	%D%/choice.c %D%/choice.h \
	%D%/code.c %D%/code.h \
	%D%/code_text.c \
	%D%/diff.c %D%/diff.h \
	%D%/export.c %D%/export.h \
	%D%/fdata.c \
	%D%/figure.c %D%/figure.h \
	%D%/formats.h \
	%D%/grid.c %D%/grid.h \
	%D%/heat.c %D%/heat.h \
	%D%/heatmap.c %D%/heatmap.h \
	%D%/heatmap_svg.c \
	%D%/linker.c %D%/linker.h \
	%D%/markup.c %D%/markup.h \
	%D%/names.c %D%/names.h \
	%D%/options.c %D%/options.h \
	%D%/page.c %D%/page.h \
	%D%/page_binary.c \
	%D%/page_chart.c \
	%D%/page_code.c \
	%D%/page_heat.c \
	%D%/page_index.c \
	%D%/page_ingest.c \
	%D%/page_style.c \
	%D%/preagg.c \
	%D%/profgen.c \
	%D%/symbol_order.c \
	%D%/sums.c %D%/sums.h \
	%D%/terminal.c %D%/terminal.h \
	%D%/top.c %D%/top.h \
	%D%/view.c %D%/view.h \
	%D%/yaml.c
