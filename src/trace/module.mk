liblbrd_a_SOURCES += \
	%D%/escape.h \
	%D%/event_name.c %D%/event_name.h \
	%D%/labels.c %D%/labels.h \
	%D%/map.c %D%/map.h \
	%D%/parser.c %D%/parser.h \
	%D%/preagg.c %D%/preagg.h \
	%D%/protocol.h \
	%D%/scan.c %D%/scan.h \
	%D%/segment.c %D%/segment.h \
	%D%/set.c %D%/set.h \
	%D%/trace.c %D%/trace.h \
	%D%/words.h
