#include "perf/record_layout.h"

#include "base/cursor.h"
#include "base/hash.h"

enum {
	MAX_IDS = 1 << 22,
	WORD = sizeof(uint64_t),
	SAMPLE_BRANCH_COUNTERS = 1 << 19, /* since Linux 6.8 */
};

struct event_id {
	uint64_t id;
	int event;
	UT_hash_handle hh;
};

static uint16_t place_field(struct record_layout *layout, uint64_t field)
{
	if (!(layout->attr.sample_type & field))
		return 0;
	layout->fixed_bytes += WORD;
	return layout->fixed_bytes - WORD;
}

static void place_fields(struct record_layout *layout)
{
	uint64_t type = layout->attr.sample_type;
	uint64_t after_time =
		PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
	uint64_t after_cgroup = PERF_SAMPLE_DATA_PAGE_SIZE | PERF_SAMPLE_CODE_PAGE_SIZE;
	uint16_t identifier_at;

	layout->fixed_bytes = sizeof(struct perf_event_header);
	identifier_at = place_field(layout, PERF_SAMPLE_IDENTIFIER);
	layout->ip_at = place_field(layout, PERF_SAMPLE_IP);
	layout->pid_at = place_field(layout, PERF_SAMPLE_TID);
	layout->time_at = place_field(layout, PERF_SAMPLE_TIME);
	layout->address_at = place_field(layout, PERF_SAMPLE_ADDR);
	layout->id_at = place_field(layout, PERF_SAMPLE_ID);
	place_field(layout, PERF_SAMPLE_STREAM_ID);
	place_field(layout, PERF_SAMPLE_CPU);
	layout->period_at = place_field(layout, PERF_SAMPLE_PERIOD);
	if (identifier_at)
		layout->id_at = identifier_at;
	if (layout->attr.sample_id_all && layout->time_at)
		layout->time_from_end =
			(uint16_t)(WORD * (1 + __builtin_popcountll(type & after_time)));
	if (type & PERF_SAMPLE_CGROUP && !(type & PERF_SAMPLE_AUX))
		layout->cgroup_from_end =
			(uint16_t)(WORD * (1 + __builtin_popcountll(type & after_cgroup)));
}

/* Spells an event as perf does when the recording does not name it. */
static struct sampled_event event_from_attr(const struct perf_event_attr *attr)
{
	static const char *const generic[][6] = {
		[PERF_TYPE_HARDWARE] = { "cycles", "instructions", "cache-references",
					 "cache-misses", "branches", "branch-misses" },
		[PERF_TYPE_SOFTWARE] = { "cpu-clock", "task-clock", "page-faults",
					 "context-switches", "cpu-migrations", "minor-faults" },
	};
	bool is_limited = attr->exclude_kernel || attr->exclude_user || attr->exclude_hv;
	char name[TRACE_EVENT_SIZE];
	int length;

	if (attr->type < ARRAY_SIZE(generic) && attr->config < ARRAY_SIZE(generic[0]))
		length = sprintf(name, "%s", generic[attr->type][attr->config]);
	else
		length = sprintf(name, "raw-%" PRIu32 "-0x%llx", attr->type, attr->config);
	if (is_limited || attr->precise_ip)
		length += sprintf(name + length, ":%s%s%s%.*s",
				  is_limited && !attr->exclude_kernel ? "k" : "",
				  is_limited && !attr->exclude_user ? "u" : "",
				  is_limited && !attr->exclude_hv ? "h" : "", (int)attr->precise_ip,
				  "ppp");
	return sampled_event_named(name, (size_t)length);
}

static int add_id(struct record_layouts *layouts, uint64_t id, int event, struct diag *diag)
{
	struct event_id *entry;

	if (HASH_COUNT(layouts->by_id) == MAX_IDS)
		return diag_fail(diag, -E2BIG, "the events have over %d ids", MAX_IDS);
	HASH_FIND(hh, layouts->by_id, &id, sizeof(id), entry);
	if (entry)
		return diag_fail(diag, -EINVAL, "the event id %" PRIu64 " is used twice", id);
	entry = hash_add_new(layouts->by_id, id, id);
	if (!entry)
		return diag_nomem(diag);
	entry->event = event;
	return 0;
}

/* A precise event's address is of an earlier moment than its registers. */
static bool has_usable_registers(const struct perf_event_attr *attr)
{
	return attr->sample_type & PERF_SAMPLE_REGS_USER && !attr->precise_ip;
}

int record_layouts_add(struct record_layouts *layouts, struct aggregator *aggregator,
		       const uint8_t *attr, size_t attr_bytes, const uint8_t *ids, size_t id_count,
		       struct diag *diag)
{
	struct record_layout layout = { 0 };
	size_t event = layouts->all.count;
	struct sampled_event named;
	int ret;

	memcpy(&layout.attr, attr, MIN(attr_bytes, sizeof(layout.attr)));
	place_fields(&layout);
	if (event &&
	    (layout.id_at != layouts->all.items[0].id_at ||
	     (!layout.id_at && layout.attr.sample_type != layouts->all.items[0].attr.sample_type)))
		return diag_fail(diag, -EINVAL, "the samples of its events cannot be told apart");
	named = event_from_attr(&layout.attr);
	named.frequency_hz = layout.attr.freq ? layout.attr.sample_freq : 0;
	named.period = layout.attr.freq ? 0 : layout.attr.sample_period;
	if (has_usable_registers(&layout.attr))
		named.register_mask = layout.attr.sample_regs_user;
	if (layout.attr.sample_type & (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_REGS_INTR))
		layouts->public_bytes =
			MIN(layouts->public_bytes ? layouts->public_bytes : UINT16_MAX,
			    layout.fixed_bytes);
	ret = aggregator_add_event(aggregator, &named, diag);
	if (ret < 0)
		return ret;
	if (vec_push(&layouts->all, layout) < 0)
		return diag_nomem(diag);
	for (size_t i = 0; i < id_count; i++) {
		ret = add_id(layouts, load_u64(ids + i * WORD), (int)event, diag);
		if (ret < 0)
			return ret;
	}
	return 0;
}

void record_layouts_free(struct record_layouts *layouts)
{
	hash_free(layouts->by_id, free);
	vec_free(&layouts->all);
}

int record_layouts_event(const struct record_layouts *layouts, uint64_t id)
{
	const struct event_id *entry;

	/* Records that perf makes up have the id 0. */
	if (layouts->all.count == 1 || (layouts->all.count && !id))
		return 0;
	HASH_FIND(hh, layouts->by_id, &id, sizeof(id), entry);
	return entry ? entry->event : -ENOENT;
}

static const uint8_t *take_array(struct cursor *cursor, uint64_t count, size_t item_bytes)
{
	return cursor_take(cursor, MIN(count, UINT32_MAX) * item_bytes);
}

static void skip_counter_values(struct cursor *cursor, uint64_t format)
{
	uint64_t count = format & PERF_FORMAT_GROUP ? cursor_uint(cursor, WORD) : 1;
	uint64_t times = format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING);
	uint64_t extras = format & (PERF_FORMAT_ID | PERF_FORMAT_LOST);

	take_array(cursor, (uint64_t)__builtin_popcountll(times), WORD);
	take_array(cursor, count, WORD * (1 + (size_t)__builtin_popcountll(extras)));
}

/* Steps over the fields up to the end of the branch stack, and returns its depth. */
static uint64_t take_stack(const struct perf_event_attr *attr, struct cursor *cursor,
			   const void **entries)
{
	uint64_t depth;

	if (attr->sample_type & PERF_SAMPLE_READ)
		skip_counter_values(cursor, attr->read_format);
	if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
		take_array(cursor, cursor_uint(cursor, WORD), WORD);
	if (attr->sample_type & PERF_SAMPLE_RAW)
		cursor_take(cursor, cursor_uint(cursor, sizeof(uint32_t)));
	if (!(attr->sample_type & PERF_SAMPLE_BRANCH_STACK))
		return 0;
	depth = cursor_uint(cursor, WORD);
	if (attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX)
		cursor_take(cursor, WORD);
	*entries = take_array(cursor, depth, sizeof(struct branch_entry));
	if (attr->branch_sample_type & SAMPLE_BRANCH_COUNTERS)
		take_array(cursor, depth, WORD);
	return depth;
}

static int read_registers(const struct perf_event_attr *attr, struct cursor *cursor,
			  struct sample *sample)
{
	uint32_t count = (uint32_t)__builtin_popcountll(attr->sample_regs_user);
	const void *calls;

	take_stack(attr, cursor, &calls);
	if (cursor_uint(cursor, WORD) == PERF_SAMPLE_REGS_ABI_64) {
		sample->stack = take_array(cursor, count, WORD);
		sample->stack_bytes = count * WORD;
	}
	return cursor->failed ? -EINVAL : 0;
}

static int read_stack(const struct perf_event_attr *attr, struct cursor *cursor,
		      struct sample *sample)
{
	uint64_t depth = take_stack(attr, cursor, &sample->stack);

	sample->stack_bytes = (uint32_t)(depth * sizeof(struct branch_entry));
	sample->has_stack = true;
	return cursor->failed ? -EINVAL : 0;
}

/* With --call-graph lbr the hardware keeps the calls in progress, which is no history. */
static bool has_branch_history(const struct perf_event_attr *attr)
{
	return attr->sample_type & PERF_SAMPLE_BRANCH_STACK &&
	       !(attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);
}

static bool is_filtered(uint64_t branch_types)
{
	uint64_t some = PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_ANY_RETURN |
			PERF_SAMPLE_BRANCH_IND_CALL | PERF_SAMPLE_BRANCH_COND |
			PERF_SAMPLE_BRANCH_IND_JUMP | PERF_SAMPLE_BRANCH_CALL;

	return branch_types & some && !(branch_types & PERF_SAMPLE_BRANCH_ANY);
}

int record_layouts_read_sample(const struct record_layouts *layouts, const uint8_t *record,
			       size_t bytes, struct queued_record *out)
{
	unsigned mode = load_u16(record + offsetof(struct perf_event_header, misc)) &
			PERF_RECORD_MISC_CPUMODE_MASK;
	const struct record_layout *layout = layouts->all.items;
	struct cursor cursor = cursor_over(record, bytes);
	struct sample *sample = &out->sample;
	int event;

	if (!layout || bytes < layout->id_at + (size_t)WORD)
		return -EINVAL;
	event = record_layouts_event(layouts, layout->id_at ? load_u64(record + layout->id_at) : 0);
	if (event < 0)
		return event;
	layout += event;
	if (!cursor_take(&cursor, layout->fixed_bytes) ||
	    cursor_left(&cursor) < layout->cgroup_from_end)
		return -EINVAL;
	out->is_sample = true;
	out->time = layout->time_from_end ? load_u64(record + layout->time_at) : 0;
	*sample = (struct sample){
		.ip = layout->ip_at ? load_u64(record + layout->ip_at) : 0,
		.data_address = layout->address_at ? load_u64(record + layout->address_at) : 0,
		.period = layout->period_at ? load_u64(record + layout->period_at) : 0,
		.cgroup = layout->cgroup_from_end
				  ? load_u64(record + bytes - layout->cgroup_from_end)
				  : 0,
		.task = layout->pid_at ? load_u32(record + layout->pid_at) : UINT32_MAX,
		.event = (uint16_t)event,
		.is_filtered = is_filtered(layout->attr.branch_sample_type),
		.is_guest = mode == PERF_RECORD_MISC_GUEST_KERNEL ||
			    mode == PERF_RECORD_MISC_GUEST_USER,
	};
	if (!(layout->attr.sample_type & (PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_REGS_USER)))
		return 0;
	if (has_branch_history(&layout->attr))
		return read_stack(&layout->attr, &cursor, sample);
	if (has_usable_registers(&layout->attr) && mode == PERF_RECORD_MISC_USER &&
	    !is_kernel_address(sample->ip))
		return read_registers(&layout->attr, &cursor, sample);
	return 0;
}

uint64_t record_layouts_read_time(const struct record_layouts *layouts, const uint8_t *record,
				  size_t bytes)
{
	const struct record_layout *layout = layouts->all.items;

	if (!layout || !layout->attr.sample_id_all)
		return 0;
	/* Without this field, perf gives all events the same trailer. */
	if (layout->attr.sample_type & PERF_SAMPLE_IDENTIFIER) {
		int event = record_layouts_event(layouts, load_u64(record + bytes - WORD));

		layout += MAX(event, 0);
	}
	if (!layout->time_from_end || bytes < layout->time_from_end)
		return 0;
	return load_u64(record + bytes - layout->time_from_end);
}
