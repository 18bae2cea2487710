/* yaml.c - BOLT's YAML profile. It needs the hashes of LLVM's own decoding, which only BAT has. */
#include "base/text.h"
#include "binary/bat.h"
#include "formats/formats.h"

struct yaml {
	const struct export_job *job;
	struct writer *out;
	VEC(struct sort_pair) arrivals; /* function << 32 | offset; count, of calls */
	VEC(struct bat_block) blocks;	/* of the function at hand, by input offset */
};

static const struct bat_map *map_of(const struct profile_function *entry)
{
	return bat_map_of(entry->binary->bat, profile_function_index(entry));
}

/* Variants number their functions differently, so a sum of them gets numbers of its own. */
static uint32_t function_id(const struct yaml *yaml, uint32_t index)
{
	if (index == PLACE_EXTERNAL)
		return 0;
	if (yaml->job->request.source_count > 1)
		return index + 1;
	return yaml->job->profile.functions.items[index].function->ordinal;
}

static void write_string(struct writer *out, const char *text)
{
	writer_text(out, "\"");
	while (*text) {
		size_t length = strchr("\"\\", *text) ? 0 : text_printable_length(text);

		if (length)
			writer_bytes(out, text, length);
		else
			writer_printf(out, "\\x%02x", (uint8_t)*text);
		text += MAX(length, 1);
	}
	writer_text(out, "\"");
}

/* Any other edge is a call, even a jump to the function's own start. */
static bool is_successor(const struct edge *edge)
{
	return edge->to.function == edge->from.function && edge->to.offset;
}

static int count_arrivals(struct yaml *yaml)
{
	vec_foreach (edge, &yaml->job->profile.edges) {
		uint64_t to = edge->to.function;

		if (to != PLACE_EXTERNAL && !is_successor(edge) &&
		    vec_push(&yaml->arrivals,
			     (struct sort_pair){ to << 32 | edge->to.offset, edge->count }) < 0)
			return -ENOMEM;
	}
	return sort_pairs(yaml->arrivals.items, yaml->arrivals.count);
}

static uint64_t arrivals_at(const struct yaml *yaml, uint64_t function, uint32_t offset)
{
	const struct sort_pair *all = yaml->arrivals.items;
	uint64_t place = function << 32 | offset, sum = 0;

	for (size_t i = count_up_to(all, yaml->arrivals.count, key, place);
	     i && all[i - 1].key == place; i--)
		sum = count_add(sum, all[i - 1].value);
	return sum;
}

DEFINE_RISING_ORDER(compare_blocks, struct bat_block, input_offset)

static int list_blocks(struct yaml *yaml, const struct bat *bat, const struct bat_map *map)
{
	size_t distinct = 0;

	yaml->blocks.count = 0;
	for (; map; map = bat_next_fragment(bat, map))
		for (uint32_t i = 0; i < map->block_count; i++)
			if (vec_push(&yaml->blocks, bat->blocks.items[map->first_block + i]) < 0)
				return -ENOMEM;
	vec_sort(&yaml->blocks, compare_blocks);
	vec_foreach (block, &yaml->blocks)
		if (!distinct || compare_blocks(block, &yaml->blocks.items[distinct - 1]))
			yaml->blocks.items[distinct++] = *block;
	yaml->blocks.count = distinct;
	return 0;
}

static const struct bat_block *block_at(const struct yaml *yaml, uint32_t offset)
{
	return yaml->blocks.items +
	       count_up_to(yaml->blocks.items + 1, yaml->blocks.count - 1, input_offset, offset);
}

static int compare_offsets(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* The number, from 1, of the secondary entry at @target; or 0. */
static uint32_t entry_number(const struct yaml *yaml, const struct place *target)
{
	const struct profile_function *entry;
	const uint32_t *offsets, *found;
	const struct bat_map *map;

	if (target->function == PLACE_EXTERNAL || !target->offset)
		return 0;
	entry = &yaml->job->profile.functions.items[target->function];
	map = map_of(entry);
	if (!map || !map->secondary_count)
		return 0;
	offsets = entry->binary->bat->secondaries.items + map->first_secondary;
	found = bsearch(&target->offset, offsets, map->secondary_count, sizeof(*offsets),
			compare_offsets);
	return found ? (uint32_t)(found - offsets) + 1 : 0;
}

/* Writes `succ` or `calls` from the edges of one block. */
static void write_list(const struct yaml *yaml, const struct bat_block *block,
		       const struct edge *edge, const struct edge *end, bool of_successors)
{
	struct writer *out = yaml->out;
	bool is_empty = true;

	for (; edge < end; edge++) {
		if (is_successor(edge) != of_successors)
			continue;
		writer_text(out, !is_empty	 ? ", { "
				 : of_successors ? "        succ:            [ { "
						 : "        calls:           [ { ");
		is_empty = false;
		if (of_successors)
			writer_printf(out, "bid: %" PRIu32, block_at(yaml, edge->to.offset)->index);
		else
			writer_printf(out, "off: 0x%" PRIX32 ", fid: %" PRIu32,
				      edge->from.offset - block->input_offset,
				      function_id(yaml, edge->to.function));
		if (!of_successors && entry_number(yaml, &edge->to))
			writer_printf(out, ", disc: %" PRIu32, entry_number(yaml, &edge->to));
		writer_printf(out, ", cnt: %" PRIu64, edge->count);
		if (edge->mispreds)
			writer_printf(out, ", mis: %" PRIu64, edge->mispreds);
		writer_text(out, " }");
	}
	writer_text(out, is_empty ? "" : " ]\n");
}

static void write_blocks(const struct yaml *yaml, uint32_t index)
{
	const struct profile *profile = &yaml->job->profile;
	const struct profile_function *entry = &profile->functions.items[index];
	const struct edge *edge = profile->edges.items + entry->first_edge;
	const struct edge *end = edge + entry->edge_count;
	const char *heading = "    blocks:\n";

	vec_foreach (block, &yaml->blocks) {
		uint64_t arrivals = arrivals_at(yaml, index, block->input_offset);
		const struct edge *first = edge;
		bool has_counts = arrivals;

		for (; edge < end && edge->from.function == index &&
		       block_at(yaml, edge->from.offset) == block;
		     edge++)
			has_counts |= edge->count > 0;
		if (!has_counts)
			continue;
		writer_printf(yaml->out,
			      "%s      - bid:             %" PRIu32 "\n"
			      "        insns:           0\n"
			      "        hash:            0x%" PRIX64 "\n",
			      heading, block->index, block->hash);
		heading = "";
		if (arrivals)
			writer_printf(yaml->out, "        exec:            %" PRIu64 "\n",
				      arrivals);
		write_list(yaml, block, first, edge, false);
		write_list(yaml, block, first, edge, true);
	}
}

static int write_function(struct yaml *yaml, uint32_t index)
{
	const struct profile *profile = &yaml->job->profile;
	const struct profile_function *entry = &profile->functions.items[index];
	const struct bat_map *map = map_of(entry);

	if (!map)
		return 0;
	if (list_blocks(yaml, entry->binary->bat, map) < 0)
		return -ENOMEM;
	writer_text(yaml->out, "  - name:            ");
	write_string(yaml->out, entry->function->printed_name);
	writer_printf(yaml->out,
		      "\n    fid:             %" PRIu32 "\n    hash:            0x%" PRIX64
		      "\n    exec:            %" PRIu64 "\n",
		      function_id(yaml, index), map->hash, arrivals_at(yaml, index, 0));
	writer_printf(yaml->out, "    nblocks:         %" PRIu32 "\n", map->input_block_count);
	write_blocks(yaml, index);
	return 0;
}

static void write_header(const struct export_source *source, struct writer *out)
{
	const struct id *build_id = &source->binary->image->build_id;

	writer_text(out, "---\nheader:\n  profile-version: 1\n  binary-name:     ");
	write_string(out, source->name);
	writer_printf(out,
		      "\n  binary-build-id: '%s'\n"
		      "  profile-flags:   [ lbr ]\n"
		      "  profile-origin:  perf data aggregator\n"
		      "  profile-events:  ''\n"
		      "  dfs-order:       false\n"
		      "  hash-func:       xxh3\n"
		      "functions:\n",
		      *build_id->text ? build_id->text : "<unknown>");
}

static int write_document(struct yaml *yaml)
{
	if (count_arrivals(yaml) < 0)
		return -ENOMEM;
	write_header(yaml->job->request.sources, yaml->out);
	for (uint32_t i = 0; !yaml->out->error && i < yaml->job->profile.functions.count; i++)
		if (write_function(yaml, i) < 0)
			return -ENOMEM;
	writer_text(yaml->out, "...\n");
	return 0;
}

static int write_yaml(const struct export_job *job, struct writer *out, struct diag *diag)
{
	struct yaml yaml = { .job = job, .out = out };
	int ret = write_document(&yaml);

	vec_free(&yaml.blocks);
	vec_free(&yaml.arrivals);
	return ret < 0 ? diag_nomem(diag) : 0;
}

static int check_yaml(struct export_job *job, struct diag *diag)
{
	size_t with_hashes = 0, without = 0;

	if (!job->profile.is_translated)
		return diag_fail(
			diag, -EINVAL,
			"yaml needs hashes that only a binary BOLTed with --enable-bat holds; "
			"use fdata, or give --format preagg to "
			"'perf2bolt BINARY -pa -p FILE -o OUT -profile-format=yaml'");
	if (job->kind != TRACE_BRANCHES)
		return diag_fail(diag, -EINVAL, "yaml is written for branches only; use fdata");
	vec_foreach (entry, &job->profile.functions) {
		with_hashes += map_of(entry) != NULL;
		without += !map_of(entry) && entry->function->kind == FUNCTION_SYMBOL;
	}
	if (!with_hashes)
		return diag_fail(
			diag, -ENODATA,
			"the export would be empty: BAT covers no profiled function; use fdata");
	if (without)
		writer_printf(
			&job->summary,
			"yaml leaves out %zu functions that BAT has no hashes for; fdata has them\n",
			without);
	return 0;
}

const struct format format_yaml = {
	.name = "yaml",
	.media_type = "application/yaml",
	.is_for_layout = true,
	.check = check_yaml,
	.write = write_yaml,
};
