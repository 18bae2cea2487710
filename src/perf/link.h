/* link.h - gives what a session counted to binaries, at their link-time addresses. */
#pragma once

#include "perf/session.h"

/* Adds to @traces and completes the session's report. The batch must have been counted. */
int link_session(struct session *session, struct trace_set *traces, struct diag *diag);
