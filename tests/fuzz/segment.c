/* Gives the input a true checksum and reads it as a stored segment. What is accepted must be
 * normal, and must come back the same from being encoded. */
#include "fuzz.h"

#include <assert.h>
#include <xxhash.h>

#include "trace/segment.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint64_t checksum = XXH3_64bits(data, size);
	struct trace_list list = { 0 }, again = { 0 };
	struct writer encoded = { 0 };
	uint8_t *blob = malloc(size + sizeof(checksum));
	struct diag diag;

	assert(blob);
	memcpy(mempcpy(blob, data, size), &checksum, sizeof(checksum));
	if (segment_merge(&(struct segment){ blob, size + sizeof(checksum) }, 1, &list, &diag) ==
	    0) {
		for (size_t i = 1; i < list.count; i++)
			assert(trace_compare(&list.items[i - 1], &list.items[i]) < 0);
		if (segment_encode(list.items, list.count, &encoded) < 0 ||
		    segment_merge(&(struct segment){ encoded.data, encoded.length }, 1, &again,
				  &diag) < 0)
			abort();
		assert(again.count == list.count &&
		       memcmp(again.items, list.items, list.count * sizeof(*list.items)) == 0);
	}
	writer_free(&encoded);
	vec_free(&again);
	vec_free(&list);
	free(blob);
	return 0;
}
