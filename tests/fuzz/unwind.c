/* Any bytes as .eh_frame, and as an exception table. */
#include "binary/unwind.h"

#include <assert.h>

#include "fuzz.h"

static void count_pad(void *count, uint64_t pad)
{
	(void)pad;
	++*(size_t *)count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct section section = { .bytes = size ? data : NULL, .address = 0x1000, .size = size };
	struct frame_list frames = { 0 };
	struct diag diag;
	size_t pads = 0;

	unwind_read_frames(&section, &frames, &diag);
	for (size_t i = 1; i < frames.count; i++)
		assert(frames.items[i - 1].address < frames.items[i].address);
	vec_free(&frames);
	unwind_landing_pads(&section, (struct frame){ 0x2000, size, section.address }, count_pad,
			    &pads);
	assert(pads <= size);
	return 0;
}
