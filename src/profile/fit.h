/* fit.h - how well traces fit a binary, and whether there are enough of them. */
#pragma once

#include "base/writer.h"
#include "profile/profile.h"

/* All are weighted by count. */
struct fit {
	double total;	/* every trace or sample */
	double misfits; /* those that speak of other code than this binary's */
	double outside; /* those with no address in a function */
	double strays;	/* those of them that have an address nonetheless */

	double branches;	    /* taken branches and returns that start in a function */
	double impossible_branches; /* the code at the source cannot go there */

	double runs;		/* all runs; those in none of the groups below are valid */
	double outside_runs;	/* an end is in no function */
	double reversed_runs;	/* hardware does that; says nothing of the binary */
	double overlong_runs;	/* likewise */
	double unanalysed_runs; /* in code without blocks, or on into the next function */
	double impossible_runs; /* the code cannot run straight from start to end */
};

void fit_add(struct fit *sum, const struct fit *part);
void fit_scale(struct fit *fit, double factor);

/* The share that an export's limit applies to: misfits among the counts inside the binary. Some
 * strays are normal, but where they outnumber the counts inside, they are misfits too. */
double fit_misfit_percent(const struct fit *fit);

/* Whole lines, for people. */
void fit_describe(const struct fit *fit, enum trace_kind kind, struct writer *out);

/* BOLT asks for this density at least. */
#define DENSITY_ADVISED 60.0

/* BOLT's figure: executed bytes per byte of code, in the thinnest of the functions that make up
 * 99% of the profile. 0 or -ENOMEM. */
int profile_density(const struct profile *profile, double *out);
