/* The parts of matching that need no binary: the flow solver, and the suffixes of names. */
#include "infer/flow.h"
#include "match/names.h"
#include "unit.h"

enum {
	MAX_VERTICES = 24,
	CHAIN_LENGTH = 50000,
};

static void add_arc(struct flow_network *arcs, struct flow_arc arc)
{
	assert_int_equal(vec_push(arcs, arc), 0);
}

static void assert_conserved(const struct flow_network *arcs, uint32_t vertex_count)
{
	int64_t *surplus = calloc(vertex_count, sizeof(*surplus));

	assert_non_null(surplus);
	vec_foreach (arc, arcs) {
		assert_true(arc->flow >= 0);
		surplus[arc->from] -= arc->flow;
		surplus[arc->to] += arc->flow;
	}
	for (uint32_t i = 0; i < vertex_count; i++)
		assert_int_equal(surplus[i], 0);
	free(surplus);
}

static int64_t cost_at(const struct flow_arc *arc, int64_t flow)
{
	return flow > arc->target ? (flow - arc->target) * arc->cost_above
				  : (arc->target - flow) * arc->cost_below;
}

/* Bellman and Ford's test: a flow is the cheapest unless one unit round some cycle saves cost. */
static bool can_be_improved(const struct flow_network *arcs)
{
	int64_t distances[MAX_VERTICES] = { 0 };
	bool is_shorter = false;

	for (int round = 0; round <= MAX_VERTICES; round++) {
		is_shorter = false;
		vec_foreach (arc, arcs) {
			for (int step = arc->flow ? -1 : 1; step <= 1; step += 2) {
				int64_t *to = &distances[step > 0 ? arc->to : arc->from];
				int64_t via = distances[step > 0 ? arc->from : arc->to] +
					      cost_at(arc, arc->flow + step) -
					      cost_at(arc, arc->flow);

				is_shorter |= via < *to;
				*to = MIN(*to, via);
			}
		}
	}
	return is_shorter;
}

static void random_networks_get_the_cheapest_circulation(void **state)
{
	(void)state;
	for (uint64_t seed = 0; seed < 3000; seed++) {
		uint64_t random = seed;
		uint32_t vertex_count = 1 + (uint32_t)(random_next(&random) % MAX_VERTICES);
		uint64_t range = seed % 2 ? 20 : FLOW_MAX_TARGET;
		struct flow_network arcs = { 0 };

		for (uint64_t left = random_next(&random) % 80; left; left--) {
			uint64_t bits = random_next(&random);

			add_arc(&arcs,
				(struct flow_arc){ (uint8_t)bits % vertex_count,
						   (uint8_t)(bits >> 8) % vertex_count,
						   bits >> 16 & 7, bits >> 24 & 7,
						   (int64_t)(random_next(&random) % range), 0 });
		}
		assert_int_equal(flow_solve(&arcs, vertex_count), 0);
		assert_conserved(&arcs, vertex_count);
		if (can_be_improved(&arcs))
			fail_msg("seed %d", (int)seed);
		vec_free(&arcs);
	}
}

/* Work that grew with the square of the length would meet the limit, and leave flow unbalanced. */
static void a_long_noisy_function_is_solved_within_the_limit(void **state)
{
	struct flow_network arcs = { 0 };
	uint64_t random = 1;

	(void)state;
	for (uint32_t i = 0; i < 2 * CHAIN_LENGTH; i++)
		add_arc(&arcs, (struct flow_arc){ i / 2, (i / 2 + 1) % CHAIN_LENGTH, 100, 150,
						  950 + (int64_t)(random_next(&random) % 100), 0 });
	assert_int_equal(flow_solve(&arcs, CHAIN_LENGTH), 0);
	assert_conserved(&arcs, CHAIN_LENGTH);
	vec_free(&arcs);
}

static void only_compilers_suffixes_are_cut(void **state)
{
	static const struct {
		const char *name, *base;
	} cases[] = {
		{ "f", "f" },
		{ "f.part.0.isra.12", "f" },
		{ "_ZL1fv.__uniq.2718.llvm.314", "_ZL1fv" },
		{ "f.7", "f" },
		{ "f.cold", "f.cold" },
		{ "main.part", "main" },
		{ "net/http.Get", "net/http.Get" },
		{ "_ZN8a..b$GT$1fE", "_ZN8a..b$GT$1fE" },
		{ "f.", "f." },
		{ ".1", ".1" },
		{ "", "" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(names_base_length(cases[i].name), strlen(cases[i].base));
	assert_true(names_unnumbered_hash("f.isra.0") == names_unnumbered_hash("f.isra.31"));
	assert_true(names_unnumbered_hash("f.isra.0") != names_unnumbered_hash("f.part.0"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_networks_get_the_cheapest_circulation),
		cmocka_unit_test(a_long_noisy_function_is_solved_within_the_limit),
		cmocka_unit_test(only_compilers_suffixes_are_cut),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
