liblbrd_a_SOURCES += \
	%D%/aggregator.c %D%/aggregator.h \
	%D%/attribute.c %D%/attribute.h \
	%D%/byte_stream.c %D%/byte_stream.h \
	%D%/count_table.c %D%/count_table.h \
	%D%/identify.c %D%/identify.h \
	%D%/objects.c %D%/objects.h \
	%D%/perf_data.c %D%/perf_data.h \
	%D%/perf_script.c %D%/perf_script.h \
	%D%/period.c %D%/period.h \
	%D%/record_layout.c %D%/record_layout.h \
	%D%/recording.c %D%/recording.h \
	%D%/reorder.c %D%/reorder.h \
	%D%/report.c %D%/report.h \
	%D%/script_line.c %D%/script_line.h \
	%D%/stack_counter.c %D%/stack_counter.h \
	%D%/tasks.c %D%/tasks.h
