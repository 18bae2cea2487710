/* bat.c - lbrctl bat: shows a BOLTed binary's address translation, and proves that it is read
 * rightly by encoding it back to the same bytes. */
#include "binary/bat.h"

#include "ctl/command.h"
#include "ctl/local.h"

struct settings {
	const char *symbols;
	bool is_quiet;
};

static const struct command_option options[] = {
	LOCAL_SYMBOLS_OPTION(offsetof(struct settings, symbols)),
	{ "quiet", 'q', NULL, "only check the section; do not list the maps", option_switch,
	  offsetof(struct settings, is_quiet) },
	{ 0 },
};

static int check_encoding(const struct binary *binary, struct diag *diag)
{
	const struct section *section = bat_section(binary);
	const struct bat *bat = binary->bat;
	struct writer encoded = { 0 };
	int ret = 0;

	bat_write(bat, &encoded);
	if (encoded.error)
		ret = diag_nomem(diag);
	else if (encoded.length != section->size ||
		 memcmp(encoded.data, section->bytes, encoded.length) != 0)
		ret = diag_fail(diag, -ENOEXEC,
				BAT_SECTION
				" does not encode back to the same bytes, so its layout "
				"is unknown; optimise with llvm-bolt 19 to 22");
	else
		fprintf(stderr, "%zu maps, %zu entries; encoded back to the same %zu bytes\n",
			bat->maps.count, bat->entries.count, encoded.length);
	writer_free(&encoded);
	return ret;
}

static void write_owner(const struct binary *binary, const struct bat_map *map, struct writer *out)
{
	uint32_t function = bat_hot_map(binary->bat, map)->function;

	writer_printable(out, function == FUNCTION_NONE
				      ? "[unknown]"
				      : binary->functions.items[function].printed_name);
}

static void write_entries(const struct bat *bat, const struct bat_map *map, struct writer *out)
{
	const struct bat_entry *entries = bat_entries(bat, map);
	size_t next_block = map->first_block;

	for (uint32_t i = 0; i < map->entry_count; i++) {
		char *at = writer_reserve(out, 4 * PUT_NUMBER_MAX + 32);

		if (!at)
			return;
		at = put_hex(stpcpy(at, "  0x"), entries[i].output_offset);
		at = put_hex(stpcpy(at, " -> 0x"), entries[i].input_offset);
		if (entries[i].is_branch) {
			at = stpcpy(at, " branch");
		} else {
			const struct bat_block *block = &bat->blocks.items[next_block++];

			at = put_decimal(stpcpy(at, " block "), block->index);
			at = put_hex(stpcpy(at, " hash 0x"), block->hash);
		}
		writer_commit(out, stpcpy(at, "\n"));
	}
}

static void write_maps(const struct binary *binary, struct writer *out)
{
	const struct bat *bat = binary->bat;

	vec_foreach (map, &bat->maps) {
		writer_printf(out, "0x%" PRIx64 " %s ", map->address,
			      map->parent == BAT_NONE ? "hot" : "cold");
		write_owner(binary, map, out);
		if (map->parent == BAT_NONE)
			writer_printf(out, " hash 0x%" PRIx64 " blocks %" PRIu32, map->hash,
				      map->input_block_count);
		writer_text(out, "\n");
		for (uint32_t i = 0; i < map->secondary_count; i++)
			writer_printf(out, "  secondary entry 0x%" PRIx32 "\n",
				      bat->secondaries.items[map->first_secondary + i]);
		write_entries(bat, map, out);
	}
}

static int translate(const struct binary *binary, const char *text, struct writer *out,
		     struct diag *diag)
{
	const struct bat_map *map;
	uint32_t function, offset;
	uint64_t address;
	char *end;

	errno = 0;
	address = strtoull(text, &end, 16);
	if (errno || end == text || *end || *text == '-')
		return diag_fail(diag, -EUSAGE, "'%s' is not a hexadecimal address", text);
	function = binary_function_at(binary, address);
	if (function == FUNCTION_NONE)
		return diag_fail(diag, -ENOENT, "0x%" PRIx64 " is in no function", address);
	offset = (uint32_t)(address - binary->functions.items[function].address);
	map = bat_map_of(binary->bat, function);
	writer_printf(out, "0x%" PRIx64 " -> ", address);
	if (!map) {
		writer_printable(out, binary->functions.items[function].printed_name);
		writer_printf(out, "+0x%" PRIx32 " (not moved)\n", offset);
		return 0;
	}
	write_owner(binary, map, out);
	writer_printf(out, "+0x%" PRIx32 " (as a branch's source +0x%" PRIx32 ")\n",
		      bat_translate(binary->bat, map, offset, false),
		      bat_translate(binary->bat, map, offset, true));
	return 0;
}

static int show(const struct invocation *invocation, const struct binary *binary,
		struct writer *out, struct diag *diag)
{
	const struct settings *settings = invocation->settings;
	int ret;

	if (!binary->bat)
		return diag_fail(diag, -ENODATA,
				 "%s: it is not BOLTed, so it has no address translation",
				 invocation->operands[0]);
	ret = check_encoding(binary, diag);
	if (ret < 0)
		return ret;
	for (size_t i = 1; i < invocation->operand_count; i++) {
		ret = translate(binary, invocation->operands[i], out, diag);
		if (ret < 0)
			return ret;
	}
	if (invocation->operand_count == 1 && !settings->is_quiet)
		write_maps(binary, out);
	return writer_finish(out, diag);
}

static int run(const struct invocation *invocation, struct diag *diag)
{
	const struct settings *settings = invocation->settings;
	struct binary *binary;
	int fd = STDOUT_FILENO;
	struct writer out = writer_to_fd(&fd);
	int ret = local_open(invocation->operands[0], settings->symbols, &binary, diag);

	if (ret < 0)
		return ret;
	ret = show(invocation, binary, &out, diag);
	writer_free(&out);
	binary_close(binary);
	return ret;
}

const struct command command_bat = {
	.name = "bat",
	.operands = "ELF [ADDRESS]...",
	.min_operands = 1,
	.max_operands = OPERANDS_ANY,
	.summary = "show a BOLTed binary's address translation",
	.example = "bat ./app.bolt 0x4011f3",
	.options = options,
	.settings_bytes = sizeof(struct settings),
	.run = run,
};
