#include "views/taken.h"

#include "base/sort.h"
#include "views/noise.h"

/* Bounds the work for one trace. Real runs are far shorter. */
#define MAX_RUN_BYTES 4096

/* How far the code has been decoded from the start of a run. Longer runs go on from there. */
struct stretch {
	const struct function *function; /* or NULL */
	uint64_t from;
	uint64_t last, next; /* the instruction that was decoded last, and the one after it */
	unsigned instructions;
	bool has_ended; /* nothing runs on after the last */
};

static void start_stretch(struct stretch *stretch, const struct binary *binary, uint64_t from)
{
	uint32_t index = binary_function_at(binary, from);

	*stretch = (struct stretch){
		.function = index == FUNCTION_NONE ? NULL : &binary->functions.items[index],
		.from = from,
		.next = from,
	};
}

/* Whether the code leads straight to an instruction at @to. */
static bool extend_stretch(struct stretch *stretch, const struct arch *arch, uint64_t to)
{
	const struct function *function = stretch->function;

	while (!stretch->has_ended && stretch->next <= to &&
	       function_holds(function, stretch->next)) {
		const uint8_t *code = function->code + (stretch->next - function->address);
		struct insn insn = insn_decode(arch, code, stretch->next);

		stretch->instructions += insn.kind != INSN_JUMP && !arch->is_nop(code);
		stretch->has_ended = !insn.length || insn_is_barrier(insn.kind);
		stretch->last = stretch->next;
		stretch->next += insn.length;
	}
	return stretch->last == to;
}

/* Lists the runs by their start, and then their length. In that order the code is read from front
 * to back, and all runs from one start are decoded once. A start loses its highest bits in the key,
 * which at worst parts such runs. */
static size_t list_runs(const struct trace_list *traces, struct sort_pair *runs)
{
	size_t count = 0;

	for (size_t i = 0; i < traces->count; i++) {
		const struct trace *trace = &traces->items[i];
		uint64_t bytes = trace->to - trace->from;

		if (trace_is_address(trace->from) && bytes < MAX_RUN_BYTES)
			runs[count++] =
				(struct sort_pair){ trace->from * MAX_RUN_BYTES + bytes, i };
	}
	return count;
}

static struct taken_rate measure_runs(const struct binary *binary, const struct trace_list *traces,
				      const struct sort_pair *order, size_t order_count)
{
	double runs = 0, instructions = 0, squares = 0;
	struct stretch stretch = { 0 };

	for (size_t i = 0; i < order_count; i++) {
		const struct trace *trace = &traces->items[order[i].value];
		double count = (double)trace->count;

		if (trace->from != stretch.from)
			start_stretch(&stretch, binary, trace->from);
		if (!stretch.function || !extend_stretch(&stretch, binary->image->arch, trace->to))
			continue;
		runs += count;
		instructions += count * stretch.instructions;
		squares += count * stretch.instructions * stretch.instructions;
	}
	if (instructions <= 0)
		return (struct taken_rate){ 0 };
	return (struct taken_rate){
		.per_thousand = 1000 * runs / instructions,
		.variance = NOISE_STACK_DEPTH *
			    MAX(squares / (instructions * instructions) - 1 / runs, 0),
	};
}

int taken_measure(const struct binary *binary, const struct trace_list *traces,
		  struct taken_rate *out)
{
	struct sort_pair *order = calloc(traces->count + 1, sizeof(*order));
	size_t count = order ? list_runs(traces, order) : 0;
	int ret = order ? sort_pairs(order, count) : -ENOMEM;

	if (ret == 0)
		*out = measure_runs(binary, traces, order, count);
	free(order);
	return ret;
}
