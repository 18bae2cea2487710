/*
 * softlbr: last-branch records for machines that have no LBR hardware.
 *
 * A qemu-user plugin that watches a real program run and writes what a
 * branch-sampling collector would have written. x86-64 and AArch64.
 *
 *   cc -O2 -shared -fPIC -o softlbr.so softlbr.c
 *   qemu-x86_64 -plugin ./softlbr.so,preagg=OUT[,perf=OUT][,period=N] PROGRAM...
 *
 *   preagg=FILE  T, R and B records for the main executable, at link-time
 *                addresses; an address outside it is written as 0
 *   perf=FILE    a perf.data with branch stacks and mmap events, for `perf script`
 *   period=N     keep the last 32 taken branches about every N; with 0, the
 *                default, count every branch exactly (preagg only)
 *   seed=N       moves the sampling points, as another host would
 *   kernel=FILE  for qemu-system-x86_64 with one CPU, instead of the other files:
 *                the sampled branches into the kernel, with its interrupts. A
 *                sample is 32 pairs of 64-bit addresses, the newest first.
 *
 * Mispredictions are modelled: a branch that changes its target mispredicts.
 */
#define _GNU_SOURCE
#include <elf.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The part of QEMU's plugin interface used here; Debian ships no header. */
struct qemu_tb;
struct qemu_insn;
size_t qemu_plugin_tb_n_insns(const struct qemu_tb *);
uint64_t qemu_plugin_tb_vaddr(const struct qemu_tb *);
struct qemu_insn *qemu_plugin_tb_get_insn(const struct qemu_tb *, size_t);
const void *qemu_plugin_insn_data(const struct qemu_insn *);
size_t qemu_plugin_insn_size(const struct qemu_insn *);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_insn *);
const char *qemu_plugin_path_to_binary(void);
uint64_t qemu_plugin_start_code(void);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, struct qemu_tb *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_tb *, void (*)(unsigned, void *), int,
					  void *);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t, void *);
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t, void *);
void qemu_plugin_register_atexit_cb(uint64_t, void (*)(uint64_t, void *), void *);
int qemu_plugin_version = 1;

enum {
	DEPTH = 32,
	PID = 4242,
	MAX_OBJECTS = 256
};
enum exit_kind {
	NO_BRANCH,
	CONDITIONAL,
	ALWAYS,
	RETURN
};

struct block {
	uint64_t start, last, end, last_target;
	enum exit_kind exit;
};
struct branch {
	uint64_t from, to;
	bool is_return, mispredicted;
};
struct trace {
	uint64_t branch, from, to, count, mispredicts;
	bool is_return;
};
struct object {
	char path[256];
	uint8_t build_id[20];
	uint8_t build_id_size;
};

static const uint64_t NO_END = UINT64_MAX;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_arm;
static pid_t first_process;
static const char *preagg_path;
static uint64_t period, seed = 1, bias, code_start, code_end;
static struct trace *traces;
static size_t trace_slots, trace_count;
static FILE *perf, *kernel;
static struct object objects[MAX_OBJECTS];
static size_t object_count;

static __thread struct block *previous;
static __thread struct branch ring[DEPTH];
static __thread uint64_t taken, next_sample;
static __thread uint64_t mmap_size, mmap_offset;
static __thread int mmap_fd = -1;

static void *must_allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);
	if (!memory) {
		perror("softlbr");
		exit(1);
	}
	return memory;
}

static FILE *must_open(const char *path, const char *mode)
{
	FILE *file = fopen(path, mode);
	if (!file) {
		perror(path);
		exit(1);
	}
	return file;
}

/* Counting traces */

static uint64_t link_address(uint64_t address)
{
	return address >= code_start && address < code_end ? address - bias : 0;
}

static struct trace *find_slot(struct trace *table, size_t slots, const struct trace *key)
{
	uint64_t hash =
		(key->branch * 0x9e3779b97f4a7c15u ^ key->from * 0xc2b2ae3d27d4eb4fu ^ key->to) *
		0xff51afd7ed558ccdu;
	for (size_t i = hash >> 32;; i++) {
		struct trace *slot = &table[i & (slots - 1)];
		if (!slot->count ||
		    (slot->branch == key->branch && slot->from == key->from && slot->to == key->to))
			return slot;
	}
}

static void grow_traces(void)
{
	size_t slots = trace_slots ? trace_slots * 2 : 1 << 16;
	struct trace *table = must_allocate(slots, sizeof *table);
	for (size_t i = 0; i < trace_slots; i++)
		if (traces[i].count)
			*find_slot(table, slots, &traces[i]) = traces[i];
	free(traces);
	traces = table;
	trace_slots = slots;
}

static void count_trace(const struct branch *branch, const struct branch *next)
{
	struct trace key = {
		.branch = link_address(branch->from),
		.from = link_address(branch->to),
		.to = next ? link_address(next->from) : NO_END,
		.is_return = branch->is_return,
	};
	if (!key.branch && !key.from)
		return;
	if (!key.from)
		key.to = NO_END;
	if (trace_count * 2 >= trace_slots)
		grow_traces();
	struct trace *slot = find_slot(traces, trace_slots, &key);
	if (!slot->count) {
		*slot = key;
		trace_count++;
	}
	slot->count++;
	slot->mispredicts += branch->mispredicted;
}

static void write_preagg(void)
{
	FILE *out = must_open(preagg_path, "w");
	for (const struct trace *t = traces; t < traces + trace_slots; t++) {
		if (!t->count)
			continue;
		if (t->to == NO_END && !t->is_return)
			fprintf(out, "B %" PRIx64 " %" PRIx64 " %" PRIu64 " %" PRIu64 "\n",
				t->branch, t->from, t->count, t->mispredicts);
		else
			fprintf(out, "%c %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIu64 "\n",
				t->is_return ? 'R' : 'T', t->branch, t->from, t->to, t->count);
	}
	fclose(out);
}

/* Writing perf.data */

struct perf_section {
	uint64_t offset, size;
};
struct perf_head {
	char magic[8];
	uint64_t size, attr_size;
	struct perf_section attrs, data, event_types;
	uint64_t features[4];
	struct perf_event_attr attr;
	struct perf_section ids;
};

static void read_build_id(struct object *object)
{
	FILE *file = fopen(object->path, "rb");
	static char head[1 << 16];
	if (!file)
		return;
	size_t size = fread(head, 1, sizeof head, file);
	fclose(file);
	const char *note = memmem(head, size, "\3\0\0\0GNU", 8);
	if (note && note >= head + 8 && note[-4] > 0 && note[-4] <= 20) {
		object->build_id_size = note[-4];
		memcpy(object->build_id, note + 8, object->build_id_size);
	}
}

static void perf_mmap(const char *path, uint64_t start, uint64_t size, uint64_t offset)
{
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		uint64_t start, size, offset;
		uint32_t major, minor;
		uint64_t inode, generation;
		uint32_t protection, flags;
		char path[256];
	} event = {
		.header = { PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, sizeof event },
		.pid = PID,
		.tid = PID,
		.start = start,
		.size = size,
		.offset = offset,
		.protection = PROT_READ | PROT_EXEC,
		.flags = MAP_PRIVATE,
	};
	if (!perf || object_count == MAX_OBJECTS)
		return;
	snprintf(event.path, sizeof event.path, "%s", path);
	fwrite(&event, sizeof event, 1, perf);
	if (object_count && !strcmp(objects[object_count - 1].path, event.path))
		return;
	memcpy(objects[object_count].path, event.path, sizeof event.path);
	read_build_id(&objects[object_count++]);
}

static void perf_sample(void)
{
	static uint64_t time;
	struct {
		struct perf_event_header header;
		uint64_t ip;
		uint32_t pid, tid;
		uint64_t time, period, depth;
		struct perf_branch_entry entries[DEPTH];
	} event = {
		.header = { PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, sizeof event },
		.ip = ring[(taken - 1) % DEPTH].to,
		.pid = PID,
		.tid = PID,
		.time = time += 1000,
		.period = period,
		.depth = DEPTH,
	};
	for (unsigned i = 0; i < DEPTH; i++) {
		const struct branch *branch = &ring[(taken - 1 - i) % DEPTH];
		event.entries[i] = (struct perf_branch_entry){ .from = branch->from,
							       .to = branch->to,
							       .mispred = branch->mispredicted,
							       .predicted = !branch->mispredicted };
	}
	fwrite(&event, sizeof event, 1, perf);
}

static void perf_start(const char *path)
{
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		char name[16];
	} comm = {
		{ PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, sizeof comm }, PID, PID, "workload"
	};
	perf = must_open(path, "wb");
	fseek(perf, sizeof(struct perf_head), SEEK_SET);
	fwrite(&comm, sizeof comm, 1, perf);
}

static void perf_finish(void)
{
	enum {
		FEATURE_BUILD_ID = 2,
		MISC_BUILD_ID_SIZE = 1 << 15
	};
	struct {
		struct perf_event_header header;
		int32_t pid;
		uint8_t id[24];
		char path[256];
	} entry = {
		{ 0, PERF_RECORD_MISC_USER | MISC_BUILD_ID_SIZE, sizeof entry }, -1, { 0 }, ""
	};
	uint64_t data_end = ftell(perf);
	struct perf_section table = { data_end + sizeof table, object_count * sizeof entry };
	struct perf_head head = {
		.magic = "PERFILE2",
		.size = offsetof(struct perf_head, attr),
		.attr_size = sizeof head.attr + sizeof head.ids,
		.attrs = { offsetof(struct perf_head, attr), sizeof head.attr + sizeof head.ids },
		.data = { sizeof head, data_end - sizeof head },
		.features = { 1 << FEATURE_BUILD_ID },
		.attr = { .type = PERF_TYPE_HARDWARE,
			  .size = sizeof head.attr,
			  .sample_period = period,
			  .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
					 PERF_SAMPLE_PERIOD | PERF_SAMPLE_BRANCH_STACK,
			  .exclude_kernel = 1,
			  .exclude_hv = 1,
			  .mmap = 1,
			  .mmap2 = 1,
			  .comm = 1,
			  .branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_ANY },
	};
	fwrite(&table, sizeof table, 1, perf);
	for (size_t i = 0; i < object_count; i++) {
		memcpy(entry.id, objects[i].build_id, 20);
		entry.id[20] = objects[i].build_id_size;
		memcpy(entry.path, objects[i].path, sizeof entry.path);
		fwrite(&entry, sizeof entry, 1, perf);
	}
	rewind(perf);
	fwrite(&head, sizeof head, 1, perf);
	fclose(perf);
	perf = NULL;
}

/* Following the program */

static void kernel_sample(void)
{
	for (unsigned i = 0; i < DEPTH; i++) {
		const struct branch *branch = &ring[(taken - 1 - i) % DEPTH];
		fwrite((uint64_t[]){ branch->from, branch->to }, sizeof(uint64_t), 2, kernel);
	}
}

static void take_sample(void)
{
	pthread_mutex_lock(&lock);
	if (taken >= DEPTH && getpid() == first_process) {
		for (uint64_t i = taken - DEPTH; preagg_path && i < taken; i++)
			count_trace(&ring[i % DEPTH],
				    i + 1 < taken ? &ring[(i + 1) % DEPTH] : NULL);
		if (perf)
			perf_sample();
		if (kernel)
			kernel_sample();
	}
	seed = seed * 6364136223846793005u + 1442695040888963407u;
	next_sample = taken + period / 2 + (seed >> 33) % period + 1;
	pthread_mutex_unlock(&lock);
}

static void on_block(unsigned cpu, void *data)
{
	struct block *block = data, *from = previous;
	(void)cpu;
	previous = block;
	if (!from || (kernel && (int64_t)block->start >= 0))
		return;
	/* In a kernel, interrupts, faults and their returns leave a block that has no branch. */
	if (from->exit == NO_BRANCH &&
	    (!kernel || (block->start >= from->start && block->start <= from->end)))
		return;
	bool changed = from->last_target != block->start && from->exit != RETURN;
	from->last_target = block->start;
	if (from->exit == CONDITIONAL && block->start == from->end)
		return;
	ring[taken++ % DEPTH] =
		(struct branch){ from->last, block->start, from->exit == RETURN, changed };
	if (period) {
		if (taken >= next_sample)
			take_sample();
	} else if (taken > 1) {
		pthread_mutex_lock(&lock);
		count_trace(&ring[(taken - 2) % DEPTH], &ring[(taken - 1) % DEPTH]);
		pthread_mutex_unlock(&lock);
	}
}

static enum exit_kind x86_exit(const uint8_t *p, const uint8_t *end)
{
	static const uint8_t prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64,
					    0x65, 0x66, 0x67, 0xf2, 0xf3 };

	while (p + 1 < end && (memchr(prefixes, *p, sizeof prefixes) || *p >> 4 == 4))
		p++;
	if (*p == 0xc2 || *p == 0xc3)
		return RETURN;
	if (*p >> 4 == 7 || (*p >= 0xe0 && *p <= 0xe3) || (*p == 0x0f && p[1] >> 4 == 8))
		return CONDITIONAL;
	if (*p == 0xe8 || *p == 0xe9 || *p == 0xeb)
		return ALWAYS;
	return *p == 0xff && (p[1] >> 3 & 7) >= 2 && (p[1] >> 3 & 7) <= 5 ? ALWAYS : NO_BRANCH;
}

static enum exit_kind arm_exit(const uint8_t *bytes)
{
	uint32_t word;
	memcpy(&word, bytes, sizeof word);
	if ((word & 0xffff0000) == 0xd65f0000)
		return RETURN;
	if ((word & 0x7c000000) == 0x14000000 || (word & 0xfe000000) == 0xd6000000)
		return ALWAYS;
	return (word & 0x7c000000) == 0x34000000 || word >> 24 == 0x54 ? CONDITIONAL : NO_BRANCH;
}

static void locate_program(void)
{
	char *path = realpath(qemu_plugin_path_to_binary(), NULL);
	FILE *file = must_open(path, "rb");
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	if (fread(&header, sizeof header, 1, file) != 1 || fseek(file, header.e_phoff, SEEK_SET))
		exit(1);
	for (unsigned i = 0; i < header.e_phnum && fread(&segment, sizeof segment, 1, file); i++) {
		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X))
			continue;
		if (!code_end) {
			code_start = qemu_plugin_start_code();
			bias = code_start - segment.p_vaddr;
		}
		uint64_t slack = segment.p_vaddr & 0xfff;
		code_end = bias + segment.p_vaddr + segment.p_memsz;
		perf_mmap(path, bias + segment.p_vaddr - slack,
			  (segment.p_memsz + slack + 0xfff) & ~0xfffull, segment.p_offset - slack);
	}
	fclose(file);
	free(path);
}

static void on_translate(uint64_t id, struct qemu_tb *tb)
{
	const struct qemu_insn *last = qemu_plugin_tb_get_insn(tb, qemu_plugin_tb_n_insns(tb) - 1);
	const uint8_t *bytes = qemu_plugin_insn_data(last);
	size_t size = qemu_plugin_insn_size(last);
	uint64_t address = qemu_plugin_insn_vaddr(last);
	struct block *block = must_allocate(1, sizeof *block);
	(void)id;
	if (!code_end && !kernel)
		locate_program();
	*block = (struct block){ qemu_plugin_tb_vaddr(tb), address, address + size, 0,
				 !size	  ? NO_BRANCH
				 : is_arm ? arm_exit(bytes)
					  : x86_exit(bytes, bytes + size) };
	qemu_plugin_register_vcpu_tb_exec_cb(tb, on_block, 0, block);
}

static void on_syscall(uint64_t id, unsigned cpu, int64_t number, uint64_t address, uint64_t size,
		       uint64_t protection, uint64_t flags, uint64_t fd, uint64_t offset)
{
	(void)id, (void)cpu, (void)address, (void)flags;
	mmap_fd = number == (is_arm ? 222 : 9) && (protection & PROT_EXEC) ? (int)fd : -1;
	mmap_size = size;
	mmap_offset = offset;
}

static void on_syscall_return(uint64_t id, unsigned cpu, int64_t number, int64_t result)
{
	char link[32], path[256] = "";
	(void)id, (void)cpu, (void)number;
	if (mmap_fd < 0 || result < 0 || getpid() != first_process)
		return;
	snprintf(link, sizeof link, "/proc/self/fd/%d", mmap_fd);
	pthread_mutex_lock(&lock);
	if (readlink(link, path, sizeof path - 1) > 0)
		perf_mmap(path, result, mmap_size, mmap_offset);
	pthread_mutex_unlock(&lock);
}

static void on_program_exit(uint64_t id, void *data)
{
	(void)id, (void)data;
	if (getpid() != first_process)
		return;
	pthread_mutex_lock(&lock);
	if (preagg_path)
		write_preagg();
	if (perf)
		perf_finish();
	if (kernel)
		fflush(kernel);
	pthread_mutex_unlock(&lock);
}

static bool read_number(const char *option, const char *name, uint64_t *out)
{
	char *end;

	if (strncmp(option, name, strlen(name)) != 0)
		return false;
	*out = strtoull(option + strlen(name), &end, 10);
	return !*end;
}

int qemu_plugin_install(uint64_t id, const char *const *target_name, int argc, char **argv)
{
	is_arm = !strcmp(*target_name, "aarch64");
	first_process = getpid();
	for (int i = 0; i < argc; i++) {
		if (!strncmp(argv[i], "preagg=", 7))
			preagg_path = strdup(argv[i] + 7);
		else if (!strncmp(argv[i], "perf=", 5))
			perf_start(argv[i] + 5);
		else if (!strncmp(argv[i], "kernel=", 7))
			kernel = must_open(argv[i] + 7, "wb");
		else if (!read_number(argv[i], "period=", &period) &&
			 !read_number(argv[i], "seed=", &seed)) {
			fprintf(stderr, "softlbr: unknown option %s\n", argv[i]);
			return 1;
		}
	}
	if ((perf || kernel) && !period) {
		fputs("softlbr: perf= and kernel= need period=\n", stderr);
		return 1;
	}
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
	qemu_plugin_register_vcpu_syscall_cb(id, on_syscall);
	qemu_plugin_register_vcpu_syscall_ret_cb(id, on_syscall_return);
	qemu_plugin_register_atexit_cb(id, on_program_exit, NULL);
	return 0;
}
