#include "binary/disasm.h"

#include "base/library.h"

/* On average a decoder takes 14 KiB with capstone 4, and 54 KiB with 5. Each thread clears this. */
#define POOL_BYTES (ARCH_COUNT * (CS_API_MAJOR < 5 ? 20 << 10 : 80 << 10))

#define FUNCTIONS(X) X(cs_disasm_iter) X(cs_malloc) X(cs_open) X(cs_option) X(cs_regs_access)

static struct {
	FUNCTIONS(LIBRARY_POINTER)
} capstone;

struct decoder {
	const struct arch *arch; /* NULL until it is opened */
	csh handle;
	cs_insn *insn;
};

static _Thread_local struct decoder decoders[ARCH_COUNT];
static pthread_mutex_t open_lock = PTHREAD_MUTEX_INITIALIZER;

/* capstone crashes if an allocation fails. Memory that comes and goes with the thread cannot fail,
 * and spares closing the decoders. Only what a decoder takes while it is opened is kept. */
static _Thread_local max_align_t pool[POOL_BYTES / sizeof(max_align_t)];
static _Thread_local size_t pool_used;

static void *pool_malloc(size_t bytes)
{
	void *start = pool + pool_used;

	pool_used += howmany(bytes, sizeof(*pool));
	assert(pool_used <= ARRAY_SIZE(pool));
	return start;
}

static void *pool_calloc(size_t count, size_t bytes)
{
	return memset(pool_malloc(count * bytes), 0, count * bytes);
}

static void pool_free(void *memory UNUSED)
{
}

static bool decode(struct decoder *decoder, const uint8_t *code, size_t size, uint64_t address)
{
	return capstone.cs_disasm_iter(decoder->handle, &code, &size, &address, decoder->insn);
}

void disasm_load(void)
{
	static struct library library =
		LIBRARY(LIBRARY_FILE("capstone", CS_API_MAJOR), FUNCTIONS, &capstone);
	struct diag diag;

	if (library_load(&library, &diag) == 0)
		return;
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, diag.text);
	_exit(EXIT_FAILURE);
}

static void open_decoder(struct decoder *decoder, const struct arch *arch)
{
	/* Only cs_disasm(), which is not used, calls realloc(). */
	static const cs_opt_mem memory = { pool_malloc, pool_calloc, realloc, pool_free,
					   vsnprintf };
	static const uint8_t any_instruction[] = { 0x48, 0x89, 0xc3, 0xaa };
	static bool has_memory;
	cs_err error;

	if (!has_memory)
		capstone.cs_option(0, CS_OPT_MEM, (size_t)&memory);
	has_memory = true;
	error = capstone.cs_open(arch->capstone_arch, arch->capstone_mode, &decoder->handle);
	assert(error == CS_ERR_OK);
	capstone.cs_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON); /* before cs_malloc() */
	decoder->insn = capstone.cs_malloc(decoder->handle);
	/* The first instruction makes it build its tables. */
	decode(decoder, any_instruction, sizeof(any_instruction), 0);
}

static struct decoder *decoder_for(const struct arch *arch)
{
	struct decoder *decoder = decoders;

	while (decoder->arch && decoder->arch != arch)
		decoder++;
	if (decoder->arch)
		return decoder;
	disasm_load();
	/* capstone 4 sets up global tables, unlocked, on the first open and decode. */
	pthread_mutex_lock(&open_lock);
	open_decoder(decoder, arch);
	pthread_mutex_unlock(&open_lock);
	decoder->arch = arch;
	return decoder;
}

const cs_insn *disasm_decode(const struct arch *arch, const uint8_t *code, size_t size,
			     uint64_t address)
{
	struct decoder *decoder = decoder_for(arch);
	size_t kept = pool_used;
	bool is_known = decode(decoder, code, size, address);

	pool_used = kept;
	return is_known ? decoder->insn : NULL;
}

unsigned disasm_written_registers(const struct arch *arch, cs_regs out)
{
	const struct decoder *decoder = decoder_for(arch);
	uint8_t read_count, written_count = 0;
	cs_regs read;

	capstone.cs_regs_access(decoder->handle, decoder->insn, read, &read_count, out,
				&written_count);
	return written_count;
}
