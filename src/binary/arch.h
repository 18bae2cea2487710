/* arch.h - everything that depends on the instruction set, as one table for each architecture.
 *
 * No other file asks which architecture a binary is for: it calls or reads a member of the binary's
 * table. docs/architecture.md lists the steps that add an architecture. A file for any other
 * architecture is refused when it is opened.
 *
 * Threads: the tables are constant, and any thread may call their operations.
 */
#pragma once

#include "base/diag.h"
#include "binary/insn.h"
#include "binary/operands.h"

struct cs_insn;
struct image;
struct listing;
struct machine;
struct section;

/* Data that an indirect jump takes its destination from. */
struct table_match {
	uint64_t table;	     /* its address, or 0 if the jump has none of the known forms */
	uint32_t load;	     /* the offset of the instruction that names the table */
	uint8_t entry_bytes; /* 8 for addresses, 4 for offsets from the table's start */
};

/* What is kept between the jumps of one function. The caller sets the listing, zeroes the rest,
 * and frees `writes` at the end. */
struct table_search {
	const struct listing *listing;
	uint32_t *writes; /* by offset: a mask of the registers written there, once it is known */
	uint64_t steps;	  /* instructions looked back at so far */
};

/* The member of x86-64's table that is in x86_64_tables.c. */
int x86_64_match_jump_table(struct table_search *search, uint32_t offset, struct table_match *out);

struct arch {
	const char *name;
	uint16_t elf_machine;		  /* EM_* */
	int capstone_arch, capstone_mode; /* the arguments of cs_open() */

	/* Instructions. These operations may read up to IMAGE_CODE_SLACK bytes at `code`. */
	uint8_t insn_alignment;
	uint8_t far_branch_bytes; /* the length of a conditional branch into another section */
	uint8_t function_alignment_bits; /* where compilers usually start a function */
	uint8_t lone_prefix; /* a prefix that LLVM decodes as an instruction of its own, or 0 */
	uint8_t fill_byte;   /* what linkers put between functions beside nops and zeros, or 0 */
	struct insn (*decode)(const uint8_t *code, uint64_t address);
	/* Call insn_scan_with() here, so that the decoder is inlined into its loop. */
	size_t (*scan)(struct insn_scan *scan, struct insn_found found[INSN_SCAN_BATCH]);
	bool (*is_nop)(const uint8_t *code);
	/* For an instruction that is no branch, and for the comparison in one that is. */
	struct work (*classify)(const uint8_t *code);

	/* Emulation: see binary/machine.h. The first takes a register by its bit in perf's mask.
	 * The second runs one instruction, and returns false if it cannot tell what comes next. */
	void (*set_perf_register)(struct machine *machine, unsigned index, uint64_t bits);
	bool (*emulate)(struct machine *machine, const uint8_t *code, const struct insn *insn);

	/* Symbols and relocations. */
	bool has_mapping_symbols; /* $x and $d say where code and data start */
	uint32_t relative_relocation, irelative_relocation;
	bool has_pointers_in_pic; /* is_pointer() can hold in a position-independent file */
	/* Whether the target of such a relocation of the linker's is the very address that is
	 * meant. */
	bool (*is_pointer)(uint32_t relocation_type, bool is_fixed);

	/* Code that the linker writes. Returns the length of the PLT slot at offset `start`, and
	 * sets *word to the address of the GOT word that the slot jumps through, if it has one. */
	uint64_t (*read_plt_slot)(const struct section *section, uint64_t start, uint64_t *word);
	/* A veneer extends the range of a branch. NULL if linkers leave none without a symbol. */
	bool (*is_veneer)(const uint8_t *code);
	uint8_t veneer_bytes;

	/* Indirect jumps. Both are NULL where BOLT finds no successors for such a jump. The first
	 * looks at the jump at `offset`, and returns 0 or -ENOMEM. */
	int (*match_jump_table)(struct table_search *search, uint32_t offset,
				struct table_match *out);
	bool (*pops_stack)(const uint8_t *code);

	/* Whether BOLT ignores the profile of a fragment whose parent has none. */
	bool skips_orphan_fragments;

	/* Comparing the code of two builds: see binary/operands.h. The first zeroes the fields of
	 * the instruction at `address` that hold addresses, and may find its reference in doing so.
	 */
	void (*mask_addresses)(const struct image *image, uint64_t address,
			       uint64_t registers[ARCH_MAX_REGISTERS],
			       struct instruction *instruction);
	void (*describe)(const struct cs_insn *insn, struct description *out);
	/* The token of a conditional branch, before its hashes are mixed. */
	struct token (*describe_condition)(const struct instruction *instruction);
};

extern const struct arch arch_x86_64, arch_aarch64;

enum {
	ARCH_COUNT = 2
};

/* Finds the table for an ELF header's e_machine. -ENOEXEC if there is none. */
int arch_find(uint16_t elf_machine, const struct arch **out, struct diag *diag);

static inline struct insn insn_decode(const struct arch *arch, const uint8_t *code,
				      uint64_t address)
{
	return arch->decode(code, address);
}
