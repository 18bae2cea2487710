/* The tables in front of capstone, against capstone. */
#include "binary/insn.h"

#include <elf.h>

#include "binary/disasm.h"
#include "unit.h"

#define ADDRESS 0x40000000

static bool is_in_group(const cs_insn *insn, uint8_t group)
{
	return memchr(insn->detail->groups, group, insn->detail->groups_count);
}

static bool capstone_calls_it_a_branch(const cs_insn *insn)
{
	return is_in_group(insn, CS_GRP_JUMP) || is_in_group(insn, CS_GRP_CALL) ||
	       is_in_group(insn, CS_GRP_RET) || is_in_group(insn, CS_GRP_BRANCH_RELATIVE) ||
	       starts_with(insn->mnemonic, "iret") || starts_with(insn->mnemonic, "bc.");
}

static void compare_x86(const uint8_t *code)
{
	struct insn ours = insn_decode(&arch_x86_64, code, ADDRESS);
	const cs_insn *theirs = disasm_decode(&arch_x86_64, code, 15, ADDRESS);
	bool is_same;

	/* capstone leaves out the operands of ud1. */
	if (!theirs || starts_with(theirs->mnemonic, "ud"))
		return;
	is_same = ours.length == theirs->size &&
		  insn_is_branch(ours.kind) == capstone_calls_it_a_branch(theirs);
	for (const cs_x86_op *operand = theirs->detail->x86.operands;
	     operand < theirs->detail->x86.operands + theirs->detail->x86.op_count; operand++) {
		if (operand->type == X86_OP_IMM && insn_is_direct(ours.kind))
			is_same &= ours.target == (uint64_t)operand->imm;
		if (operand->type == X86_OP_MEM && operand->mem.base == X86_REG_RIP)
			is_same &=
				ours.kind != INSN_PLAIN &&
				ours.target == ADDRESS + ours.length + (uint64_t)operand->mem.disp;
	}
	if (!is_same)
		fail_msg("%016llx, '%s %s' of %d bytes: length %d, kind %d, target %#llx",
			 (unsigned long long)__builtin_bswap64(load_u64(code)), theirs->mnemonic,
			 theirs->op_str, theirs->size, ours.length, ours.kind,
			 (unsigned long long)ours.target);
}

static bool is_x86_prefix(uint8_t byte)
{
	return (byte & 0xf0) == 0x40 ||
	       (byte && strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", byte));
}

/* Every opcode of every map, under the prefixes that compilers use, with random operands. */
static void x86_agrees_with_capstone(void **state)
{
	static const char *const heads[] = {
		"",
		"\x48",
		"\x41",
		"\x66",
		"\x66\x41",
		"\x64\x48",
		"\x0f",
		"\x48\x0f",
		"\x66\x0f",
		"\xf2\x0f",
		"\xf3\x48\x0f",
		"\x66\x0f\x38",
		"\x66\x0f\x3a",
		"\xc5\xf8",
		"\xc5\xfd",
		"\xc4\xe1\xf9",
		"\xc4\xe2\x7d",
		"\xc4\xe3\x7d",
		"\x62\xf1\x7d\x48",
		"\x62\xf2\xfd\x48",
		"\x62\xf3\x7d\x48",
	};
	uint64_t seed = 1;

	(void)state;
	for (size_t head = 0; head < ARRAY_SIZE(heads); head++) {
		size_t length = strlen(heads[head]);

		for (unsigned round = 0; round < 256 * 24; round++) {
			uint8_t code[2 * IMAGE_CODE_SLACK];
			uint8_t opcode = (uint8_t)round;
			bool is_narrow_branch =
				heads[head][0] == 0x66 &&
				(opcode >> 4 == 8 || opcode >> 4 == 7 || opcode >> 4 == 0xe ||
				 opcode == 0xc7 || opcode == 0x0f);

			for (size_t i = 0; i < sizeof(code); i++)
				code[i] = (uint8_t)random_next(&seed);
			memcpy(code, heads[head], length);
			code[length] = opcode;
			if (!is_narrow_branch &&
			    (strpbrk(heads[head], "\x0f\xc4\xc5\x62") || !is_x86_prefix(opcode)))
				compare_x86(code);
		}
	}
}

static void x86_knows_what_capstone_does_not(void **state)
{
	static const struct {
		const char code[IMAGE_CODE_SLACK];
		int length, kind;
	} cases[] = {
		{ "\x67\x0f\xb9\x40\x02", 5, INSN_TRAP },	      /* ud1 2(%eax), %eax */
		{ "\xc5\xfb\x93\xc1", 4, INSN_PLAIN },		      /* kmovd */
		{ "\x62\xf3\x7d\x20\x3f\x07\x00", 7, INSN_PLAIN },    /* vpcmpeqb */
		{ "\xc4\xe2\x7b\x4b\x0c\x18", 6, INSN_PLAIN },	      /* tileloadd */
		{ "\x0f\x01\xe8", 3, INSN_PLAIN },		      /* serialize */
		{ "\xf0\xff\x00", 1, INSN_PLAIN },		      /* lock, on its own */
		{ "\x66\x66\x48\xe8\x00\x00\x00\x00", 8, INSN_CALL }, /* of __tls_get_addr */
		{ "\x3e\xff\xe0", 3, INSN_INDIRECT_JUMP },	      /* notrack */
		{ "\xf3\xc3", 2, INSN_RETURN },
		{ "\xc7\xf8\x00\x00\x00\x00", 6, INSN_CONDITIONAL }, /* xbegin */
		{ "\x06", 0, INSN_PLAIN },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct insn insn =
			insn_decode(&arch_x86_64, (const uint8_t *)cases[i].code, ADDRESS);

		if (insn.length != cases[i].length || insn.kind != cases[i].kind)
			fail_msg("case %zu: length %d, kind %d", i, insn.length, insn.kind);
	}
}

/* Scans @code from @offset, and holds what it finds against single decodings. Returns where it
 * stopped. */
static uint32_t check_scan(const uint8_t *code, uint32_t offset, uint32_t end, uint64_t *starts)
{
	struct insn_scan scan = { code, ADDRESS, offset, end, starts, false };
	struct insn_found found[INSN_SCAN_BATCH];
	size_t count = 0, next = 0;

	for (;;) {
		struct insn insn = insn_decode(&arch_x86_64, code + offset, ADDRESS + offset);

		if (next == count && !scan.is_stuck) {
			count = arch_x86_64.scan(&scan, found);
			next = 0;
		}
		if (!insn.length || insn.length > end - offset)
			break;
		assert_int_equal(bitmap_next(starts, offset, end), offset);
		assert_true(bitmap_next(starts, offset + 1, end) >= offset + insn.length);
		if (insn.kind != INSN_PLAIN) {
			assert_true(next < count);
			assert_int_equal(found[next].offset, offset);
			assert_int_equal(found[next].kind, insn.kind);
			assert_int_equal(found[next++].target, insn.target);
		}
		offset += insn.length;
	}
	assert_int_equal(next, count);
	assert_int_equal(scan.offset, offset);
	assert_int_equal(scan.is_stuck, offset < end);
	return offset;
}

/* Random bytes with many prefixes, and then the same without any that are no instruction. */
static void x86_scan_agrees_with_decoding(void **state)
{
	static const uint8_t common[] = { 0x0f, 0x0f, 0x48, 0x41, 0x66, 0xf3, 0x64, 0x04 };
	static uint8_t code[(1 << 18) + IMAGE_CODE_SLACK];
	const uint32_t size = sizeof(code) - IMAGE_CODE_SLACK;
	uint64_t *starts = bitmap_new(size), seed = 1;

	(void)state;
	assert_non_null(starts);
	for (size_t i = 0; i < sizeof(code); i++) {
		uint64_t random = random_next(&seed);

		code[i] = random % 4 ? (uint8_t)(random >> 8)
				     : common[(random >> 8) % sizeof(common)];
	}
	for (uint32_t offset = 0; offset < size; offset++) {
		offset = check_scan(code, offset, size, starts);
		code[offset] = 0x90;
	}
	memset(starts, 0, bitmap_words(size) * sizeof(*starts));
	assert_true(check_scan(code, 0, size, starts) > 10000);
	free(starts);
}

static void aarch64_agrees_with_capstone(void **state)
{
	uint64_t seed = 1;

	(void)state;
	for (int round = 0; round < 50000; round++) {
		uint32_t word = (uint32_t)random_next(&seed);
		struct insn ours = insn_decode(&arch_aarch64, (const uint8_t *)&word, ADDRESS);
		const cs_insn *theirs =
			disasm_decode(&arch_aarch64, (const uint8_t *)&word, 4, ADDRESS);
		const cs_arm64 *operands;

		if (!theirs)
			continue;
		operands = &theirs->detail->arm64;
		assert_int_equal(insn_is_branch(ours.kind), capstone_calls_it_a_branch(theirs));
		if (insn_is_direct(ours.kind) || ours.kind == INSN_LOAD_ADDRESS)
			assert_int_equal(ours.target,
					 operands->operands[operands->op_count - 1].imm);
	}
}

static void an_unknown_architecture_is_refused(void **state)
{
	const struct arch *arch = NULL;
	struct diag diag;

	(void)state;
	assert_int_equal(arch_find(EM_RISCV, &arch, &diag), -ENOEXEC);
	assert_null(arch);
	assert_int_equal(arch_find(EM_AARCH64, &arch, &diag), 0);
	assert_ptr_equal(arch, &arch_aarch64);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(x86_agrees_with_capstone),
		cmocka_unit_test(x86_knows_what_capstone_does_not),
		cmocka_unit_test(x86_scan_agrees_with_decoding),
		cmocka_unit_test(aarch64_agrees_with_capstone),
		cmocka_unit_test(an_unknown_architecture_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
