#include "formats/bat_counts.h"

#include "binary/bat.h"

/* How many instructions of padding and jumps are followed, from one block to the next. */
#define MAX_DELETED_STEPS 64

VEC_STRUCT(pair_list, struct sort_pair);

struct translation {
	const struct address_counts *bolted;
	struct address_counts *out;
	const struct bat *bat;
	const struct arch *arch;
	/* For each BOLTed function: 0 until it is looked up, then 2 + the original's index, or 1.
	 */
	uint32_t *originals;

	/* Of the function at hand, by offsets in the original. */
	const struct function *function;
	struct pair_list starts;      /* of the stretches that BOLT kept, to their counts */
	struct pair_list resumptions; /* the same for those after calls, until they join `starts` */
	struct pair_list edges;	      /* a stretch's start << 32 | a block's, to the count */
};

/* Sets *@out to the original's function for the BOLTed one at @index, or to NULL. */
static int find_original(struct translation *translation, uint32_t index,
			 const struct function **out)
{
	const struct binary *original = translation->out->binary;
	uint32_t *known = &translation->originals[index], found;

	if (!*known) {
		if (bat_find_original(translation->bolted->binary, index, original, &found) < 0)
			return -ENOMEM;
		*known = found + 2;
	}
	*out = *known > 1 ? &original->functions.items[*known - 2] : NULL;
	return 0;
}

static struct insn decode_original(const struct translation *translation,
				   const struct function *function, uint64_t offset)
{
	if (offset >= function->size)
		return (struct insn){ 0 };
	return insn_decode(translation->arch, function->code + offset, function->address + offset);
}

/* Sets *@out to the original's address for @address, or to TRACE_UNKNOWN. */
static int translate(struct translation *translation, uint64_t address, bool is_source,
		     uint64_t *out)
{
	const struct binary *bolted = translation->bolted->binary;
	uint32_t index = binary_function_at(bolted, address), offset;
	const struct function *function;
	const struct bat_map *map;

	*out = TRACE_UNKNOWN;
	if (index == FUNCTION_NONE)
		return 0;
	if (find_original(translation, index, &function) < 0)
		return -ENOMEM;
	map = bat_map_of(translation->bat, index);
	offset = (uint32_t)(address - bolted->functions.items[index].address);
	if (map)
		offset = bat_translate(translation->bat, map, offset, is_source);
	if (function && offset < function->size)
		*out = function->address + offset;
	return 0;
}

/* BOLT makes one conditional tail call of a branch and the jump that it leads to. */
static uint64_t find_tail_call(const struct translation *translation, uint64_t from, uint64_t to)
{
	const struct binary *original = translation->out->binary;
	const struct function *function =
		&original->functions.items[binary_function_at(original, from)];
	struct insn insn = decode_original(translation, function, from - function->address);
	const uint64_t next[] = { insn.target, from + insn.length };

	for (size_t i = 0; i < 2 && insn.kind == INSN_CONDITIONAL && insn.target != to; i++) {
		struct insn jump =
			decode_original(translation, function, next[i] - function->address);

		if (jump.kind == INSN_JUMP && jump.target == to)
			return next[i];
	}
	return from;
}

/* A call may go through a stub, such as the jump that BOLT leaves at a function's old address. The
 * original has no such code, so the call counts and the stub's own jump does not. */
static int translate_branch(struct translation *translation, const struct trace *branch)
{
	const struct binary *bolted = translation->bolted->binary;
	const struct binary *original = translation->out->binary;
	struct trace call = { .count = branch->count };
	uint32_t index = binary_function_at(bolted, branch->to);

	if (translate(translation, branch->to, false, &call.to) < 0 ||
	    translate(translation, branch->from, true, &call.from) < 0)
		return -ENOMEM;
	if (call.to == TRACE_UNKNOWN && index != FUNCTION_NONE) {
		const struct function *stub = &bolted->functions.items[index];
		struct insn jump = decode_original(translation, stub, branch->to - stub->address);

		if (jump.kind == INSN_JUMP &&
		    translate(translation, jump.target, false, &call.to) < 0)
			return -ENOMEM;
		if (call.to == TRACE_UNKNOWN)
			call.to = branch->to;
	}
	index = binary_function_at(original, call.to);
	if (index == FUNCTION_NONE || original->functions.items[index].address != call.to ||
	    (call.from == TRACE_UNKNOWN && branch->from != TRACE_UNKNOWN))
		return 0;
	if (call.from != TRACE_UNKNOWN)
		call.from = find_tail_call(translation, call.from, call.to);
	return vec_push(&translation->out->branches, call);
}

static int add_run(struct translation *translation, uint64_t first, uint64_t last, uint64_t count)
{
	uint64_t address = translation->function->address;
	struct trace run = { .from = address + first, .to = address + last, .count = count };

	return count ? vec_push(&translation->out->runs, run) : 0;
}

/* Code that BOLT left alone has the offsets that it had. */
static int copy_runs(struct translation *translation, const struct function *function)
{
	const struct executions *executions = &translation->bolted->executions;
	const struct sort_pair *step = executions_at(executions, function->address);

	for (uint64_t at = 0, end; at < function->size; at = end, step++) {
		bool is_last = step + 1 == executions->items + executions->count;

		end = is_last ? function->size
			      : MIN(step[1].key - function->address, function->size);
		if (add_run(translation, at, end - 1, step->value) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_edge(struct translation *translation, uint32_t start, uint64_t target,
		    uint64_t count)
{
	uint64_t to;

	if (translate(translation, target, false, &to) < 0)
		return -ENOMEM;
	if (!count || !function_holds(translation->function, to))
		return 0;
	return vec_push(
		&translation->edges,
		(struct sort_pair){ (uint64_t)start << 32 | (to - translation->function->address),
				    count });
}

/* Notes where the BOLTed code from @address up to @end goes: the last stretch of its block. */
static int note_exits(struct translation *translation, uint32_t start, uint64_t address,
		      uint64_t end)
{
	const struct address_counts *bolted = translation->bolted;
	const struct trace *branches = bolted->branches.items;
	size_t next = count_up_to(branches, bolted->branches.count, from, address - 1);
	const struct sort_pair *step = executions_at(&bolted->executions, end - 1);

	for (; next < bolted->branches.count && branches[next].from < end; next++)
		if (add_edge(translation, start, branches[next].to, branches[next].count) < 0)
			return -ENOMEM;
	/* A run that ends at a branch covers only its first byte, so this is what falls through. */
	return add_edge(translation, start, end,
			MIN(step->value, executions_at(&bolted->executions, end)->value));
}

static int note_start(const struct translation *translation, struct pair_list *list, uint32_t start,
		      uint64_t address)
{
	uint64_t count = executions_at(&translation->bolted->executions, address)->value;

	return vec_push(list, (struct sort_pair){ start, count });
}

/* Notes the stretches of the block whose entries run from @entry up to @last, and which ends at
 * @end. A call ends a stretch. */
static int note_block(struct translation *translation, const struct function *fragment,
		      const struct bat_entry *entry, const struct bat_entry *last, uint32_t end)
{
	uint32_t start = entry->input_offset, output = entry->output_offset;

	if (note_start(translation, &translation->starts, start, fragment->address + output) < 0)
		return -ENOMEM;
	for (; entry <= last; entry++) {
		struct insn ours = decode_original(translation, fragment, entry->output_offset);
		struct insn theirs =
			decode_original(translation, translation->function, entry->input_offset);

		if (!insn_is_call(ours.kind) || !insn_is_call(theirs.kind) ||
		    entry->output_offset + ours.length >= end)
			continue;
		start = entry->input_offset + theirs.length;
		output = entry->output_offset + ours.length;
		if (note_start(translation, &translation->resumptions, start,
			       fragment->address + output) < 0)
			return -ENOMEM;
	}
	return note_exits(translation, start, fragment->address + output, fragment->address + end);
}

static int note_fragment(struct translation *translation, const struct bat_map *map)
{
	const struct function *fragment =
		&translation->bolted->binary->functions.items[map->function];
	const struct bat_entry *entries = bat_entries(translation->bat, map);

	for (uint32_t first = 0, next; first < map->entry_count; first = next) {
		uint32_t end;

		for (next = first + 1; next < map->entry_count && entries[next].is_branch;)
			next++;
		end = next < map->entry_count ? entries[next].output_offset : fragment->size;
		if (!entries[first].is_branch && entries[first].output_offset < end &&
		    note_block(translation, fragment, &entries[first], &entries[next - 1], end) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Sorts the pairs and sums those of one key, which come from copies of a block. */
static int sum_pairs(struct pair_list *list)
{
	size_t kept = 0;

	if (sort_pairs(list->items, list->count) < 0)
		return -ENOMEM;
	vec_foreach (pair, list) {
		if (kept && list->items[kept - 1].key == pair->key)
			list->items[kept - 1].value =
				count_add(list->items[kept - 1].value, pair->value);
		else
			list->items[kept++] = *pair;
	}
	list->count = kept;
	return 0;
}

static const struct sort_pair *find_pair(const struct pair_list *list, uint64_t wanted)
{
	return sort_pairs_find(list->items, list->count, wanted);
}

/* Follows the padding and jumps from *@offset on, up to a stretch that BOLT kept or to any other
 * instruction, and gives each of them @count. */
static int follow_deleted(struct translation *translation, uint64_t *offset, uint64_t count)
{
	const struct function *function = translation->function;

	for (int i = 0; i < MAX_DELETED_STEPS && !find_pair(&translation->starts, *offset); i++) {
		struct insn insn = decode_original(translation, function, *offset);

		if (!insn.length || (insn.kind != INSN_JUMP &&
				     !translation->arch->is_nop(function->code + *offset)))
			break;
		if (add_run(translation, *offset, *offset, count) < 0)
			return -ENOMEM;
		*offset = insn.kind == INSN_JUMP ? insn.target - function->address
						 : *offset + insn.length;
	}
	return 0;
}

/* Shares the count of the stretch at @start between the two @ways of its conditional branch. */
static int follow_ways(struct translation *translation, const struct sort_pair *start,
		       uint64_t ways[2])
{
	uint64_t counts[2] = { 0 };
	bool is_kept[2];

	for (int i = 0; i < 2; i++) {
		uint64_t end = ways[i];
		const struct sort_pair *edge;

		follow_deleted(translation, &end, 0);
		is_kept[i] = find_pair(&translation->starts, end);
		edge = is_kept[i] ? find_pair(&translation->edges, start->key << 32 | end) : NULL;
		counts[i] = edge ? MIN(edge->value, start->value) : 0;
	}
	for (int i = 0; i < 2; i++) {
		uint64_t count = is_kept[i] || !is_kept[!i] ? counts[i] : start->value - counts[!i];

		if (follow_deleted(translation, &ways[i], count) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Gives its count to the stretch from @start up to a branch or to @limit, and to what BOLT deleted
 * after it. */
static int count_stretch(struct translation *translation, const struct sort_pair *start,
			 uint64_t limit)
{
	const struct function *function = translation->function;
	uint64_t last = start->key, ways[2];
	struct insn insn = decode_original(translation, function, last);

	while (insn.length && last + insn.length < limit && insn.kind != INSN_CONDITIONAL &&
	       !insn_is_barrier(insn.kind)) {
		last += insn.length;
		insn = decode_original(translation, function, last);
	}
	if (!insn.length)
		return 0;
	if (add_run(translation, start->key, last, start->value) < 0)
		return -ENOMEM;
	ways[0] = insn.target - function->address;
	ways[1] = last + insn.length;
	if (insn.kind == INSN_CONDITIONAL)
		return follow_ways(translation, start, ways);
	return insn.kind == INSN_JUMP ? follow_deleted(translation, &ways[0], start->value) : 0;
}

/* If a call ends its block, what follows it in the BOLTed code is only a jump to the next one. */
static int add_resumptions(struct translation *translation)
{
	struct pair_list blocks;

	if (sum_pairs(&translation->starts) < 0 ||
	    vec_reserve(&translation->starts, translation->resumptions.count) < 0)
		return -ENOMEM;
	blocks = translation->starts;
	vec_foreach (pair, &translation->resumptions)
		if (!find_pair(&blocks, pair->key))
			translation->starts.items[translation->starts.count++] = *pair;
	return sum_pairs(&translation->starts);
}

static int rebuild_runs(struct translation *translation, const struct bat_map *hot)
{
	struct pair_list *starts = &translation->starts;

	starts->count = translation->resumptions.count = translation->edges.count = 0;
	for (const struct bat_map *map = hot; map; map = bat_next_fragment(translation->bat, map))
		if (map->function != FUNCTION_NONE && note_fragment(translation, map) < 0)
			return -ENOMEM;
	if (add_resumptions(translation) < 0 || sum_pairs(&translation->edges) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < starts->count; i++) {
		uint64_t limit = i + 1 < starts->count ? starts->items[i + 1].key
						       : translation->function->size;

		if (starts->items[i].value &&
		    count_stretch(translation, &starts->items[i], limit) < 0)
			return -ENOMEM;
	}
	return 0;
}

static bool has_run(const struct address_counts *bolted, uint32_t index)
{
	const struct function *function = &bolted->binary->functions.items[index];

	return executions_within(&bolted->executions, function->address,
				 function->address + function->size);
}

static int translate_runs(struct translation *translation, uint32_t index)
{
	const struct address_counts *bolted = translation->bolted;
	const struct bat_map *hot = bat_map_of(translation->bat, index);
	bool is_counted = has_run(bolted, index);

	if (hot && hot->parent != BAT_NONE)
		return 0;
	for (const struct bat_map *map = hot; map; map = bat_next_fragment(translation->bat, map))
		is_counted |= map->function != FUNCTION_NONE && has_run(bolted, map->function);
	if (!is_counted)
		return 0;
	if (find_original(translation, index, &translation->function) < 0)
		return -ENOMEM;
	if (!translation->function)
		return 0;
	return hot ? rebuild_runs(translation, hot)
		   : copy_runs(translation, &bolted->binary->functions.items[index]);
}

static int translate_all(struct translation *translation)
{
	const struct address_counts *bolted = translation->bolted;

	vec_foreach (sample, &bolted->samples) {
		struct trace moved = { .count = sample->count };

		if (translate(translation, sample->from, false, &moved.from) < 0)
			return -ENOMEM;
		moved.to = moved.from;
		if (moved.from != TRACE_UNKNOWN && vec_push(&translation->out->samples, moved) < 0)
			return -ENOMEM;
	}
	for (uint32_t i = 0; bolted->runs.count && i < bolted->binary->functions.count; i++)
		if (translate_runs(translation, i) < 0)
			return -ENOMEM;
	vec_foreach (branch, &bolted->branches)
		if (translate_branch(translation, branch) < 0)
			return -ENOMEM;
	return 0;
}

int bat_counts_translate(const struct address_counts *bolted, struct address_counts *out)
{
	const struct binary *binary = bolted->binary;
	struct translation translation = { bolted, out, binary->bat, binary->image->arch,
					   .originals = calloc(binary->functions.count + 1,
							       sizeof(uint32_t)) };
	int ret = translation.originals ? translate_all(&translation) : -ENOMEM;

	free(translation.originals);
	vec_free(&translation.starts);
	vec_free(&translation.resumptions);
	vec_free(&translation.edges);
	return ret;
}
