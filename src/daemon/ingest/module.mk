liblbrd_a_SOURCES += \
	%D%/ack.c %D%/ack.h \
	%D%/ack_worker.c %D%/ack_worker.h \
	%D%/batch.c %D%/batch.h \
	%D%/begin.c %D%/begin.h \
	%D%/context.h \
	%D%/flow_control.c %D%/flow_control.h \
	%D%/flusher.c %D%/flusher.h \
	%D%/have.c %D%/have.h \
	%D%/inflight.c %D%/inflight.h \
	%D%/ingest.c %D%/ingest.h \
	%D%/loop.c %D%/loop.h \
	%D%/memtable.c %D%/memtable.h \
	%D%/session.c %D%/session.h \
	%D%/stream.c %D%/stream.h \
	%D%/transport.c %D%/transport.h \
	%D%/upload.c %D%/upload.h
