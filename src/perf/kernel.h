/* kernel.h - the Linux kernel as one more object of a recording.
 *
 * KASLR loads the kernel at another address on each boot. perf tells where in an mmap event named
 * "[kernel.kallsyms]_text", whose offset is the address of that symbol. A kernel location is the
 * distance from there, so neither the slide nor a module's address gets into any trace.
 */
#pragma once

#include "perf/identify.h"
#include "perf/layout.h"

#define KERNEL_PATH "[kernel.kallsyms]"

/* No kernel is this large. */
#define KERNEL_MAX_BYTES ((uint64_t)1 << 30)

/* Zeroed until the recording tells of the kernel. */
struct kernel_mapping {
	uint64_t address, location; /* of the symbol */
};

/* All that lies outside the kernel's reach shares one location. */
static inline uint64_t kernel_location(struct kernel_mapping kernel, uint64_t address)
{
	return kernel.location + MIN(address - kernel.address, KERNEL_MAX_BYTES);
}

/* Takes an mmap event of the kernel's, and ignores those of modules. */
int kernel_map(struct objects *objects, const char *path, uint64_t address,
	       const struct file_identity *identity, struct kernel_mapping *out, struct diag *diag);

/* Looks for the vmlinux with the object's build-id where distributions and perf keep it. Returns
 * FATE_KEPT and fills *out, or FATE_KERNEL, or -ENOMEM. */
int kernel_find(const struct object *object, struct found_file *out);

bool kernel_layout(const struct object *object, const struct image *image, struct layout *out);
