/* unwind.h - what .eh_frame and the exception tables say of functions and landing pads. */
#pragma once

#include "binary/image.h"

/* An FDE. */
struct frame {
	uint64_t address, size;
	uint64_t lsda; /* or 0 */
};

VEC_STRUCT(frame_list, struct frame);

/* Fills the empty @frames from .eh_frame, which may be NULL: one for each start, by address.
 * Entries in an unknown dialect are passed over; broken framing is -ENOEXEC. */
int unwind_read_frames(const struct section *section, struct frame_list *frames, struct diag *diag);

/* Calls found() with each landing pad of @frame, as far as its table is sound. @section is the
 * one that holds the table, or NULL. */
void unwind_landing_pads(const struct section *section, struct frame frame,
			 void (*found)(void *context, uint64_t pad), void *context);
