/* tasks.c - the tracker of mappings, against a table of every page. */
#include "perf/tasks.h"

#include "unit.h"

enum {
	PAGE = 4096,
	PAGES = 64,
	PROCESSES = 4,
	STEPS = 20000,
};

static uint64_t location_at(const struct address_space *space, uint64_t address)
{
	const struct mapping *mapping = space ? space_find(space, address) : NULL;

	return mapping ? address + mapping->to_location : 0;
}

static void map_at_random(struct tasks *tasks, uint32_t pid, uint64_t *pages, uint64_t *seed)
{
	struct object object = { .number = (uint32_t)(random_next(seed) % 5) };
	uint64_t first = 1 + random_next(seed) % (PAGES - 1), offset = random_next(seed) % 8;
	uint64_t count = 1 + random_next(seed) % MIN(PAGES - first, 12);
	struct diag diag;

	assert_int_equal(tasks_map(tasks, pid, first * PAGE, count * PAGE, offset * PAGE,
				   object.number ? &object : NULL, &diag),
			 0);
	for (uint64_t i = 0; i < count; i++)
		pages[first + i] = object.number
					   ? ((uint64_t)object.number << LOCATION_OFFSET_BITS) +
						     (offset + i) * PAGE
					   : 0;
}

static void each_page_belongs_to_its_latest_mapping(void **state)
{
	uint64_t model[PROCESSES][PAGES] = { 0 };
	struct tasks tasks = { 0 };
	uint64_t seed = 1;
	struct diag diag;

	(void)state;
	tasks_init(&tasks);
	for (int step = 0; step < STEPS; step++) {
		uint32_t pid = (uint32_t)(random_next(&seed) % PROCESSES),
			 parent = (uint32_t)(random_next(&seed) % PROCESSES);
		uint64_t action = random_next(&seed) % 40;

		if (action == 0) {
			assert_int_equal(tasks_start(&tasks, pid, NULL, &diag), 0);
			memset(model[pid], 0, sizeof(model[pid]));
		} else if (action == 1) {
			assert_int_equal(tasks_start(&tasks, pid, &parent, &diag), 0);
			memmove(model[pid], model[parent], sizeof(model[pid]));
		} else {
			map_at_random(&tasks, pid, model[pid], &seed);
		}
		for (uint64_t page = 0; page < PAGES; page++)
			assert_int_equal(
				location_at(tasks_space(&tasks, parent, &pid), page * PAGE),
				model[parent][page]);
	}
	tasks_free(&tasks);
	assert_int_equal(tasks.mapping_count, 0);
}

static void finished_tasks_are_forgotten(void **state)
{
	const struct object object = { .number = 1 };
	struct tasks tasks = { 0 };
	struct diag diag;
	uint32_t owner;

	(void)state;
	tasks_init(&tasks);
	for (uint32_t pid = 2; pid < 10 * STEPS; pid += 2) {
		assert_int_equal(tasks_map(&tasks, pid, PAGE, PAGE, 0, &object, &diag), 0);
		assert_int_equal(tasks_join(&tasks, pid, pid + 1, &diag), 0);
		tasks_exit(&tasks, pid);
		tasks_exit(&tasks, pid + 1);
		assert_non_null(tasks_space(&tasks, pid + 1, &owner));
	}
	assert_in_range(tasks.mapping_count, 1, STEPS / 2);
	tasks_free(&tasks);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_page_belongs_to_its_latest_mapping),
		cmocka_unit_test(finished_tasks_are_forgotten),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
