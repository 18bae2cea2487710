/*
 * bat.c - times writing and reading a BAT section of MAPS maps, shaped like clang's.
 *
 *	bench/bat MAPS
 *
 * The result is one line of JSON.
 */
#include "binary/bat.h"

#include <stdio.h>

#include "base/clock.h"

#define ENTRIES_PER_MAP 34

static int add_map(struct bat *bat, uint32_t index, uint32_t hot_count)
{
	struct bat_map map = {
		.address = 0x400000 + (uint64_t)index * 1024,
		.hash = index,
		.parent = index < hot_count ? BAT_NONE : index - hot_count,
		.first_entry = (uint32_t)bat->entries.count,
		.entry_count = ENTRIES_PER_MAP,
		.first_block = (uint32_t)bat->blocks.count,
	};

	for (uint32_t i = 0; i < ENTRIES_PER_MAP; i++) {
		struct bat_entry entry = { i * 12, (i * 7 + index) % ENTRIES_PER_MAP * 12,
					   i % 5 > 1 };

		if (vec_push(&bat->entries, entry) < 0 ||
		    (!entry.is_branch &&
		     vec_push(&bat->blocks, (struct bat_block){ index, i, 0 }) < 0))
			return -ENOMEM;
	}
	return vec_push(&bat->maps, map);
}

int main(int argc, char **argv)
{
	uint32_t count = argc == 2 ? (uint32_t)strtoul(argv[1], NULL, 10) : 0;
	struct bat *made = calloc(1, sizeof(*made)), *read = NULL;
	struct diag diag = { "usage: bat MAPS" };
	struct writer section = { 0 };
	int ret = made && count ? 0 : -EINVAL;
	int64_t start_us, written_us;

	for (uint32_t i = 0; ret == 0 && i < count; i++)
		ret = add_map(made, i, count - count / 2);
	start_us = clock_us();
	if (ret == 0)
		bat_write(made, &section);
	written_us = clock_us();
	if (ret == 0)
		ret = bat_read(section.data, section.length, &read, &diag);
	if (ret == 0)
		printf("{\"bytes\": %zu, \"write_seconds\": %f, \"read_seconds\": %f}\n",
		       section.length, (double)(written_us - start_us) / 1e6,
		       (double)(clock_us() - written_us) / 1e6);
	else
		fprintf(stderr, "bat: %s\n", diag.text);
	bat_free(read);
	bat_free(made);
	writer_free(&section);
	return ret < 0;
}
