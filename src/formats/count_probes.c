#include "formats/count_probes.h"

/* Whether any part of the function that holds @address ran. */
static bool routine_has_run(const struct address_counts *counts, uint64_t address)
{
	const struct binary *binary = counts->binary;
	uint32_t first = binary_function_at(binary, address);

	routine_foreach (member, binary, first) {
		const struct function *function = &binary->functions.items[member];

		if (executions_within(&counts->executions, function->address,
				      function->address + function->size))
			return true;
	}
	return false;
}

/* The name of the function that starts at @address; NULL if none does, or only a fragment. */
static const char *callee_at(const struct binary *binary, const struct probes *probes,
			     uint64_t address)
{
	uint32_t index = binary_function_at(binary, address);
	const struct function *function;

	if (index == FUNCTION_NONE)
		return NULL;
	function = &binary->functions.items[index];
	if (function->address != address || function->parent != FUNCTION_NONE)
		return NULL;
	return probes->function_names[index] ? probes->function_names[index] : function->symbol;
}

static int count_calls(const struct address_counts *counts, const struct probes *probes,
		       const struct probe *probe, struct line_body *body)
{
	const struct trace *branches = counts->branches.items;
	size_t end = count_up_to(branches, counts->branches.count, from, probe->address);

	for (; end && branches[end - 1].from == probe->address; end--) {
		const char *callee = callee_at(counts->binary, probes, branches[end - 1].to);

		if (callee && line_body_add_call(body, line_position(probe->index, 0), callee,
						 branches[end - 1].count) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int count_probe(const struct address_counts *counts, const struct probes *probes,
		       const struct probe *probe, struct line_body *body)
{
	struct line_count line = { line_position(probe->index, probe->discriminator),
				   executions_at(&counts->executions, probe->address)->value };

	if (probe->is_call && count_calls(counts, probes, probe, body) < 0)
		return -ENOMEM;
	if (!line.count && !routine_has_run(counts, probe->address))
		return 0;
	body->total = count_add(body->total, line.count);
	if (probe->index == PROBE_ENTRY_INDEX)
		body->head = count_add(body->head, line.count);
	return vec_push(&body->lines, line);
}

/* @bodies has a zeroed one for each node. */
static int count_nodes(const struct address_counts *counts, const struct probes *probes,
		       struct line_body *bodies, struct line_body *root)
{
	vec_foreach (probe, &probes->all)
		if (count_probe(counts, probes, probe, &bodies[probe->node]) < 0)
			return -ENOMEM;
	for (size_t i = probes->nodes.count; i--;) {
		const struct probe_node *node = &probes->nodes.items[i];
		struct line_body *body = &bodies[i];

		if (!line_name_is_usable(node->name) ||
		    !(body->lines.count || body->inlinees.count))
			continue;
		body->name = node->name;
		body->checksum = node->checksum;
		body->position = line_position(node->call_index, 0);
		/* Index 0 is that of a function's own code, and of a call that lost its probe. */
		if (line_body_adopt(node->call_index ? &bodies[node->parent] : root, body) < 0)
			return -ENOMEM;
	}
	return line_body_settle(root, LINE_MERGE_SUM);
}

/* A fragment has the probes of its function. */
static void weigh_functions(const struct address_counts *counts, const struct probes *probes,
			    const bool *has_run, struct unplaced *unplaced)
{
	const struct binary *binary = counts->binary;

	for (uint32_t i = 0; i < binary->functions.count; i++) {
		bool has_probes = false;

		if (!has_run[i])
			continue;
		routine_foreach (member, binary, i)
			has_probes |= probes->function_names[member] != NULL;
		unplaced_add(unplaced, counts, &binary->functions.items[i],
			     has_probes ? NULL : "the pseudo-probes that the rest has",
			     "-fpseudo-probe-for-profiling");
	}
}

int count_probes(const struct address_counts *counts, struct probes *probes, struct line_body *root,
		 struct unplaced *unplaced, struct diag *diag)
{
	bool *is_wanted = address_counts_mark_functions(counts);
	struct line_body *bodies;
	int ret =
		is_wanted ? probes_read(probes, counts->binary, is_wanted, diag) : diag_nomem(diag);

	if (ret == 0)
		weigh_functions(counts, probes, is_wanted, unplaced);
	free(is_wanted);
	if (ret < 0)
		return ret;
	bodies = calloc(probes->nodes.count + 1, sizeof(*bodies));
	if (!bodies)
		return diag_nomem(diag);
	ret = count_nodes(counts, probes, bodies, root);
	for (size_t i = 0; i < probes->nodes.count; i++)
		line_body_free(&bodies[i]);
	free(bodies);
	return ret < 0 ? diag_nomem(diag) : 0;
}
