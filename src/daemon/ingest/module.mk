liblbrd_a_SOURCES += \
	%D%/batch.c %D%/batch.h \
	%D%/claims.c %D%/claims.h \
	%D%/flusher.c %D%/flusher.h \
	%D%/ingest.c %D%/ingest.h \
	%D%/intake.h \
	%D%/loop.c %D%/loop.h \
	%D%/session.c %D%/session.h \
	%D%/stream.c %D%/stream.h \
	%D%/tally.c %D%/tally.h \
	%D%/ticket.c %D%/ticket.h \
	%D%/upload.c %D%/upload.h
