liblbrd_a_SOURCES += \
	%D%/counter.c %D%/counter.h \
	%D%/data.c %D%/data.h \
	%D%/fields.c %D%/fields.h \
	%D%/hash.h \
	%D%/header.c %D%/header.h \
	%D%/hits.c %D%/hits.h \
	%D%/layout.c %D%/layout.h \
	%D%/link.c %D%/link.h \
	%D%/objects.c %D%/objects.h \
	%D%/order.c %D%/order.h \
	%D%/origin.c %D%/origin.h \
	%D%/recording.c %D%/recording.h \
	%D%/replay.c %D%/replay.h \
	%D%/script.c %D%/script.h \
	%D%/source.c %D%/source.h \
	%D%/stacks.c %D%/stacks.h \
	%D%/summary.c %D%/summary.h \
	%D%/tasks.c %D%/tasks.h
