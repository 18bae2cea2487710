/* traces.c - a routine's counts as the traces that a branch recorder would have seen. */
#include "infer/inference.h"

/* A jump that is one of many to a dispatch block names only the cases that it takes this often. */
#define MIN_CASE_RUNS 0.003
#define FEW_JUMPS 8

/*
 * A layout that was made with a profile is hard to beat, and one wrong guess in a hot loop costs
 * more than all the right ones gain. So there a taken branch is written with less than its count,
 * and llvm-bolt makes it a fall-through only if it wins by that margin. The margin grows with how
 * far the layout is above GUESSED_LAYOUT, and halves with this many runs or outcomes.
 */
#define GUESSED_LAYOUT 0.6
#define MARGIN_PER_LAYOUT 40.0
#define MARGIN_HALVING_RUNS 1.0
#define MARGIN_HALVING_OUTCOMES 0.3

static uint64_t count_of_runs(double runs)
{
	return count_floor(ceil(runs * INFER_INSNS_PER_SAMPLE));
}

struct tracer {
	struct routine *routine;
	const struct flow_graph *graph;
	VEC(struct trace) open; /* the runs that have reached the block at hand, by their start */
	double margin;
	bool is_out_of_memory;
};

static double discounted(const struct tracer *tracer, const struct flow_block *block, double count)
{
	const struct edge_odds *odds = tracer->routine->solver.odds + block->first_edge;
	double evidence = block->count / MARGIN_HALVING_RUNS;

	for (uint32_t i = 0; i < block->edge_count; i++)
		evidence += odds[i].seen / MARGIN_HALVING_OUTCOMES;
	return count / (1 + tracer->margin / (1 + evidence));
}

static void add_trace(struct tracer *tracer, uint64_t branch, uint64_t from, uint64_t to,
		      uint64_t count)
{
	struct trace trace = { .branch = branch, .from = from, .to = to, .count = count };

	if (count)
		tracer->is_out_of_memory |= vec_push(&tracer->routine->traces, trace) < 0;
}

/* Ends @count of the open runs at @address, the latest first. */
static void end_runs(struct tracer *tracer, uint64_t address, uint64_t count)
{
	while (count && tracer->open.count) {
		struct trace *run = &tracer->open.items[tracer->open.count - 1];
		uint64_t part = MIN(count, run->count);

		add_trace(tracer, TRACE_NONE, run->from, address, part);
		count -= part;
		run->count -= part;
		tracer->open.count -= !run->count;
	}
}

/* The jumps to one dispatch block share its cases alike. */
static void write_cases(struct tracer *tracer, uint64_t jump, const struct flow_edge *edge)
{
	const struct flow_graph *graph = tracer->graph;
	const struct flow_block *dispatch = &graph->blocks.items[edge->to];

	flow_edge_foreach (onward, graph, dispatch) {
		double runs = onward->count * edge->count / dispatch->count;
		const struct flow_block *to;

		if (onward->kind != FLOW_CASE ||
		    (runs < MIN_CASE_RUNS && edge->count < dispatch->count / FEW_JUMPS))
			continue;
		to = &graph->blocks.items[onward->to];
		add_trace(tracer, jump, flow_address(graph, to, to->start), TRACE_NONE,
			  count_of_runs(runs));
	}
}

/* Returns how often execution falls through to the next block, where it @fell_in to this one. */
static uint64_t write_block(struct tracer *tracer, const struct flow_block *block, uint64_t fell_in)
{
	const struct flow_graph *graph = tracer->graph;
	uint64_t last = flow_address(graph, block, block->last), count = 0, falls = 0;
	struct trace run = { .from = flow_address(graph, block, block->start) };

	flow_edge_foreach (edge, graph, block)
		count = count_add(count, count_of_runs(edge->count));
	count = MAX(MAX(count, fell_in), count_of_runs(block->count));
	run.count = count - fell_in;
	if (run.count && vec_push(&tracer->open, run) < 0)
		tracer->is_out_of_memory = true;
	flow_edge_foreach (edge, graph, block) {
		uint64_t branch = flow_address(graph, block, edge->offset);
		uint64_t taken = MIN(count_of_runs(edge->count), count);

		count -= taken;
		if (edge->kind == FLOW_FALL_THROUGH) {
			falls = taken;
			continue;
		}
		end_runs(tracer, branch, taken);
		if (taken && edge->kind == FLOW_DISPATCH) {
			write_cases(tracer, branch, edge);
		} else if (taken && edge->to != FLOW_OUTSIDE) {
			const struct flow_block *to = &graph->blocks.items[edge->to];

			add_trace(tracer, branch, flow_address(graph, to, to->start), TRACE_NONE,
				  count_of_runs(discounted(tracer, block, edge->count)));
		}
	}
	end_runs(tracer, last, count);
	if (block->arrivals > 0 && (block->flags & FLOW_IS_ENTERED))
		add_trace(tracer, TRACE_UNKNOWN, run.from, TRACE_NONE,
			  count_of_runs(block->arrivals));
	return falls;
}

int routine_write(const struct inference *inference, struct routine *routine)
{
	const struct flow_graph *graph = &routine->solver.graph;
	struct tracer tracer = { .routine = routine, .graph = graph };
	uint64_t falls = 0;

	if (inference->is_for_layout)
		tracer.margin = MARGIN_PER_LAYOUT * MAX(inference->layout - GUESSED_LAYOUT, 0);
	/* llvm-bolt takes a function's count from the edges into it, so calls through pointers and
	 * from code without samples come from outside. */
	if (routine->entries > 2 * routine->calls)
		add_trace(&tracer, TRACE_UNKNOWN,
			  graph->binary->functions.items[routine->head].address, TRACE_NONE,
			  count_of_runs(routine->entries - routine->calls));
	vec_foreach (block, &graph->blocks)
		if (block->count > 0 && !(block->flags & FLOW_HAS_NO_CODE))
			falls = write_block(&tracer, block, falls);
	vec_foreach (call, &graph->calls)
		add_trace(&tracer,
			  flow_address(graph, &graph->blocks.items[call->block], call->offset),
			  call->target, TRACE_NONE, count_of_runs(flow_call_count(graph, call)));
	vec_free(&tracer.open);
	return tracer.is_out_of_memory ? -ENOMEM : 0;
}
