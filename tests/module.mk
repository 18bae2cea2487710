# cmocka programs, each built from the C file of its name. One takes two lines:
#   unit_tests += %D%/unit/NAME
#   %C%_unit_NAME_LDADD = $(UNIT_LIBS)
UNIT_LIBS = $(LDADD) $(CMOCKA_LIBS)
unit_tests =
unit_tests += %D%/unit/base
%C%_unit_base_LDADD = $(UNIT_LIBS)
unit_tests += %D%/unit/insn
%C%_unit_insn_LDADD = $(UNIT_LIBS)
unit_tests += %D%/unit/match
%C%_unit_match_LDADD = $(UNIT_LIBS)
unit_tests += %D%/unit/solver
%C%_unit_solver_LDADD = $(UNIT_LIBS)
unit_tests += %D%/unit/tasks
%C%_unit_tasks_LDADD = $(UNIT_LIBS)
unit_tests += %D%/unit/preagg
%C%_unit_preagg_LDADD = $(UNIT_LIBS)
unit_tests += %D%/unit/traces
%C%_unit_traces_LDADD = $(UNIT_LIBS)
unit_tests += %D%/unit/demangle
%C%_unit_demangle_LDADD = $(UNIT_LIBS)
unit_tests += %D%/unit/store_faults
%C%_unit_store_faults_LDADD = $(UNIT_LIBS) $(STORE_LIBS)
unit_tests += %D%/unit/store
%C%_unit_store_LDADD = $(UNIT_LIBS) $(STORE_LIBS)
unit_tests += %D%/unit/store_copy
%C%_unit_store_copy_LDADD = $(UNIT_LIBS) $(STORE_LIBS)
unit_tests += %D%/unit/options
%C%_unit_options_LDADD = $(UNIT_LIBS) $(EVENT_LIBS)
unit_tests += %D%/unit/when
%C%_unit_when_LDADD = $(UNIT_LIBS)

# Python files that drive the built programs; see e2e/lib/harness.py.
# The slowest come first, so that the cores of a parallel run finish together.
e2e_tests =
e2e_tests += %D%/e2e/test_out_of_memory.py
e2e_tests += %D%/e2e/test_postgres.py
e2e_tests += %D%/e2e/test_source_lines.py
e2e_tests += %D%/e2e/test_sqlite.py
e2e_tests += %D%/e2e/test_views.py
e2e_tests += %D%/e2e/test_agent.py

e2e_tests += %D%/e2e/test_architecture.py
e2e_tests += %D%/e2e/test_binaries.py
e2e_tests += %D%/e2e/test_blend.py
e2e_tests += %D%/e2e/test_bolted.py
e2e_tests += %D%/e2e/test_collect.py
e2e_tests += %D%/e2e/test_compiler_formats.py
e2e_tests += %D%/e2e/test_completion.py
e2e_tests += %D%/e2e/test_convert.py
e2e_tests += %D%/e2e/test_durability.py
e2e_tests += %D%/e2e/test_export.py
e2e_tests += %D%/e2e/test_fdata.py
e2e_tests += %D%/e2e/test_fixtures.py
e2e_tests += %D%/e2e/test_full_store.py
e2e_tests += %D%/e2e/test_http.py
e2e_tests += %D%/e2e/test_inference.py
e2e_tests += %D%/e2e/test_ingest.py
e2e_tests += %D%/e2e/test_kernel.py
e2e_tests += %D%/e2e/test_lifecycle.py
e2e_tests += %D%/e2e/test_lookahead.py
e2e_tests += %D%/e2e/test_matching.py
e2e_tests += %D%/e2e/test_merge.py
e2e_tests += %D%/e2e/test_noise.py
e2e_tests += %D%/e2e/test_outcomes.py
e2e_tests += %D%/e2e/test_page_truth.py
e2e_tests += %D%/e2e/test_pages.py
e2e_tests += %D%/e2e/test_push.py
e2e_tests += %D%/e2e/test_programs.py
e2e_tests += %D%/e2e/test_recordings.py
e2e_tests += %D%/e2e/test_right_file.py
e2e_tests += %D%/e2e/test_saved_analysis.py
e2e_tests += %D%/e2e/test_systemd.py
e2e_tests += %D%/e2e/test_tls.py

# libFuzzer programs, each built from the C file of its name: fuzzers += %D%/fuzz/NAME
fuzzers =
fuzzers += %D%/fuzz/protocol %D%/fuzz/segment
%C%_fuzz_protocol_LDADD = $(LDADD) $(DAEMON_LIBS)
fuzzers += %D%/fuzz/request
%C%_fuzz_request_LDADD = $(LDADD) $(STORE_LIBS) $(EVENT_LIBS)
fuzzers += %D%/fuzz/elf %D%/fuzz/unwind %D%/fuzz/bat
fuzzers += %D%/fuzz/fdata %D%/fuzz/recording

# The daemon with faults on demand, for e2e/lib/faults.py.
check_PROGRAMS += %D%/e2e/faulty-lbrd
%C%_e2e_faulty_lbrd_SOURCES = $(lbrd_SOURCES) %D%/e2e/lib/faults.c
%C%_e2e_faulty_lbrd_LDADD = $(LDADD) $(DAEMON_LIBS)
%C%_e2e_faulty_lbrd_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc \
	-Wl,--wrap=aligned_alloc,--wrap=reallocarray,--wrap=strdup,--wrap=strndup,--wrap=write,--wrap=time \
	-Wl,--wrap=sqlite3_open_v2,--wrap=sqlite3_exec,--wrap=sqlite3_prepare_v3,--wrap=sqlite3_step

# The emulators on standard input, for e2e/test_lookahead.py.
check_PROGRAMS += %D%/e2e/lookahead
%C%_e2e_lookahead_SOURCES = %D%/e2e/lib/lookahead.c

check_PROGRAMS += $(unit_tests)
TESTS += $(unit_tests) $(e2e_tests)
TEST_EXTENSIONS = .py
PY_LOG_COMPILER = $(PYTHON) -B
AM_TESTS_ENVIRONMENT = export LBRD_BUILD='$(abs_top_builddir)';

EXTRA_PROGRAMS = $(fuzzers)
CLEANFILES += $(fuzzers)
EXTRA_DIST += %D%/programs %D%/stress %D%/unit/store_fixture.h %D%/unit/unit.h

# Fuzzing needs everything compiled for it, so it has a build directory of its own.
FUZZ_CC = clang-22
FUZZ_CFLAGS = -g -O1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
FUZZ_SECONDS = 60
FUZZ = $(fuzzers:%D%/fuzz/%=%)

fuzzing/Makefile:
	$(MKDIR_P) fuzzing
	cd fuzzing && '$(abs_top_srcdir)/configure' -q CC='$(FUZZ_CC)' CFLAGS='$(FUZZ_CFLAGS)'

.PHONY: fuzz
# A new run of configure must not see the LDFLAGS, so it comes first.
fuzz: fuzzing/Makefile
	$(MAKE) -C fuzzing config.h
	$(MAKE) -C fuzzing LDFLAGS=-fsanitize=fuzzer liblbrd.a $(FUZZ:%=%D%/fuzz/%)
	$(srcdir)/%D%/fuzz/run $(FUZZ_SECONDS) $(FUZZ:%=fuzzing/%D%/fuzz/%)

clean-local:
	rm -rf %D%/fixtures fuzzing
