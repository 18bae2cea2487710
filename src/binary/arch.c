#include "binary/arch.h"

static const struct arch *const architectures[] = { &arch_x86_64, &arch_aarch64 };

_Static_assert(ARRAY_SIZE(architectures) == ARCH_COUNT, "ARCH_COUNT counts this list");

int arch_find(uint16_t elf_machine, const struct arch **out, struct diag *diag)
{
	char known[32 * ARCH_COUNT], *end = known;

	for (size_t i = 0; i < ARCH_COUNT; i++) {
		if (architectures[i]->elf_machine == elf_machine) {
			*out = architectures[i];
			return 0;
		}
		end += sprintf(end, "%s%.24s", i ? " or " : "", architectures[i]->name);
	}
	return diag_fail(diag, -ENOEXEC, "not a file for %s: its ELF machine is %u", known,
			 elf_machine);
}
