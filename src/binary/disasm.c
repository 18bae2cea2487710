#include "binary/disasm.h"

#include <pthread.h>

struct decoder {
	csh handle;
	cs_insn *insn;
};

static _Thread_local struct decoder decoders[2]; /* by enum arch */
static pthread_mutex_t open_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t cleanup_key;

static void close_decoders(void *unused)
{
	(void)unused;
	for (size_t i = 0; i < ARRAY_SIZE(decoders); i++) {
		if (decoders[i].insn) {
			cs_free(decoders[i].insn, 1);
			cs_close(&decoders[i].handle);
		}
		decoders[i].insn = NULL;
	}
}

static void create_cleanup_key(void)
{
	pthread_key_create(&cleanup_key, close_decoders);
}

static bool decode(struct decoder *decoder, const uint8_t *code, size_t size, uint64_t address)
{
	return cs_disasm_iter(decoder->handle, &code, &size, &address, decoder->insn);
}

static void open_decoder(struct decoder *decoder, enum arch arch)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static const uint8_t any_instruction[] = { 0x48, 0x89, 0xc3, 0xaa };
	bool is_x86 = arch == ARCH_X86_64;

	pthread_once(&once, create_cleanup_key);
	if (cs_open(is_x86 ? CS_ARCH_X86 : CS_ARCH_ARM64, is_x86 ? CS_MODE_64 : CS_MODE_ARM,
		    &decoder->handle) != CS_ERR_OK)
		return;
	cs_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON); /* before cs_malloc() */
	decoder->insn = cs_malloc(decoder->handle);
	if (!decoder->insn) {
		cs_close(&decoder->handle);
		return;
	}
	pthread_setspecific(cleanup_key, decoders);
	decode(decoder, any_instruction, sizeof(any_instruction), 0);
}

const cs_insn *disasm_decode(enum arch arch, const uint8_t *code, size_t size, uint64_t address)
{
	struct decoder *decoder = &decoders[arch];

	if (!decoder->insn) {
		/* capstone 4 sets up global tables, unlocked, on the first open and decode. */
		pthread_mutex_lock(&open_lock);
		open_decoder(decoder, arch);
		pthread_mutex_unlock(&open_lock);
	}
	return decoder->insn && decode(decoder, code, size, address) ? decoder->insn : NULL;
}

unsigned disasm_written_registers(cs_regs out)
{
	const struct decoder *decoder = &decoders[ARCH_X86_64];
	uint8_t read_count, written_count = 0;
	cs_regs read;

	cs_regs_access(decoder->handle, decoder->insn, read, &read_count, out, &written_count);
	return written_count;
}
