#include "views/taken.h"

#include "views/noise.h"

/* Bounds the work for one trace. Real runs are far shorter. */
#define MAX_RUN_BYTES 4096

/* Whether the code leads straight from the run's start to its end. */
static bool count_instructions(const struct binary *binary, const struct trace *trace,
			       unsigned *out)
{
	const struct arch *arch = binary->image->arch;
	uint32_t index = binary_function_at(binary, trace->from);
	const struct function *function;

	if (index == FUNCTION_NONE || trace->to - trace->from > MAX_RUN_BYTES)
		return false;
	function = &binary->functions.items[index];
	*out = 0;
	for (uint64_t at = trace->from; at <= trace->to && function_holds(function, at);) {
		const uint8_t *code = function->code + (at - function->address);
		struct insn insn = insn_decode(arch, code, at);

		*out += insn.kind != INSN_JUMP && !arch->is_nop(code);
		if (at == trace->to)
			return true;
		if (!insn.length || insn_is_barrier(insn.kind))
			return false;
		at += insn.length;
	}
	return false;
}

struct taken_rate taken_measure(const struct binary *binary, const struct trace_list *traces)
{
	double runs = 0, instructions = 0, squares = 0;

	vec_foreach (trace, traces) {
		double count = (double)trace->count;
		unsigned length;

		if (!count_instructions(binary, trace, &length))
			continue;
		runs += count;
		instructions += count * length;
		squares += count * length * length;
	}
	if (instructions <= 0)
		return (struct taken_rate){ 0 };
	return (struct taken_rate){
		.per_thousand = 1000 * runs / instructions,
		.variance = NOISE_STACK_DEPTH *
			    MAX(squares / (instructions * instructions) - 1 / runs, 0),
	};
}
