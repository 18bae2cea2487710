#include "binary/listing.h"

#include "binary/state.h"

/* Sets the scan to the next stretch of code at or after its offset. */
static void find_code(const struct binary *binary, const struct function *function,
		      struct insn_scan *scan)
{
	const struct island *islands = binary->state->islands.items;
	size_t count = binary->state->islands.count;
	uint64_t start = function->address + scan->offset, end = function->address + function->size;
	size_t next = count_up_to(islands, count, address, start);

	if (next && start < islands[next - 1].end)
		start = MIN(islands[next - 1].end, end);
	if (next < count)
		end = MAX(start, MIN(islands[next].address, end));
	scan->code = function->code;
	scan->address = function->address;
	scan->offset = (uint32_t)(start - function->address);
	scan->end = (uint32_t)(end - function->address);
}

size_t listing_scan(const struct binary *binary, const struct function *function,
		    struct insn_scan *scan, struct insn_found found[INSN_SCAN_BATCH])
{
	size_t count = 0;

	while (!count && !scan->is_stuck && scan->offset < function->size) {
		if (scan->offset == scan->end)
			find_code(binary, function, scan);
		count = binary->image->arch->scan(scan, found);
	}
	return count;
}

int listing_read(struct listing *listing, const struct binary *binary,
		 const struct function *function)
{
	struct insn_scan scan = { 0 };
	struct insn_found found[INSN_SCAN_BATCH];

	listing->function = function;
	listing->starts = scan.starts = bitmap_new(function->size);
	if (!listing->starts)
		return -ENOMEM;
	for (size_t count = listing_scan(binary, function, &scan, found); count;
	     count = listing_scan(binary, function, &scan, found)) {
		if (vec_reserve(&listing->branches, count) < 0 ||
		    vec_reserve(&listing->loaded_addresses, count) < 0)
			return -ENOMEM;
		for (size_t i = 0; i < count; i++) {
			listing->branches.items[listing->branches.count] = found[i];
			listing->branches.count += found[i].kind >= INSN_CALL;
			listing->loaded_addresses.items[listing->loaded_addresses.count] =
				found[i].target;
			listing->loaded_addresses.count += found[i].kind == INSN_LOAD_ADDRESS;
		}
	}
	while (scan.offset < function->size && !function->code[scan.offset])
		scan.offset++;
	listing->is_whole = scan.offset == function->size;
	return 0;
}

void listing_free(struct listing *listing)
{
	free(listing->starts);
	vec_free(&listing->branches);
	vec_free(&listing->loaded_addresses);
}
