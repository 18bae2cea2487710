#include "fdata/retrace.h"

#include "base/hash.h"
#include "binary/arch.h"
#include "binary/cfg.h"
#include "fdata/runs.h"

/* A block is searched for a branch only so far from its end. */
#define MAX_SEARCHED_BYTES 4096

/* What a name of the fdata stands for. */
struct named {
	UT_hash_handle hh;
	const struct function *function; /* or NULL */
	const struct symbol *object;	 /* or NULL */
	char text[];			 /* without backslashes */
};

struct retracer {
	const struct binary *binary;
	bool is_translated;
	struct named *names;
	struct writer spelling;
	struct placed_edges edges;
	struct trace_list *traces; /* of branches or of plain samples */
	struct retrace_totals *totals;
	uint64_t missing_count; /* of the record that gave `missing_name` */
	bool is_out_of_memory;
};

/* One end of a record. */
struct spot {
	const struct function *function; /* NULL outside the binary */
	uint64_t address;
};

static void append(struct retracer *retracer, struct trace_list *list, struct trace trace)
{
	retracer->is_out_of_memory |= vec_push(list, trace) < 0;
}

static const char *unescape(struct word name, struct writer *out)
{
	out->length = 0;
	for (;;) {
		const char *backslash = memchr(name.text, '\\', name.length);
		size_t plain = backslash ? (size_t)(backslash - name.text) : name.length;

		writer_bytes(out, name.text, plain);
		if (!backslash)
			return writer_string(out);
		writer_bytes(out, backslash + 1, 1);
		name = word_after(name, plain + 2);
	}
}

static struct named *add_name(struct retracer *retracer, const char *text, size_t length)
{
	struct named *named;
	uint32_t index;

	if (binary_function_named(retracer->binary, text, &index) < 0)
		return NULL;
	named = calloc(1, sizeof(*named) + length + 1);
	if (!named)
		return NULL;
	memcpy(named->text, text, length);
	named->function = index == FUNCTION_NONE ? NULL : &retracer->binary->functions.items[index];
	HASH_ADD(hh, retracer->names, text, length, named);
	if (hash_holds(named))
		return named;
	free(named);
	return NULL;
}

/* NULL when out of memory. */
static const struct named *find_name(struct retracer *retracer, struct word name)
{
	const char *text = unescape(name, &retracer->spelling);
	struct named *named = NULL;

	if (text)
		HASH_FIND(hh, retracer->names, text, retracer->spelling.length, named);
	if (text && !named)
		named = add_name(retracer, text, retracer->spelling.length);
	retracer->is_out_of_memory |= !named;
	return named;
}

/* False if the binary has no such place. */
static bool find_spot(struct retracer *retracer, const struct fdata_location *location,
		      uint64_t count, struct spot *out)
{
	struct retrace_totals *totals = retracer->totals;
	const struct named *named;

	*out = (struct spot){ NULL, TRACE_UNKNOWN };
	if (!fdata_is_symbol(location))
		return true;
	named = find_name(retracer, location->name);
	if (named && !named->function && count > retracer->missing_count) {
		retracer->missing_count = count;
		snprintf(totals->missing_name, sizeof(totals->missing_name), "%s", named->text);
	}
	if (!named || !named->function || location->offset >= named->function->max_size)
		return false;
	*out = (struct spot){ named->function, named->function->address + location->offset };
	return true;
}

static struct insn decode(const struct retracer *retracer, const struct function *function,
			  uint64_t address)
{
	return function_decode(retracer->binary, function, address - function->address);
}

static void add_branch(struct retracer *retracer, uint64_t from, uint64_t to,
		       const struct fdata_record *record)
{
	append(retracer, &retracer->edges.branches,
	       (struct trace){ from, to, TRACE_NONE, record->count, .mispreds = record->mispreds });
}

/* A record, and the blocks of the function that it starts in. */
struct route {
	const struct fdata_record *record;
	const struct function *function;
	const struct cfg *cfg;
};

/* The instruction that leaves @block for @target, or 0. */
static uint64_t find_exit(const struct retracer *retracer, const struct route *route,
			  uint32_t block, uint64_t target)
{
	const struct block *bounds = &route->cfg->blocks[block];
	uint32_t first = bounds->last - MIN(bounds->last - bounds->start, MAX_SEARCHED_BYTES);

	for (uint32_t offset = bounds->last + 1; offset-- > first;) {
		uint64_t address = route->function->address + offset;
		struct insn insn;

		if (!bitmap_has(route->cfg->instructions, offset))
			continue;
		insn = decode(retracer, route->function, address);
		if (insn.kind == INSN_INDIRECT_JUMP ||
		    (insn_is_direct(insn.kind) && insn.target == target))
			return address;
	}
	return 0;
}

/* Adds the record's count to an edge that the function has. */
static void follow_edge(struct retracer *retracer, const struct route *route, uint32_t from,
			uint32_t to)
{
	const struct block *block = &route->cfg->blocks[from];
	uint64_t target = route->function->address + route->cfg->blocks[to].start;
	uint64_t last = route->function->address + block->last;
	enum insn_kind kind = decode(retracer, route->function, last).kind;

	if (to != from + 1 || !(block->flags & BLOCK_FALLS_THROUGH) || insn_is_barrier(kind)) {
		uint64_t branch = find_exit(retracer, route, from, target);

		add_branch(retracer, branch ? branch : last, target, route->record);
		return;
	}
	append(retracer, &retracer->edges.steps,
	       (struct trace){ .from = target, .count = route->record->count });
	/* Only a branch can hold mispredicts, and one that was not taken may be reported. */
	if (route->record->mispreds && kind == INSN_CONDITIONAL)
		add_branch(retracer, last, target,
			   &(struct fdata_record){ .mispreds = route->record->mispreds });
}

/* BOLT drops a block that only passes control on, so a record may skip one. */
static bool follow_edges(struct retracer *retracer, const struct route *route, uint32_t from,
			 uint32_t to)
{
	const struct cfg *cfg = route->cfg;
	const struct block *block = &cfg->blocks[from];

	if (cfg_has_edge(cfg, from, to)) {
		follow_edge(retracer, route, from, to);
		return true;
	}
	for (uint32_t i = MIN(block->successor_count, 2); i-- > 0;) {
		uint32_t between = cfg->successors[block->first_successor + i];

		if (cfg->blocks[between].successor_count == 1 && cfg_has_edge(cfg, between, to)) {
			follow_edge(retracer, route, from, between);
			follow_edge(retracer, route, between, to);
			return true;
		}
	}
	return false;
}

static bool place_within(struct retracer *retracer, const struct route *route, uint32_t from_offset,
			 uint32_t to_offset)
{
	uint32_t from = cfg_block_at(route->cfg, from_offset);
	uint32_t to = cfg_block_at(route->cfg, to_offset);

	if (route->cfg->blocks[to].start == to_offset && follow_edges(retracer, route, from, to))
		return true;
	/* BOLT may have cut the block in two, and llvm-bolt passes over the branch between them. */
	return retracer->is_translated && from == to;
}

/* A branch to another function, whose source or target is not where the code has it. */
static bool place_between(struct retracer *retracer, const struct route *route,
			  const struct spot *from, const struct spot *to, struct insn insn)
{
	uint32_t block =
		cfg_block_at(route->cfg, (uint32_t)(from->address - from->function->address));
	uint64_t branch;

	/* Instrumentation names the start of a function for any place in it. */
	if (insn_is_direct(insn.kind) && to->address == to->function->address &&
	    to->function != from->function && function_holds(to->function, insn.target)) {
		add_branch(retracer, from->address, insn.target, route->record);
		if (insn.target != to->address && !retracer->is_translated)
			append(retracer, retracer->traces,
			       (struct trace){ from->address, to->address, .to = TRACE_NONE });
		return true;
	}
	if (!retracer->is_translated)
		return false;
	/* BOLT may have folded the callee into its twin, or have bypassed the PLT. */
	if (insn.kind == INSN_CALL) {
		add_branch(retracer, from->address, insn.target, route->record);
		return true;
	}
	/* If BOLT made the branch up, the entry into its target still counts. */
	branch = find_exit(retracer, route, block, to->address);
	add_branch(retracer, branch ? branch : TRACE_UNKNOWN, to->address, route->record);
	return true;
}

/* Whether the record is that instruction's branch. An export judges the indirect ones. */
static bool is_taken_by(struct insn insn, const struct spot *from, const struct spot *to)
{
	if (!to->function)
		return insn_is_branch(insn.kind);
	if (insn_is_direct(insn.kind))
		return insn.target == to->address;
	/* Where a call ends its block, it is also the source of the step into the next. */
	if (insn.kind == INSN_INDIRECT_CALL)
		return to->function != from->function || to->address == to->function->address;
	return insn_is_branch(insn.kind);
}

static bool place_branch(struct retracer *retracer, const struct fdata_record *record,
			 const struct spot *from, const struct spot *to)
{
	struct route route = { record, from->function, NULL };
	struct insn insn = { 0 };

	if (from->function) {
		route.cfg = binary_cfg(retracer->binary,
				       function_index(retracer->binary, from->function));
		retracer->is_out_of_memory |= !route.cfg;
		insn = decode(retracer, from->function, from->address);
	}
	if (!route.cfg || !route.cfg->block_count ||
	    !function_holds(from->function, from->address) || is_taken_by(insn, from, to)) {
		add_branch(retracer, from->address, to->address, record);
		return true;
	}
	if (!bitmap_has(route.cfg->instructions, record->from.offset))
		return false;
	if (!to->function)
		return retracer->is_translated;
	if (to->function == from->function && function_holds(to->function, to->address) &&
	    place_within(retracer, &route, (uint32_t)record->from.offset,
			 (uint32_t)record->to.offset))
		return true;
	/* A restarted instruction shows as a branch to itself. */
	if (from->address == to->address) {
		add_branch(retracer, from->address, to->address, record);
		return true;
	}
	if (to->function == from->function && record->to.offset)
		return false;
	return place_between(retracer, &route, from, to, insn);
}

static bool place_record(struct retracer *retracer, const struct fdata_record *record)
{
	struct spot from, to;

	if (!find_spot(retracer, &record->from, record->count, &from))
		return false;
	if (record->shape == FDATA_SAMPLE) {
		append(retracer, retracer->traces,
		       (struct trace){ .from = from.address, .count = record->count });
		return true;
	}
	return find_spot(retracer, &record->to, record->count, &to) &&
	       place_branch(retracer, record, &from, &to);
}

static void place_code_record(struct retracer *retracer, const struct fdata_record *record)
{
	struct trace misfit = { .from = TRACE_MISFIT, .count = record->count };

	retracer->totals->total += (double)record->count;
	if (place_record(retracer, record))
		return;
	retracer->totals->misfits += (double)record->count;
	if (record->shape == FDATA_BRANCH) {
		misfit.branch = TRACE_MISFIT;
		misfit.to = TRACE_NONE;
	}
	append(retracer, retracer->traces, misfit);
}

/* Gives each name that has been met the symbol that bears it. */
static void find_objects(struct retracer *retracer)
{
	struct arena arena = { 0 };

	vec_foreach (symbol, &retracer->binary->symbols) {
		const char *text = symbol_full_name(symbol, false, &arena);
		struct named *named = NULL;

		retracer->is_out_of_memory |= !text;
		if (text)
			HASH_FIND_STR(retracer->names, text, named);
		if (named)
			named->object = symbol;
	}
	arena_free(&arena);
}

/* As in an export, a memory sample is kept only if it has both a function and a data object. */
static void place_memory(struct retracer *retracer, const struct fdata_sum *sum,
			 struct trace_list *traces)
{
	find_objects(retracer);
	for (size_t i = 0; i < fdata_sum_size(sum); i++) {
		struct fdata_record record = fdata_sum_record(sum, i);
		const struct named *data;
		struct spot from;

		if (record.shape != FDATA_MEMORY || !fdata_is_symbol(&record.to) ||
		    !find_spot(retracer, &record.from, 0, &from) || !from.function)
			continue;
		data = find_name(retracer, record.to.name);
		if (data && data->object && record.to.offset < data->object->size)
			append(retracer, traces,
			       (struct trace){ .from = from.address,
					       .to = data->object->address + record.to.offset,
					       .count = record.count });
	}
}

static int place_all(struct retracer *retracer, const struct fdata_sum *sum, const struct id *id,
		     struct trace_set *set)
{
	const struct fdata_header *header = fdata_sum_header(sum);
	struct trace_key key = { .binary = *id,
				 .kind = header->has_samples ? TRACE_SAMPLES : TRACE_BRANCHES };
	struct trace_group *group;
	bool has_memory = false;
	int is_complete;

	/* The samples of several events are summed already, and go by the first name. */
	memcpy(key.event, header->events, strcspn(header->events, " "));
	group = trace_set_group(set, &key);
	if (!group)
		return -ENOMEM;
	retracer->traces = &group->traces;
	for (size_t i = 0; i < fdata_sum_size(sum) && !retracer->is_out_of_memory; i++) {
		struct fdata_record record = fdata_sum_record(sum, i);

		if (record.shape == FDATA_MEMORY)
			has_memory |= find_name(retracer, record.to.name) != NULL;
		else
			place_code_record(retracer, &record);
	}
	is_complete = runs_rebuild(retracer->binary, &retracer->edges, retracer->traces);
	if (is_complete < 0)
		return -ENOMEM;
	if (is_complete) {
		group->cpu.counts = trace_list_total(&group->traces);
		group->cpu.ns = count_multiply(group->cpu.counts, TAKEN_BRANCH_NS);
	}
	if (has_memory) {
		group = trace_set_group(set,
					&(struct trace_key){ .binary = *id, .kind = TRACE_MEMORY });
		if (!group)
			return -ENOMEM;
		place_memory(retracer, sum, &group->traces);
	}
	return retracer->is_out_of_memory ? -ENOMEM : trace_set_normalize(set);
}

int fdata_retrace(const struct fdata_sum *sum, const struct binary *binary, const struct id *id,
		  struct trace_set *set, struct retrace_totals *totals)
{
	struct retracer retracer = { .binary = binary,
				     .is_translated = fdata_sum_header(sum)->is_translated,
				     .totals = totals };
	struct trace_set placed = { 0 };
	int ret = place_all(&retracer, sum, id, &placed);

	if (ret == 0)
		ret = trace_set_absorb(set, &placed);
	trace_set_free(&placed);
	hash_free(retracer.names, free);
	writer_free(&retracer.spelling);
	vec_free(&retracer.edges.branches);
	vec_free(&retracer.edges.steps);
	return ret;
}
