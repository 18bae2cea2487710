# These bear the names of LLVM's tools, so they are installed outside PATH.
pkglibexec_PROGRAMS = compat/merge-fdata compat/perf2bolt
compat_merge_fdata_SOURCES = %D%/merge_fdata.c %D%/stand_in.c %D%/stand_in.h
compat_merge_fdata_LDADD = $(CTL_LIBS)
compat_perf2bolt_SOURCES = %D%/perf2bolt.c %D%/stand_in.c %D%/stand_in.h
compat_perf2bolt_LDADD = $(CTL_LIBS)
