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

DEFINE_RISING_ORDER(compare_offsets, struct insn_found, offset)

/* Whether the file has a nop or a jump at a kernel's static key, the code can go either way. */
static int add_static_keys(struct listing *listing, const struct binary *binary)
{
	const struct patch_sites *sites = &binary->state->patch_sites;
	const struct function *function = listing->function;
	size_t known = listing->branches.count;

	for (size_t i = count_up_to(sites->items, sites->count, address, function->address - 1);
	     i < sites->count && function_holds(function, sites->items[i].address); i++) {
		const struct patch_site *site = &sites->items[i];
		struct insn_found key = { site->target,
					  (uint32_t)(site->address - function->address),
					  (uint8_t)site->length, INSN_CONDITIONAL };
		size_t below = count_up_to(listing->branches.items, known, offset, key.offset);

		if (site->kind != PATCH_STATIC_KEY || !bitmap_has(listing->starts, key.offset))
			continue;
		if (below && listing->branches.items[below - 1].offset == key.offset)
			listing->branches.items[below - 1] = key;
		else if (vec_push(&listing->branches, key) < 0)
			return -ENOMEM;
	}
	if (listing->branches.count > known)
		vec_sort(&listing->branches, compare_offsets);
	return 0;
}

int listing_read(struct listing *listing, const struct binary *binary,
		 const struct function *function)
{
	struct insn_scan scan = { 0 };
	struct insn_found found[INSN_SCAN_BATCH];

	listing->arch = binary->image->arch;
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
	return add_static_keys(listing, binary);
}

void listing_free(struct listing *listing)
{
	free(listing->starts);
	vec_free(&listing->branches);
	vec_free(&listing->loaded_addresses);
}
