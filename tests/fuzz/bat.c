/* Any bytes as the payload of a BAT note. What is read must mean the same when written again. */
#include "binary/bat.h"

#include <assert.h>

#include "fuzz.h"

static bool rewrite(const struct writer *note, struct writer *out)
{
	struct diag diag;
	struct bat *bat;

	if (bat_read(note->data, note->length, &bat, &diag) < 0)
		return false;
	bat_write(bat, out);
	bat_free(bat);
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint32_t header[] = { 5, (uint32_t)size, 1, load_u32("BOLT"), 0 };
	struct writer notes[3] = { 0 };

	writer_bytes(&notes[0], header, sizeof(header));
	writer_bytes(&notes[0], data, size);
	if (rewrite(&notes[0], &notes[1])) {
		assert(rewrite(&notes[1], &notes[2]));
		assert(notes[1].length == notes[2].length);
		assert(memcmp(notes[1].data, notes[2].data, notes[1].length) == 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(notes); i++)
		writer_free(&notes[i]);
	return 0;
}
