/* verdict.h - whether a build's profile will do for BOLT, in the words that every view uses. */
#pragma once

#include "export/export.h"

enum verdict_kind {
	PROFILE_UNCHECKED,
	PROFILE_READY,
	PROFILE_THIN,
	PROFILE_NO_RUNS,
	PROFILE_MISFIT,
	PROFILE_NO_FILE,
	PROFILE_UNUSABLE, /* an export fails for some other reason */
	PROFILE_NONE,	  /* there are no traces */
	PROFILE_VERDICTS
};

struct verdict {
	enum verdict_kind kind;
	struct readiness readiness; /* zero unless there is a profile */
	bool lacks_file;	    /* some traces, if not most, are left out for that */
};

struct verdict_words {
	const char *name;  /* in JSON */
	const char *title; /* for people */
	const char *grade; /* "good", "poor", "bad" or "" */
};

extern const struct verdict_words verdict_words[PROFILE_VERDICTS];

/* A job that only a raised limit on misfits has let through does not fit. */
struct verdict verdict_of_job(const struct export_job *job);

/* For an export that failed with @error. It stays unchecked if the fault is not the profile's. */
struct verdict verdict_of_failure(int error);
