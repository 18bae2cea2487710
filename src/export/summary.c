#include "export/summary.h"

#include "base/when.h"

enum {
	MAX_USED_LINES = 8,
	MAX_LEFT_OUT_LINES = 5,
};

static bool is_same(const struct summary_entry *a, const struct summary_entry *b)
{
	return a->key.kind == b->key.kind && strcmp(a->key.event, b->key.event) == 0 &&
	       a->is_used == b->is_used && a->error == b->error;
}

int summary_add(struct summary_entries *entries, size_t first, const struct summary_entry *entry)
{
	struct summary_entry *sum;

	for (size_t i = first; i < entries->count; i++) {
		sum = &entries->items[i];
		if (!is_same(sum, entry))
			continue;
		sum->count = count_add(sum->count, entry->count);
		batch_span_add(&sum->span, &entry->span);
		sum->cpu_s += entry->cpu_s;
		sum->is_estimated |= entry->is_estimated;
		sum->weight += entry->weight;
		return 0;
	}
	if (vec_push(entries, *entry) < 0)
		return -ENOMEM;
	sum = &entries->items[entries->count - 1];
	sum->name = strdup(entry->name);
	sum->remark = entry->remark ? strdup(entry->remark) : NULL;
	return !sum->name || (entry->remark && !sum->remark) ? -ENOMEM : 0;
}

static int compare_heaviest_first(const void *left, const void *right)
{
	const struct summary_entry *a = left, *b = right;
	int order = COMPARE(b->weight, a->weight);

	return order ? order : memcmp(&a->key, &b->key, sizeof(a->key));
}

void summary_sort(struct summary_entries *entries)
{
	vec_sort(entries, compare_heaviest_first);
}

/* What was used has a share of the result, and what was not has one of all that was selected. */
double summary_weight(const struct summary_entries *entries, bool is_used)
{
	double whole = 0;

	vec_foreach (entry, entries)
		whole += entry->is_used || !is_used ? entry->weight : 0;
	return whole;
}

bool summary_lacks_file(const struct summary_entries *entries)
{
	vec_foreach (entry, entries)
		if (entry->error == -ENOPKG)
			return true;
	return false;
}

static const char *kind_name(const struct summary_entry *entry)
{
	return entry->key.kind == TRACE_SAMPLES ? "samples" : "branches";
}

static void write_share(double percent, struct writer *out)
{
	if (percent < 0.05)
		writer_text(out, "<0.1%");
	else
		writer_printf(out, "%.1f%%", percent);
}

/* perf ends an event's name with a colon, which would read as punctuation here. */
static void write_event(const char *event, struct writer *out)
{
	char typed[TRACE_EVENT_SIZE];
	size_t length = strlen(event);

	snprintf(typed, sizeof(typed), "%.*s", (int)length - (event[length - 1] == ':'), event);
	writer_text(out, " of ");
	writer_printable(out, typed);
}

static void describe_entry(const struct summary_entry *entry, double whole, struct writer *out)
{
	const struct batch_span *span = &entry->span;

	writer_text(out, entry->is_used ? "used " : "left out ");
	write_share(percent_of(entry->weight, whole), out);
	writer_text(out, ": ");
	writer_printable(out, entry->name);
	if (*entry->key.binary.text && strcmp(entry->name, entry->key.binary.text) != 0)
		writer_printf(out, " (%s)", entry->key.binary.text);
	writer_printf(out, ": %" PRIu64 " %s", entry->count, kind_name(entry));
	if (*entry->key.event)
		write_event(entry->key.event, out);
	if (entry->is_used)
		writer_printf(out, ", %s%.*f s of CPU", entry->is_estimated ? "an estimated " : "",
			      entry->cpu_s < 10 ? 3 : 0, entry->cpu_s);
	if (span->batches)
		writer_printf(out, ", %" PRIu64 " batch%s", span->batches,
			      plural_es(span->batches));
	if (span->until)
		writer_printf(out, " from %s to %s", when_format(span->first_time).text,
			      when_format(span->last_time).text);
	if (entry->remark) {
		writer_text(out, entry->is_used ? ", " : ": ");
		writer_printable(out, entry->remark);
	}
	writer_text(out, "\n");
}

/* What was lost to a fault can be mended, so it is named before what was merely not wanted. */
static void describe_entries(const struct summary_entries *entries, bool is_used, size_t limit,
			     struct writer *out)
{
	double whole = summary_weight(entries, is_used), rest = 0;
	size_t count = 0;

	for (int is_lost = 1; is_lost >= 0; is_lost--) {
		vec_foreach (entry, entries) {
			if (entry->is_used != is_used || (entry->error < 0) != is_lost)
				continue;
			if (count++ < limit)
				describe_entry(entry, whole, out);
			else
				rest += entry->weight;
		}
	}
	if (count <= limit)
		return;
	writer_text(out, is_used ? "used " : "left out ");
	write_share(percent_of(rest, whole), out);
	writer_printf(out, ": %zu more, which --summary lists\n", count - limit);
}

void summary_describe(const struct summary_entries *entries, struct writer *out)
{
	describe_entries(entries, true, MAX_USED_LINES, out);
	describe_entries(entries, false, MAX_LEFT_OUT_LINES, out);
}

static json_t *percent_json(double percent)
{
	return percent < 0 ? json_null() : json_real(percent);
}

static json_t *entry_json(const struct summary_entry *entry, double whole)
{
	const struct batch_span *span = &entry->span;
	json_t *object = json_pack(
		"{ss so ss so sf so sf sb so so so so so}", "id", entry->key.binary.text, "name",
		json_printable(entry->name), "kind", kind_name(entry), "event",
		json_printable(entry->key.event), "share_percent", percent_of(entry->weight, whole),
		"count", json_count(entry->count), "cpu_seconds", entry->cpu_s, "cpu_is_estimated",
		entry->is_estimated, "batches", json_count(span->batches), "first",
		json_time(span->until, span->first_time), "last",
		json_time(span->until, span->last_time), "misfit_percent",
		percent_json(entry->misfit_percent), "match_percent",
		percent_json(entry->match_percent));

	if (!entry->is_used)
		object = json_with(object, "is_lost", json_boolean(entry->error < 0));
	if (entry->remark)
		object = json_with(object, entry->is_used ? "note" : "reason",
				   json_printable(entry->remark));
	return object;
}

json_t *summary_json(const struct summary_entries *entries, bool is_used)
{
	double whole = summary_weight(entries, is_used);
	json_t *array = json_array();

	vec_foreach (entry, entries)
		if (entry->is_used == is_used)
			array = json_appended(array, entry_json(entry, whole));
	return array;
}

void summary_free(struct summary_entries *entries)
{
	vec_foreach (entry, entries) {
		free(entry->name);
		free(entry->remark);
	}
	vec_free(entries);
}
