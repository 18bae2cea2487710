/* Any bytes as an ELF file: opens it, analyses all of it, and exports traces all over its code. */
#include <assert.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "binary/cfg.h"
#include "formats/formats.h"
#include "fuzz.h"

#define MAX_BLOCKS 2000

static void add_traces(const struct function *function, const struct cfg *cfg,
		       struct trace_list *traces)
{
	uint64_t start = function->address, end = start + function->max_size - 1;

	assert(vec_push(traces, (struct trace){ .from = start, .to = end, .count = 1 }) == 0);
	for (uint32_t i = 0; i < cfg->block_count && traces->count < MAX_BLOCKS; i++) {
		const struct block *block = &cfg->blocks[i];
		struct trace trace = { .branch = start + block->last, .count = 1 };

		assert(block->start <= block->last && block->last < function->size);
		for (uint32_t j = 0; j < block->successor_count; j++) {
			uint32_t successor = cfg->successors[block->first_successor + j];

			assert(successor < cfg->block_count);
			trace.from = start + cfg->blocks[successor].start;
			trace.to =
				start + cfg->blocks[MIN(successor + 1, cfg->block_count - 1)].last;
		}
		assert(vec_push(traces, trace) == 0);
	}
}

static void export_all(const struct binary *binary, const struct format *format)
{
	struct trace_set set = { 0 };
	struct trace_group *group = trace_set_group(&set, &(struct trace_key){ 0 });
	struct export_source source = { .name = "fuzz", .binary = binary };
	struct export_request request = { { .format = format, .max_misfit_percent = 100 },
					  .sources = &source,
					  .source_count = 1 };
	struct export_job *job = NULL;
	struct writer out = { 0 };
	struct diag diag;

	for (uint32_t i = 0; i < binary->functions.count; i++)
		add_traces(&binary->functions.items[i], binary_cfg(binary, i), &group->traces);
	assert(trace_set_normalize(&set) == 0);
	assert(export_source_add_set(&source, &set) == 0);
	if (export_prepare(&request, &job, &diag) == 0)
		assert(export_write(job, &out, &diag) == 0);
	writer_free(&out);
	export_free(job);
	vec_free(&source.series);
	trace_set_free(&set);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("elf", 0);
	struct binary *binary = NULL;
	struct diag diag;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	assert(file_write_all(fd, data, size) == 0);
	if (binary_open(path, NULL, &binary, &diag) == 0) {
		assert(*image_id(binary->image).text);
		export_all(binary, &format_fdata);
		export_all(binary, &format_yaml);
	}
	binary_close(binary);
	close(fd);
	return 0;
}
