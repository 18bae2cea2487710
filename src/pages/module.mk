liblbrd_a_SOURCES += \
	%D%/binary_page.c %D%/binary_page.h \
	%D%/chart.c %D%/chart.h \
	%D%/diff_page.c %D%/diff_page.h \
	%D%/form.c %D%/form.h \
	%D%/function_page.c %D%/function_page.h \
	%D%/index_page.c %D%/index_page.h \
	%D%/page.c %D%/page.h \
	%D%/style.c
