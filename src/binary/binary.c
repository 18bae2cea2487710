#include "binary/binary.h"

#include "base/parallel.h"
#include "binary/bat.h"
#include "binary/cfg.h"
#include "binary/debug_info.h"
#include "binary/parts.h"
#include "binary/state.h"

/* How many symbols back a data object may start, with labels and members inside it. */
#define MAX_NESTED_SYMBOLS 64

static int open_images(struct binary *binary, const char *path, const char *companion_path,
		       struct diag *diag)
{
	int ret = image_open(path, &binary->image, diag);

	if (ret < 0)
		return ret;
	if (!binary->image->has_code)
		return diag_fail(diag, -ENOEXEC, "it holds no code; is it a debug file?");
	if (!companion_path)
		return 0;
	ret = image_open(companion_path, &binary->companion, diag);
	if (ret < 0)
		return diag_wrap(diag, ret, "its debug file");
	return image_check_companion(binary->image, binary->companion, diag);
}

/* Of two equals, a BOLTed file's table is the one that goes with its BAT. */
static const struct image *fuller_of(const struct image *image, const struct image *companion)
{
	if (!companion || !companion->has_symbols)
		return image;
	if (image->has_symbols && contents_symbol_count(image) > contents_symbol_count(companion))
		return image;
	return companion;
}

static int choose_symbols(struct binary *binary, struct diag *diag)
{
	struct binary_state *state = binary->state;
	int ret;

	state->symbol_image = fuller_of(binary->image, binary->companion);
	if (state->symbol_image->symbol_table)
		return 0;
	ret = minidebug_open(state->symbol_image, &state->minidebug, diag);
	if (ret < 0)
		return ret;
	state->symbol_image = state->minidebug.image;
	if (!state->symbol_image)
		return diag_fail(diag, -ENODATA,
				 "it is stripped; its unstripped or debug file is needed too");
	return 0;
}

/* Picks the file that each part comes from. */
static int choose_parts(struct binary *binary, struct diag *diag)
{
	const struct image *image = binary->image;
	const struct image *companion = binary->companion ? binary->companion : image;
	int ret = choose_symbols(binary, diag);

	if (ret < 0)
		return ret;
	binary->has_relocations = image->has_relocations || companion->has_relocations;
	if (image->is_bolted && !image->has_bat && !companion->has_bat)
		return diag_fail(diag, -ENODATA,
				 "it is BOLTed but has no address translation; run llvm-bolt with "
				 "--enable-bat, and keep the unstripped result");
	return 0;
}

static int read_bat(struct binary *binary, struct diag *diag)
{
	const struct section *section = bat_section(binary);
	int ret = bat_read(section->bytes, section->bytes ? section->size : 0, &binary->bat, diag);

	if (ret < 0)
		return ret;
	image_release(section->bytes, section->size);
	return bat_attach(binary->bat, binary, diag);
}

/* The unwind entries and the symbols are read side by side. */
struct tables {
	struct binary *binary;
	struct frame_list frames;
	struct diag diags[2];
	int results[2];
};

static int read_table(void *context, size_t index, unsigned worker UNUSED)
{
	struct tables *tables = context;
	struct binary *binary = tables->binary;

	if (index == 0)
		tables->results[0] =
			unwind_read_frames(image_section_named(binary->image, ".eh_frame"),
					   &tables->frames, tables->diags);
	else
		tables->results[1] = symbols_read(binary, &tables->diags[1]);
	return 0;
}

static int read_functions(struct binary *binary, struct diag *diag)
{
	struct tables tables = { .binary = binary };
	size_t first_failed;
	int ret;

	parallel_for(ARRAY_SIZE(tables.results), read_table, &tables);
	first_failed = tables.results[0] == 0;
	ret = tables.results[first_failed];
	if (ret < 0)
		*diag = tables.diags[first_failed];
	else
		ret = functions_discover(binary, &tables.frames, diag);
	vec_free(&tables.frames);
	return ret;
}

static int load(struct binary *binary, const char *path, const char *companion_path,
		struct diag *diag)
{
	struct binary_state *state = binary->state;
	int ret = open_images(binary, path, companion_path, diag);

	if (ret < 0)
		return ret;
	ret = choose_parts(binary, diag);
	if (ret < 0)
		return ret;
	ret = read_functions(binary, diag);
	if (ret < 0)
		return ret;
	state->cfgs = calloc(binary->functions.count + 1, sizeof(*state->cfgs));
	state->paddings = calloc(binary->functions.count + 1, sizeof(*state->paddings));
	state->debug_info = debug_info_new();
	if (!state->cfgs || !state->paddings || !state->debug_info || fragments_link(binary) < 0)
		return diag_nomem(diag);
	if (binary->image->is_kernel && patch_sites_read(binary, &state->patch_sites) < 0)
		return diag_nomem(diag);
	return binary->image->is_bolted ? read_bat(binary, diag) : 0;
}

int binary_open(const char *path, const char *companion_path, struct binary **out,
		struct diag *diag)
{
	struct binary *binary = calloc(1, sizeof(*binary) + sizeof(*binary->state));
	int ret;

	if (!binary)
		return diag_nomem(diag);
	binary->state = (struct binary_state *)(binary + 1);
	pthread_mutex_init(&binary->state->references_lock, NULL);
	ret = load(binary, path, companion_path, diag);
	if (ret < 0) {
		binary_close(binary);
		return ret;
	}
	*out = binary;
	return 0;
}

void binary_close(struct binary *binary)
{
	struct binary_state *state;

	if (!binary)
		return;
	state = binary->state;
	for (size_t i = 0; state->cfgs && i < binary->functions.count; i++)
		free(state->cfgs[i]);
	free(state->cfgs);
	free(state->paddings);
	debug_info_free(state->debug_info);
	vec_free(&state->references);
	pthread_mutex_destroy(&state->references_lock);
	free(state->functions_below);
	vec_free(&state->islands);
	vec_free(&state->patch_sites);
	minidebug_close(&state->minidebug);
	vec_free(&state->entry_symbols);
	vec_free(&state->plt_slots);
	vec_free(&state->symbols_by_name);
	arena_free(&state->names);
	vec_free(&binary->symbols);
	vec_free(&binary->functions);
	bat_free(binary->bat);
	image_close(binary->companion);
	image_close(binary->image);
	free(binary);
}

size_t binary_memory_bytes(const struct binary *binary)
{
	const struct bat *bat = binary->bat;
	size_t bytes = binary->state->analysis_bytes + binary->state->names.total_bytes +
		       binary->state->patch_sites.count * sizeof(struct patch_site) +
		       binary->symbols.count * (sizeof(struct symbol) + sizeof(struct sort_pair)) +
		       binary->functions.count * (sizeof(struct function) + 2 * sizeof(uint64_t));

	if (bat)
		bytes += bat->maps.count * sizeof(struct bat_map) +
			 bat->entries.count * sizeof(struct bat_entry) +
			 bat->blocks.count * sizeof(struct bat_block);
	return bytes;
}

/* Fill bytes, or nops, zeros and jumps forward within it. What a jump passes over is judged too. */
static bool is_padding(const struct arch *arch, const struct function *function)
{
	uint32_t at = function->size, unit = arch->insn_alignment;

	while (arch->fill_byte && at < function->max_size && function->code[at] == arch->fill_byte)
		at++;
	while (at < function->max_size) {
		struct insn insn = insn_decode(arch, function->code + at, at);
		bool skips = insn.kind == INSN_JUMP && insn.target > at &&
			     insn.target <= function->max_size;

		if (memcmp(function->code + at, "\0\0\0", unit) == 0)
			at += unit;
		else if (insn.length && (skips || arch->is_nop(function->code + at)))
			at += insn.length;
		else
			return false;
	}
	return true;
}

static enum padding judge_padding(const struct binary *binary, const struct function *function)
{
	const struct references *references = references_of(binary);
	uint64_t start = function->address + function->size;
	uint64_t end = function->address + function->max_size;

	if (!references)
		return PADDING_UNKNOWN;
	if (references_first(references, REFERENCE_ENTRY, start, end) == end &&
	    (binary->has_relocations || is_padding(binary->image->arch, function)))
		return PADDING_OWNED;
	return PADDING_FOREIGN;
}

int binary_owns_padding(const struct binary *binary, uint32_t index)
{
	enum padding padding = binary->state->paddings[index];

	if (padding == PADDING_UNKNOWN) {
		padding = judge_padding(binary, &binary->functions.items[index]);
		binary->state->paddings[index] = padding;
	}
	return padding == PADDING_UNKNOWN ? -ENOMEM : padding == PADDING_OWNED;
}

const struct symbol *binary_object_at(const struct binary *binary, uint64_t address)
{
	const struct symbol *symbols = binary->symbols.items;
	size_t below = count_up_to(symbols, binary->symbols.count, address, address);

	for (size_t i = below; i && below - i < MAX_NESTED_SYMBOLS; i--)
		if (address - symbols[i - 1].address < symbols[i - 1].size)
			return &symbols[symbols_from(binary, symbols[i - 1].address)];
	return NULL;
}

const struct cfg *binary_cfg(const struct binary *binary, uint32_t function)
{
	_Atomic(struct cfg *) *slot = &binary->state->cfgs[function];
	struct cfg *known = *slot, *built;
	size_t bytes;

	if (known)
		return known;
	built = cfg_build(binary, &binary->functions.items[function], &bytes);
	if (!built)
		return NULL;
	if (!atomic_compare_exchange_strong(slot, &known, built)) {
		free(built); /* another thread was quicker */
		return known;
	}
	binary->state->analysis_bytes += bytes;
	return built;
}
