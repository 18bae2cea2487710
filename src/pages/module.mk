liblbrd_a_SOURCES += \
	%D%/arrivals_page.c %D%/arrivals_page.h \
	%D%/binary_page.c %D%/binary_page.h \
	%D%/chart.c %D%/chart.h \
	%D%/diff_page.c %D%/diff_page.h \
	%D%/downloads.c %D%/downloads.h \
	%D%/fleet_page.c %D%/fleet_page.h \
	%D%/form.c %D%/form.h \
	%D%/function_page.c %D%/function_page.h \
	%D%/index_page.c %D%/index_page.h \
	%D%/page.c %D%/page.h \
	%D%/profile_summary.c %D%/profile_summary.h \
	%D%/style.c
