/* inference-facts: what the inference makes of a recording's samples, beside what really happened.
 *
 *   inference-facts costs|traits|review BINARY PERF.DATA EXACT.preagg
 *
 * It writes rows of 32-bit floats for tools/fit-inference.
 */
#include "infer/inference.h"
#include "perf/recording.h"
#include "profile/resolve.h"
#include "trace/preagg.h"

/* The exact counts of one run. */
struct truth {
	struct profile profile;
	uint32_t *entry_of; /* by function: 1 + its index in the profile; or 0 */
};

static void require(bool condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "inference-facts: %s\n", what);
	exit(1);
}

static int open_input(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	require(fd >= 0, path);
	return fd;
}

static const struct trace_list *list_of(const struct trace_set *set, enum trace_kind kind)
{
	static const struct trace_list none;

	vec_foreach (group, set)
		if ((*group)->key.kind == kind)
			return &(*group)->traces;
	return &none;
}

static void read_recording(const char *path, const char *elf_path, struct inference *inference)
{
	static struct trace_set set;
	const struct image *image = inference->binary->image;
	struct recording_target target = { elf_path, image, image_id(image), false };
	struct recording_report report = { 0 };
	struct byte_stream stream;
	struct diag diag;

	require(byte_stream_open(&stream, open_input(path), &diag) == 0, diag.text);
	require(recording_read(&stream, RECORDING_DATA,
			       &(struct recording_options){ .target = &target }, &set, &report,
			       &diag) == 0,
		diag.text);
	inference->samples = list_of(&set, TRACE_SAMPLES);
	inference->outcomes = list_of(&set, TRACE_OUTCOMES);
}

static void resolve_truth(const struct binary *binary, const struct trace_list *traces,
			  struct truth *truth)
{
	struct resolve_request request = {
		.binary = binary, .kind = TRACE_BRANCHES, .traces = traces, .skip_bat = true
	};

	truth->entry_of = calloc(binary->functions.count, sizeof(*truth->entry_of));
	require(truth->entry_of && resolve(&request, &truth->profile, &(struct fit){ 0 }) == 0,
		"out of memory");
	for (uint32_t i = 0; i < truth->profile.functions.count; i++)
		truth->entry_of[profile_function_index(&truth->profile.functions.items[i])] = i + 1;
}

static void read_truth(const char *path, const struct binary *binary, struct truth *truth)
{
	static struct trace_set set;
	struct preagg_source source = { .fd = open_input(path), .binary = &(struct id){ "" } };
	struct diag diag;

	require(preagg_read(&source, &set, NULL, &diag) == 0, diag.text);
	resolve_truth(binary, list_of(&set, TRACE_BRANCHES), truth);
}

static double true_count(const struct truth *truth, const struct flow_graph *graph,
			 const struct flow_edge *edge)
{
	const struct flow_block *from = &graph->blocks.items[edge->from];
	const struct profile_function *entry;
	const struct edge *all;
	size_t count;
	double sum = 0;

	if ((from->flags & FLOW_HAS_NO_CODE) || !truth->entry_of[from->function])
		return 0;
	entry = &truth->profile.functions.items[truth->entry_of[from->function] - 1];
	all = truth->profile.edges.items + entry->first_edge;
	count = entry->edge_count;
	while (count && all[count - 1].from.function == PLACE_EXTERNAL)
		count--;
	for (size_t i = count_up_to(all, count, from.offset, edge->offset);
	     i && all[i - 1].from.offset == edge->offset; i--) {
		const struct edge *real = &all[i - 1];
		bool is_step = real->to.function == real->from.function &&
			       edge->from + 1 < graph->blocks.count &&
			       real->to.offset == from[1].start;

		if (edge->kind == FLOW_FALL_THROUGH ? is_step
						    : !is_step || edge->kind != FLOW_CONDITIONAL)
			sum += (double)real->count;
	}
	return sum;
}

/* Fills in the zeroed @graph with the true counts. A block counts what leaves it by an edge. */
static void build_true_graph(struct flow_graph *graph, const struct binary *binary, uint32_t head,
			     const struct truth *truth)
{
	require(flow_graph_build(graph, binary, head) == 0, "out of memory");
	vec_foreach (edge, &graph->edges) {
		edge->count = true_count(truth, graph, edge);
		graph->blocks.items[edge->from].count += edge->count;
	}
}

static void put(const float *values, size_t count)
{
	require(fwrite(values, sizeof(*values), count, stdout) == count, "cannot write");
}

#define PUT(...) put((float[]){ __VA_ARGS__ }, sizeof((float[]){ __VA_ARGS__ }) / sizeof(float))

static double samples_at(const struct trace_list *samples, uint64_t address)
{
	size_t below = count_up_to(samples->items, samples->count, from, address);

	return below && samples->items[below - 1].from == address
		       ? (double)samples->items[below - 1].count
		       : 0;
}

/* A row for each instruction that ran: its routine, its true count, its samples, its context. */
static void write_costs(const struct inference *inference, const struct routine *routine,
			const struct flow_graph *real)
{
	vec_foreach (block, &real->blocks) {
		for (uint32_t i = 0; block->count > 0 && i < block->insn_count; i++) {
			uint64_t address = flow_address(
				real, block, real->insns.items[block->first_insn + i].offset);
			uint8_t context[COST_DEPTH];

			model_context(real, block, i, context);
			PUT((float)routine->head, (float)block->count,
			    (float)samples_at(inference->samples, address), context[0], context[1],
			    context[2]);
		}
	}
}

/* A row for each branch that ran: the true counts of its two edges, then the inputs of each. */
static void write_branches(const struct inference *inference, const struct solver *solver,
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
				review_inputs(solver, inference->layout, signs, first + way,
					      first + !way, inputs);
			else
				model_traits(solver, &solver->graph.edges.items[first + way],
					     inference->layout, inputs);
			put(inputs, is_review ? REVIEW_INPUTS : TRAIT_COUNT);
		}
	}
	free(signs);
}

int main(int argc, char **argv)
{
	static struct inference inference;
	static struct truth truth;
	struct binary *binary;
	struct diag diag;

	require(argc == 5, "usage: inference-facts costs|traits|review BINARY PERF.DATA EXACT");
	require(binary_open(argv[2], NULL, &binary, &diag) == 0, diag.text);
	inference.binary = binary;
	read_recording(argv[3], argv[2], &inference);
	read_truth(argv[4], binary, &truth);
	require(inference_solve(&inference) == 0, "out of memory");
	vec_foreach (routine, &inference.routines) {
		struct flow_graph real = { 0 };

		build_true_graph(&real, binary, routine->head, &truth);
		if (strcmp(argv[1], "costs") == 0)
			write_costs(&inference, routine, &real);
		else
			write_branches(&inference, &routine->solver, &real,
				       strcmp(argv[1], "review") == 0);
		flow_graph_free(&real);
	}
	return 0;
}
