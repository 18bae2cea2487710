/* inference-facts: what the inference makes of a program's samples, beside what really happened.
 *
 *   inference-facts costs|traits|review|score|traces BINARY SAMPLES.preagg EXACT.preagg [KEEP]
 *
 * It writes rows of 32-bit floats for tools/fit-inference. KEEP is the share of the samples to use.
 */
#include "infer/program.h"
#include "profile/resolve.h"
#include "trace/preagg.h"

static const struct binary *binary;
static struct profile truth;

static void require(bool condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "inference-facts: %s\n", what);
	exit(1);
}

static void read_traces(const char *path, struct trace_set *set)
{
	struct preagg_source source = { .fd = open(path, O_RDONLY), .binary = &(struct id){ "" } };
	struct diag diag;

	require(source.fd >= 0, path);
	require(preagg_read(&source, set, NULL, &diag) == 0, diag.text);
}

static struct trace_list *list_of(const struct trace_set *set, enum trace_kind kind)
{
	static struct trace_list none;

	vec_foreach (group, set)
		if ((*group)->key.kind == kind)
			return &(*group)->traces;
	return &none;
}

static double samples_at(const struct trace_list *samples, uint64_t address)
{
	size_t below = count_up_to(samples->items, samples->count, from, address);

	return below && samples->items[below - 1].from == address
		       ? (double)samples->items[below - 1].count
		       : 0;
}

/* Keeps each sample with the chance @keep. */
static void thin(struct trace_list *samples, double keep)
{
	unsigned short seed[3] = { 1, 2, 3 };

	vec_foreach (sample, samples)
		for (uint64_t left = sample->count; left; left--)
			sample->count -= erand48(seed) >= keep;
}

/* Sets the counts of a graph to those of @profile, where a block counts what enters it. */
static void fill_graph(struct flow_graph *graph, const struct profile *profile,
		       const uint32_t *entry_of)
{
	vec_foreach (block, &graph->blocks)
		block->count = 0;
	vec_foreach (edge, &graph->edges) {
		struct flow_block *from = &graph->blocks.items[edge->from];
		const struct profile_function *entry;

		edge->count = 0;
		if ((from->flags & FLOW_HAS_NO_CODE) || !entry_of[from->function])
			continue;
		entry = &profile->functions.items[entry_of[from->function] - 1];
		const struct edge *all = profile->edges.items + entry->first_edge;
		size_t n = entry->edge_count;
		while (n && all[n - 1].from.function == PLACE_EXTERNAL)
			n--;
		for (size_t i = count_up_to(all, n, from.offset, edge->offset);
		     i && all[i - 1].from.offset == edge->offset; i--) {
			const struct edge *real = &all[i - 1];
			bool is_step = real->to.function == real->from.function &&
				       from + 1 < graph->blocks.items + graph->blocks.count &&
				       real->to.offset == from[1].start;

			if (edge->kind == FLOW_FALL_THROUGH
				    ? is_step
				    : !is_step || edge->kind != FLOW_CONDITIONAL)
				edge->count += (double)real->count;
		}
		from->count += edge->count;
	}
}

static uint32_t *index_profile(const struct profile *profile)
{
	uint32_t *entry_of = calloc(binary->functions.count, sizeof(*entry_of));

	require(entry_of, "out of memory");
	for (size_t i = 0; i < profile->functions.count; i++)
		entry_of[profile_function_index(&profile->functions.items[i])] = (uint32_t)i + 1;
	return entry_of;
}

static void put(const float *values, size_t count)
{
	fwrite(values, sizeof(*values), count, stdout);
}

#define PUT(...) put((float[]){ __VA_ARGS__ }, sizeof((float[]){ __VA_ARGS__ }) / sizeof(float))

/* A row for each instruction that ran: its routine, its block's true count, its samples, its
 * context. */
static void write_costs(const struct program *program, const struct routine *routine,
			const struct flow_graph *real)
{
	vec_foreach (block, &real->blocks) {
		for (uint32_t i = 0; block->count > 0 && i < block->insn_count; i++) {
			uint64_t address = flow_address(
				real, block, real->insns.items[block->first_insn + i].offset);
			uint8_t context[COST_DEPTH];

			model_context(real, block, i, context);
			PUT((float)routine->head, (float)block->count,
			    (float)samples_at(program->samples, address), context[0], context[1],
			    context[2]);
		}
	}
}

/* A row for each branch that ran: the true counts of its two edges, then the inputs of each. */
static void write_branches(const struct program *program, const struct solver *solver,
			   const struct flow_graph *real, bool is_review)
{
	float *signs = calloc(real->edges.count, SIGN_COUNT * sizeof(*signs));

	require(signs && review_signs(solver, signs) == 0, "out of memory");
	vec_foreach (row, &solver->markov.rows) {
		const struct flow_block *block = &real->blocks.items[row->block];
		size_t first = block->first_edge;

		if (block->edge_count != 2 || block->count == 0)
			continue;
		PUT((float)real->edges.items[first].count,
		    (float)real->edges.items[first + 1].count);
		for (size_t way = 0; way < 2; way++) {
			float inputs[MAX((int)TRAIT_COUNT, (int)REVIEW_INPUTS)];

			if (is_review)
				review_inputs(solver, program->layout, signs, first + way,
					      first + !way, inputs);
			else
				model_traits(solver, &solver->graph.edges.items[first + way],
					     program->layout, inputs);
			put(inputs, is_review ? REVIEW_INPUTS : TRAIT_COUNT);
		}
	}
	free(signs);
}

/* The true count of the edges that are taken, once blocks are chained greedily by the counts of
 * @guess. */
static double taken_after(const struct flow_graph *real, const struct flow_graph *guess)
{
	size_t count = real->blocks.count;
	struct sort_pair *order = calloc(real->edges.count, sizeof(*order));
	uint32_t *other_end = calloc(count, sizeof(*other_end));
	uint8_t *linked = calloc(count, 1);
	double taken = 0;

	require(order && other_end && linked, "out of memory");
	for (uint32_t i = 0; i < count; i++)
		other_end[i] = i;
	for (size_t i = 0; i < real->edges.count; i++)
		order[i] = (struct sort_pair){ ~((guess ? 2 * (uint64_t)guess->edges.items[i].count
							: 0) +
						 (real->edges.items[i].kind == FLOW_FALL_THROUGH)),
					       i };
	require(sort_pairs(order, real->edges.count) == 0, "out of memory");
	for (size_t i = 0; i < real->edges.count; i++) {
		const struct flow_edge *edge = &real->edges.items[order[i].value];

		if (edge->kind > FLOW_JUMP || edge->to == FLOW_OUTSIDE)
			continue;
		if (order[i].key == UINT64_MAX || (linked[edge->from] & 1) ||
		    (linked[edge->to] & 2) || edge->to == 1 || other_end[edge->from] == edge->to) {
			taken += edge->count;
			continue;
		}
		uint32_t head = other_end[edge->from], tail = other_end[edge->to];
		linked[edge->from] |= 1;
		linked[edge->to] |= 2;
		other_end[head] = tail;
		other_end[tail] = head;
	}
	free(order);
	free(other_end);
	free(linked);
	return taken;
}

static void resolve_traces(const struct trace_list *traces, struct profile *profile)
{
	struct resolve_request request = {
		.binary = binary, .kind = TRACE_BRANCHES, .traces = traces, .skip_bat = true
	};

	require(resolve(&request, profile, &(struct fit){ 0 }) == 0, "out of memory");
}

/* Taken branches: as the program is, and laid out by true and by inferred counts. Then the bytes
 * that ran, that are kept hot, and both. */
static void write_score(const struct trace_list *inferred, const uint32_t *true_entry_of)
{
	struct profile profile = { 0 };
	double sums[6] = { 0 };
	uint32_t *entry_of;

	resolve_traces(inferred, &profile);
	entry_of = index_profile(&profile);
	for (uint32_t head = 0; head < binary->functions.count; head++) {
		struct flow_graph real = { 0 }, guess = { 0 };

		if (!(true_entry_of[head] || entry_of[head]) || routine_of(binary, head) != head)
			continue;
		require(flow_graph_build(&real, binary, head) == 0 &&
				flow_graph_build(&guess, binary, head) == 0,
			"out of memory");
		fill_graph(&real, &truth, true_entry_of);
		fill_graph(&guess, &profile, entry_of);
		sums[0] += taken_after(&real, NULL);
		sums[1] += taken_after(&real, &real);
		sums[2] += taken_after(&real, &guess);
		for (size_t i = 0; i < real.blocks.count; i++) {
			sums[3] += real.blocks.items[i].count * real.blocks.items[i].insn_count;
			sums[4] += (guess.blocks.items[i].count == 0) * real.blocks.items[i].count *
				   real.blocks.items[i].insn_count;
			sums[5] +=
				(guess.blocks.items[i].count > 0) * real.blocks.items[i].insn_count;
		}
		flow_graph_free(&real);
		flow_graph_free(&guess);
	}
	PUT((float)sums[0], (float)sums[1], (float)sums[2], (float)sums[3], (float)sums[4],
	    (float)sums[5]);
}

int main(int argc, char **argv)
{
	struct trace_set sets[2] = { 0 };
	struct trace_list *samples, inferred = { 0 };
	struct program program = { 0 };
	struct binary *opened;
	uint32_t *entry_of;
	struct diag diag;

	require(argc == 5 || argc == 6, "usage: inference-facts WHAT BINARY SAMPLES EXACT [KEEP]");
	require(binary_open(argv[2], NULL, &opened, &diag) == 0, diag.text);
	program.binary = binary = opened;
	read_traces(argv[3], &sets[0]);
	read_traces(argv[4], &sets[1]);
	program.samples = samples = list_of(&sets[0], TRACE_SAMPLES);
	program.outcomes = list_of(&sets[0], TRACE_OUTCOMES);
	vec_foreach (group, &sets[0])
		thin(&(*group)->traces, argc == 6 ? strtod(argv[5], NULL) : 1);
	if (strcmp(argv[1], "traces") == 0) {
		struct writer out = { 0 };
		require(infer_branches(binary, samples, program.outcomes, &inferred) == 0,
			"out of memory");
		preagg_write(&(struct trace_key){ 0 }, inferred.items, inferred.count, PREAGG_LBRD,
			     &out);
		fwrite(out.data, 1, out.length, stdout);
		return 0;
	}
	resolve_traces(list_of(&sets[1], TRACE_BRANCHES), &truth);
	entry_of = index_profile(&truth);
	if (strcmp(argv[1], "score") == 0) {
		require(infer_branches(binary, samples, program.outcomes, &inferred) == 0,
			"out of memory");
		write_score(&inferred, entry_of);
		return 0;
	}
	require(program_solve(&program) == 0, "out of memory");
	vec_foreach (routine, &program.routines) {
		struct flow_graph real = { 0 };

		require(flow_graph_build(&real, binary, routine->head) == 0, "out of memory");
		fill_graph(&real, &truth, entry_of);
		if (strcmp(argv[1], "costs") == 0)
			write_costs(&program, routine, &real);
		else
			write_branches(&program, &routine->solver, &real,
				       strcmp(argv[1], "review") == 0);
		flow_graph_free(&real);
	}
	return 0;
}
