#include "match/pairing.h"

#include "match/base_name.h"

void pairing_free(struct pairing *pairing)
{
	free(pairing->partners[OLD]);
	free(pairing->partners[NEW]);
	free(pairing->stages);
}

void pairing_join(struct pairing *pairing, uint32_t old, uint32_t new, enum stage stage)
{
	uint32_t rival = pairing->partners[NEW][new];

	pairing->partners[OLD][old] = new;
	pairing->stages[old] = (uint8_t)stage;
	if (rival == FUNCTION_NONE || pairing->weights[old] > pairing->weights[rival])
		pairing->partners[NEW][new] = old;
}

uint64_t pairing_label(const struct pairing *pairing, enum side side, uint32_t function)
{
	uint32_t head = routine_of(pairing->binaries[side], function);

	if (side == OLD && pairing->partners[OLD][head] != FUNCTION_NONE) {
		head = pairing->partners[OLD][head];
		side = NEW;
	}
	return base_name_hash(function_symbol(&pairing->binaries[side]->functions.items[head]));
}

uint64_t pairing_reference_label(const struct pairing *pairing, enum side side, uint32_t head,
				 const struct instruction *instruction)
{
	const struct binary *binary = pairing->binaries[side];
	uint32_t function;

	if (!instruction->reference)
		return 0;
	function = binary_function_at(binary, instruction->reference);
	if (function == FUNCTION_NONE)
		return code_data_label(binary, instruction);
	if (instruction->kind != INSN_CALL && routine_of(binary, function) == head)
		return 0;
	return pairing_label(pairing, side, function);
}
