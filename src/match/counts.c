#include "match/counts.h"

#include "infer/model.h"
#include "match/align.h"
#include "match/similarity.h"

/* The trust in a partner's odds is from 0 to 1; see trust_in(). */
#define NEARLY_SURE 0.9
#define MIN_CONFIDENCE 0.55
#define TRUST_PER_WAY 0.2
/* The precision of odds that are trusted wholly, and what a lesser trust adds at most. */
#define FIRM_PRECISION 6
#define SOFT_PRECISION 1.5
/* A closed edge is all but impossible, and yet gives way if a loop has no other exit. */
#define CLOSED_PRECISION 0.01
/* The shapes of observations; see struct observation. */
#define SHAPE_ENTRIES 5
#define SHAPE_PARTNER 3 /* times the confidence squared */
#define SHAPE_IDLE 0.7	/* likewise */
#define SHAPE_LOOP 1
/* New code is laid out as if the compiler had had a profile; see model_traits(). */
#define LAYOUT 1
/* Less alike than this, two nodes with one partner are its parts, and not its copies. */
#define MAX_PART_SIMILARITY 0.5
/* A block that is less than this much hotter than all that have partners is no lost loop. */
#define MIN_TURNS 2.0
/* For each call, where no old block says otherwise. */
#define PLAUSIBLE_TURNS 8.0
/* No count exceeds what is plausible by more than this factor. A loop may seem to have no exit,
 * because a call in it never returns. */
#define MAX_EXCESS 4.0
/* Stands for a count of 0 where its logarithm is needed. */
#define NEVER 1e-6

/* What the old profile says of an edge of the flow graph. */
struct hint {
	double count; /* of the old arcs that it was */
	bool is_known;
	bool is_closed;
};

struct task {
	const struct evidence *evidence;
	const struct graph *old, *new;
	struct solver *solver;
	struct hint *hints; /* by edge */
	double *totals;	    /* by block: what its edges carried, be they known or not */
	double *trusts;	    /* by block: from 0 to 1, how far its hints can be believed */
};

static uint32_t block_of(const struct task *task, const struct node *node)
{
	return (uint32_t)(node - task->new->nodes.items) + 1;
}

static const struct node *partner_of(const struct task *task, const struct node *node)
{
	return node->partner == NODE_NONE ? NULL : &task->old->nodes.items[node->partner];
}

static const struct node *landing_of(const struct task *task, const struct arc *arc)
{
	return arc->to == NODE_NONE ? NULL : &task->new->nodes.items[graph_landing(task->new, arc)];
}

static bool is_idle(const struct task *task, const struct node *node)
{
	return node && node->partner != NODE_NONE && partner_of(task, node)->count == 0;
}

static bool is_order(enum question question)
{
	return question == QUESTION_BELOW || question == QUESTION_AT_MOST;
}

/* The partner may be only a part of the block, or ask something else. So what counts is whether
 * each way still leads where it did. */
static double trust_in(const struct task *task, const struct node *node)
{
	const struct graph *graphs = task->evidence->graphs;
	const struct node *partner = partner_of(task, node);
	bool asks_alike = node->question == partner->question ||
			  (is_order(node->question) && is_order(partner->question));
	int agreed = 0;

	slice_foreach (arc, task->new->arcs, node->arcs)
		agreed += similarity_arcs_agree(graphs, align_old_arc(graphs, arc), arc);
	if (agreed == 2)
		return asks_alike ? 1 : NEARLY_SURE;
	if (!asks_alike || node->confidence < MIN_CONFIDENCE)
		return 0;
	return MIN(node->confidence + agreed * TRUST_PER_WAY, 1);
}

/* Whether the node calls a function that the old build had, and never ran. */
static bool calls_idle_function(const struct task *task, const struct node *node)
{
	const struct evidence *evidence = task->evidence;

	slice_foreach (site, task->new->sites, node->sites) {
		uint32_t callee = site->callee.function == PLACE_EXTERNAL
					  ? FUNCTION_NONE
					  : evidence->pairing->partners[NEW][site->callee.function];

		if (site->kind == INSN_CALL && callee != FUNCTION_NONE &&
		    !old_profile_saw(evidence->old_profile, callee) &&
		    !function_is_plt(&evidence->old_profile->binary->functions.items[callee]))
			return true;
	}
	return false;
}

static bool leads_to_idle_call(const struct task *task, const struct arc *arc)
{
	const struct node *to = landing_of(task, arc);

	return to && (!to->is_exclusive || is_idle(task, to)) && calls_idle_function(task, to);
}

static bool leads_to(const struct task *task, const struct node *from, const struct node *to)
{
	slice_foreach (arc, task->new->arcs, similarity_few(from->arcs))
		if (landing_of(task, arc) == to)
			return true;
	return false;
}

/* A new branch into or out of a block cuts it in two, and both parts run as often as it did. */
static bool is_part(const struct task *task, const struct node *node)
{
	uint32_t index = partner_of(task, node)->partner;
	const struct node *other = index == NODE_NONE ? NULL : &task->new->nodes.items[index];

	return other && (leads_to(task, node, other) || leads_to(task, other, node)) &&
	       similarity_of_code(node, other) < MAX_PART_SIMILARITY;
}

/* Of a branch that was put into the middle of a block, the way to the rest of it; else -1. */
static int way_to_rest(const struct task *task, const struct node *node)
{
	for (int way = 0; way < 2; way++) {
		const struct node *to =
			landing_of(task, &task->new->arcs.items[node->arcs.first + way]);

		if (to && to != node && to->partner == node->partner &&
		    similarity_of_code(node, to) < MAX_PART_SIMILARITY)
			return way;
	}
	return -1;
}

static void hint_decision(struct task *task, const struct node *node)
{
	const struct arc *arcs = &task->new->arcs.items[node->arcs.first];
	double counts[2] = { 0 }, trust = 0;

	for (int way = 0; way < 2; way++) {
		const struct arc *old = align_old_arc(task->evidence->graphs, &arcs[way]);

		counts[way] = old ? old->count : 0;
	}
	if (counts[0] + counts[1] > 0) {
		trust = trust_in(task, node);
		task->old->nodes.items[node->partner].trust =
			MAX(partner_of(task, node)->trust, (float)trust);
	}
	if (trust < 1 && align_partner_ran(task->evidence->graphs, node) &&
	    way_to_rest(task, node) >= 0) {
		counts[0] = counts[1] = 0;
		counts[way_to_rest(task, node)] = 1;
		trust = NEARLY_SURE;
	}
	task->totals[block_of(task, node)] = counts[0] + counts[1];
	task->trusts[block_of(task, node)] = trust;
	for (int way = 0; way < 2; way++) {
		struct hint *hint = &task->hints[arcs[way].edge];

		if (trust > 0)
			*hint = (struct hint){ counts[way], true, trust == 1 && counts[way] == 0 };
		else
			hint->is_closed = leads_to_idle_call(task, &arcs[way]) &&
					  !leads_to_idle_call(task, &arcs[!way]);
	}
}

/* A call that never came back, such as one that throws, ends the routine. */
static void hint_straight(struct task *task, const struct node *node)
{
	const struct arc *arc = &task->new->arcs.items[node->arcs.first];
	const struct node *partner = partner_of(task, node);

	task->hints[arc->edge].is_closed = node->is_exclusive && node->sites.count &&
					   partner->count > 0 && partner->shape == SHAPE_STRAIGHT &&
					   task->old->arcs.items[partner->arcs.first].count == 0;
}

/* All the jumps to one dispatch block add to its hints. */
static void hint_jump(struct task *task, const struct node *node, uint32_t dispatch)
{
	const struct node *partner = partner_of(task, node);

	if (!partner || (partner->shape != SHAPE_SWITCH && !(partner->flags & NODE_UNKNOWN_JUMP)))
		return;
	task->totals[dispatch] += partner->count;
	task->trusts[dispatch] = task->totals[dispatch] > 0;
	if (node->shape != SHAPE_SWITCH)
		return;
	slice_foreach (arc, task->new->arcs, node->arcs) {
		const struct arc *old = align_old_arc(task->evidence->graphs, arc);

		if (old) {
			task->hints[arc->edge].count += old->count;
			task->hints[arc->edge].is_known = true;
		}
	}
}

/* A computed goto has no arcs, but its targets know how often they were arrived at. */
static void hint_dispatch(struct task *task, uint32_t dispatch)
{
	const struct flow_graph *flow = &task->solver->graph;
	double known = 0;

	if (task->trusts[dispatch] == 0)
		return;
	flow_edge_foreach (edge, flow, &flow->blocks.items[dispatch]) {
		struct hint *hint = &task->hints[edge - flow->edges.items];
		const struct node *to;

		if (edge->to == FLOW_OUTSIDE)
			continue;
		to = &task->new->nodes.items[task->new->nodes.items[edge->to - 1].landing];
		if (!hint->is_known && to->partner != NODE_NONE &&
		    (partner_of(task, to)->arrivals > 0 || is_idle(task, to)))
			*hint = (struct hint){ partner_of(task, to)->arrivals, true, false };
		hint->is_closed = hint->is_known && hint->count == 0;
		known += hint->count;
	}
	task->totals[dispatch] = MAX(task->totals[dispatch], known);
}

/* A closed edge leads outside, so the solver need not look at the code that never ran. */
static void gather_hints(struct task *task)
{
	struct flow_graph *flow = &task->solver->graph;

	vec_foreach (node, &task->new->nodes) {
		if (node->shape == SHAPE_DECISION)
			hint_decision(task, node);
		else if (node->shape == SHAPE_STRAIGHT)
			hint_straight(task, node);
		flow_edge_foreach (edge, flow, &flow->blocks.items[block_of(task, node)])
			if (edge->kind == FLOW_DISPATCH)
				hint_jump(task, node, edge->to);
	}
	for (size_t i = task->new->nodes.count + 1; i < flow->blocks.count; i++)
		hint_dispatch(task, (uint32_t)i);
	for (size_t i = 0; i < flow->edges.count; i++)
		if (task->hints[i].is_closed)
			flow->edges.items[i].to = FLOW_OUTSIDE;
}

/* That a block never ran says nothing of its branch, should the new build get there after all. */
static bool follows_only_idle(const struct task *task, const struct node *node)
{
	slice_foreach (source, task->new->sources, node->sources)
		if (!is_idle(task, &task->new->nodes.items[task->new->arcs.items[*source].from]))
			return false;
	return true;
}

static int observe(struct task *task, uint32_t block, double count, double shape)
{
	return vec_push(&task->solver->observations, (struct observation){ .block = block,
									   .seen = count,
									   .exposure = 1,
									   .shape = shape,
									   .max_pull = shape });
}

static int observe_partner(struct task *task, const struct node *node)
{
	const struct node *partner = partner_of(task, node);
	double weight = node->confidence * node->confidence;

	if (!partner || weight == 0)
		return 0;
	if (partner->count == 0)
		return follows_only_idle(task, node)
			       ? 0
			       : observe(task, block_of(task, node), 0, SHAPE_IDLE * weight);
	if (!node->is_exclusive && !is_part(task, node))
		return 0;
	return observe(task, block_of(task, node), partner->count, SHAPE_PARTNER * weight);
}

/* Whether the new routine calls one that is new, into which a loop may have been moved. */
static bool calls_new_function(const struct task *task)
{
	const struct pairing *pairing = task->evidence->pairing;

	vec_foreach (site, &task->new->sites) {
		uint32_t callee = site->callee.function;

		if (callee != PLACE_EXTERNAL && pairing_is_open(pairing, NEW, callee) &&
		    !function_is_plt(&pairing->binaries[NEW]->functions.items[callee]))
			return true;
	}
	return false;
}

/* By the model's odds a loop turns a few times. If the old routine's hottest block has no partner,
 * its work has most likely gone to the new loops that have none either. Returns its count, or 0. */
static double lost_loop_count(const struct task *task)
{
	double lost = 0, kept = MAX(task->evidence->entries, 1);

	slice_foreach (node, task->old->nodes, ((struct slice){ 0, task->evidence->own_count })) {
		if (node->partner != NODE_NONE)
			kept = MAX(kept, node->count);
		else if (!(node->flags & NODE_TRIVIAL))
			lost = MAX(lost, node->count);
	}
	return lost < MIN_TURNS * kept || calls_new_function(task) ? 0 : lost;
}

/* The most that a block can be expected to run. */
static double plausible_count(const struct task *task)
{
	double count = PLAUSIBLE_TURNS * MAX(task->evidence->entries, 1);

	for (size_t i = 0; i < task->old->nodes.count; i++)
		if (i < task->evidence->own_count || task->old->nodes.items[i].has_lent)
			count = MAX(count, task->old->nodes.items[i].count);
	return count;
}

/* Nothing else keeps a loop without a partner from turning for ever by borrowed odds. */
static int observe_loops(struct task *task)
{
	double lost = lost_loop_count(task), plausible = plausible_count(task);

	vec_foreach (row, &task->solver->markov.rows) {
		struct observation observation = { .block = row->block,
						   .seen = lost,
						   .exposure = lost > 0 ? 1 : 0.1 / plausible,
						   .shape = SHAPE_LOOP,
						   .max_pull = SHAPE_LOOP };

		if (row->is_loop_header && row->block <= task->new->nodes.count &&
		    !task->new->nodes.items[row->block - 1].is_exclusive &&vec_push(
			    &task->solver->observations, observation) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Known edges keep their shares, and the others split the rest by the model's odds. The outcome is
 * then mixed with the model's odds, as far as it is not trusted. */
static void apply_hints(struct task *task, uint32_t index)
{
	const struct flow_block *block = &task->solver->graph.blocks.items[index];
	struct edge_odds *odds = task->solver->odds + block->first_edge;
	const struct hint *hints = task->hints + block->first_edge;
	double trust = task->trusts[index], total = task->totals[index];
	double rest = total, all = 0, unknown = 0;

	for (uint32_t i = 0; i < block->edge_count; i++) {
		odds[i].score = hints[i].is_closed ? 0 : exp(odds[i].prior);
		all += odds[i].score;
		unknown += hints[i].is_known ? 0 : odds[i].score;
		rest -= hints[i].count;
	}
	for (uint32_t i = 0; i < block->edge_count; i++) {
		double chance = odds[i].score > 0 ? odds[i].score / all : 0;

		if (trust > 0) {
			double count = hints[i].is_known ? hints[i].count
							 : MAX(rest, 0) * odds[i].score / unknown;

			chance += trust * (count / total - chance);
		}
		odds[i].prior = odds[i].score = log(MAX(chance, NEVER / MAX(total, 1)));
		if (hints[i].is_closed)
			odds[i].precision = CLOSED_PRECISION;
		else if (hints[i].is_known && trust == 1)
			odds[i].precision = FIRM_PRECISION;
		else if (hints[i].is_known)
			odds[i].precision += trust * trust * SOFT_PRECISION;
	}
}

static void set_priors(struct task *task)
{
	struct solver *solver = task->solver;

	model_set_priors(solver, LAYOUT);
	vec_foreach (row, &solver->markov.rows) {
		struct flow_block *block = &solver->graph.blocks.items[row->block];

		if (block->edge_count > 1)
			apply_hints(task, row->block);
		if (!row->block) {
			block->arrivals = MAX(task->evidence->entries, 0.1);
		} else if (row->is_root && row->block <= task->new->nodes.count) {
			const struct node *partner =
				partner_of(task, &task->new->nodes.items[row->block - 1]);

			block->arrivals = partner ? partner->arrivals : 0;
		}
	}
}

/* Brings the solver's counts over to the new graph. */
static void store_counts(const struct task *task)
{
	const struct flow_graph *flow = &task->solver->graph;
	struct graph *graph = &task->evidence->graphs[NEW];
	double limit = MAX_EXCESS * plausible_count(task);

	vec_foreach (block, &flow->blocks)
		block->count = MIN(block->count, limit);
	vec_foreach (edge, &flow->edges)
		edge->count = MIN(edge->count, limit);
	vec_foreach (node, &graph->nodes) {
		node->count = flow->blocks.items[block_of(task, node)].count;
		node->arrivals = flow->blocks.items[block_of(task, node)].arrivals;
	}
	vec_foreach (edge, &flow->edges)
		if (edge->from > graph->nodes.count && edge->to != FLOW_OUTSIDE)
			graph->nodes.items[edge->to - 1].arrivals += edge->count;
	vec_foreach (arc, &graph->arcs) {
		const struct flow_edge *edge = &flow->edges.items[arc->edge];

		arc->count = task->hints[arc->edge].is_closed ? 0 : edge->count;
		if (edge->kind == FLOW_CASE && arc->count > 0)
			arc->count *= graph->nodes.items[arc->from].count /
				      flow->blocks.items[edge->from].count;
	}
}

static int solve(struct task *task)
{
	gather_hints(task);
	if (observe(task, 0, task->evidence->entries, SHAPE_ENTRIES) < 0)
		return -ENOMEM;
	vec_foreach (node, &task->new->nodes)
		if (observe_partner(task, node) < 0)
			return -ENOMEM;
	if (solver_prepare(task->solver) < 0 || observe_loops(task) < 0)
		return -ENOMEM;
	set_priors(task);
	if (solver_run(task->solver) < 0)
		return -ENOMEM;
	store_counts(task);
	return 0;
}

int counts_infer(const struct evidence *evidence, struct solver *solver)
{
	struct task task = {
		.evidence = evidence,
		.old = &evidence->graphs[OLD],
		.new = &evidence->graphs[NEW],
		.solver = solver,
		.hints = calloc(solver->graph.edges.count, sizeof(*task.hints)),
		.totals = calloc(solver->graph.blocks.count, sizeof(*task.totals)),
		.trusts = calloc(solver->graph.blocks.count, sizeof(*task.trusts)),
	};
	int ret = task.hints && task.totals && task.trusts ? solve(&task) : -ENOMEM;

	free(task.hints);
	free(task.totals);
	free(task.trusts);
	return ret;
}
