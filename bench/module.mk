# Built with the tests, so that they cannot rot.
check_PROGRAMS += %D%/bat %D%/ingest
%C%_ingest_SOURCES = %D%/ingest.c src/ctl/endpoint.c src/ctl/channel.c
EXTRA_DIST += %D%/compilers.py %D%/fleet.py %D%/kernel.py
EXTRA_DIST += %D%/exports.py %D%/formats.py %D%/ingestion.py %D%/measure.py %D%/quality.py \
	%D%/pipelines.py %D%/remote.py %D%/run.py %D%/scaling.py %D%/store.py

# make bench [CORPUS=DIR] [BENCH='PART...']
CORPUS = $(HOME)/.cache/lbrd-corpus

.PHONY: bench
bench: all %D%/bat %D%/ingest
	$(PYTHON) -B $(srcdir)/%D%/run.py --build . --corpus '$(CORPUS)' $(BENCH)
