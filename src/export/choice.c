#include "export/choice.h"

/* Keeps a message short, and the search for distinct names linear. */
#define MAX_EVENTS_LISTED 16

struct offer {
	bool has_branches;
	const char *events[MAX_EVENTS_LISTED];
	size_t event_count;
	const char *wanted; /* the stored spelling of the event that was asked for */
};

const struct trace_list *choice_list(const struct trace_set *set, enum trace_kind kind,
				     const char *event)
{
	vec_foreach (group, set)
		if ((*group)->key.kind == kind && strcmp((*group)->key.event, event) == 0 &&
		    (*group)->traces.count)
			return &(*group)->traces;
	return NULL;
}

/* perf ends an event's name with a colon, which nobody types. */
static bool is_typed_name(const char *event, const char *typed)
{
	return starts_with(event, typed) && strcmp(event + strlen(typed), ":") == 0;
}

static void note_event(struct offer *offer, const char *event, const char *asked)
{
	if (asked && (strcmp(event, asked) == 0 || (!offer->wanted && is_typed_name(event, asked))))
		offer->wanted = event;
	for (size_t i = 0; i < offer->event_count; i++)
		if (strcmp(offer->events[i], event) == 0)
			return;
	if (offer->event_count < MAX_EVENTS_LISTED)
		offer->events[offer->event_count++] = event;
}

static struct offer survey(const struct export_request *request)
{
	struct offer offer = { 0 };

	for (size_t i = 0; i < request->source_count; i++) {
		vec_foreach (group, request->sources[i].traces) {
			const struct trace_key *key = &(*group)->key;

			if (!(*group)->traces.count)
				continue;
			offer.has_branches |= key->kind == TRACE_BRANCHES;
			if (key->kind == TRACE_SAMPLES)
				note_event(&offer, key->event, request->options.event);
		}
	}
	return offer;
}

static int ask_for_event(const struct offer *offer, const char *asked, struct diag *diag)
{
	struct writer names = { 0 };

	for (size_t i = 0; i < offer->event_count; i++)
		writer_printf(&names, "%s'%s'", i ? ", " : "", offer->events[i]);
	diag_set(diag, "choose one of %s with --event",
		 writer_string(&names) ? names.data : "them");
	writer_free(&names);
	if (asked)
		return diag_wrap(diag, -ENODATA, "there are no samples of '%s'", asked);
	return diag_wrap(diag, -EINVAL, "there are samples of several events");
}

int choice_make(struct export_job *job, struct diag *diag)
{
	const struct export_options *options = &job->request.options;
	bool wants_samples = options->samples || options->event;
	struct offer offer = survey(&job->request);

	job->kind = offer.has_branches && !wants_samples ? TRACE_BRANCHES : TRACE_SAMPLES;
	job->event = "";
	if (job->kind == TRACE_BRANCHES) {
		if (offer.event_count)
			writer_text(
				&job->summary,
				"there are plain samples too: --samples exports those instead\n");
		return 0;
	}
	if (!offer.event_count)
		return diag_fail(diag, -ENODATA, "the export would be empty: there are no %s",
				 wants_samples ? "plain samples" : "branches or plain samples");
	if (options->event ? !offer.wanted : offer.event_count > 1)
		return ask_for_event(&offer, options->event, diag);
	job->event = options->event ? offer.wanted : offer.events[0];
	return 0;
}
