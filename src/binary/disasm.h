/* disasm.h - capstone, for operands and for text. Far slower than binary/insn.h.
 *
 * Threads: each has its own handles, which end with it. Nothing here takes heap memory.
 */
#pragma once

#include <capstone.h>

#include "binary/image.h"

/* Loads capstone now, which the first decoding would do otherwise. If it is not installed, this
 * ends the process as the loader would have: no result would be right without it. */
void disasm_load(void);

/* Decodes with details, x86 in Intel syntax. NULL if capstone does not know the instruction. The
 * result is good until this thread's next call. */
const cs_insn *disasm_decode(const struct arch *arch, const uint8_t *code, size_t size,
			     uint64_t address);

/* The registers that the instruction last decoded writes, and their number. */
unsigned disasm_written_registers(const struct arch *arch, cs_regs out);
