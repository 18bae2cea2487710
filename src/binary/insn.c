#include "binary/insn.h"

#include "base/bitmap.h"
#include "binary/aarch64.h"
#include "binary/x86.h"

struct insn insn_decode(enum arch arch, const uint8_t *code, uint64_t address)
{
	return arch == ARCH_X86_64 ? x86_decode(code, address) : aarch64_decode(code, address);
}

bool insn_is_nop(enum arch arch, const uint8_t *code)
{
	return arch == ARCH_X86_64 ? x86_is_nop(code) : load_u32(code) == AARCH64_NOP;
}

/* Every instruction is written to @found, and only the count depends on its kind: which
 * instructions are branches is too irregular for the CPU to predict. */
static inline __attribute__((always_inline)) size_t
scan_with(struct insn (*decode)(const uint8_t *code, uint64_t address), struct insn_scan *scan,
	  struct insn_found *found)
{
	const struct insn_scan given = *scan;
	size_t count = 0, offset = given.offset;

	while (offset < given.end && count < INSN_SCAN_BATCH) {
		struct insn insn = decode(given.code + offset, given.address + offset);

		if (unlikely(insn.length - (size_t)1 >= given.end - offset)) {
			scan->is_stuck = true;
			break;
		}
		if (given.starts)
			bitmap_add(given.starts, offset);
		found[count] = (struct insn_found){ insn.target, (uint32_t)offset, insn.length,
						    insn.kind };
		count += insn.kind != INSN_PLAIN;
		offset += insn.length;
	}
	scan->offset = (uint32_t)offset;
	return count;
}

size_t insn_scan(struct insn_scan *scan, struct insn_found found[INSN_SCAN_BATCH])
{
	if (scan->arch == ARCH_X86_64)
		return scan_with(x86_decode, scan, found);
	return scan_with(aarch64_decode, scan, found);
}
