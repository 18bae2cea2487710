#include "ctl/loss_report.h"

#include "base/text.h"
#include "trace/escape.h"

/* What one batch tells. */
struct loss {
	const struct recording_binary *binary; /* NULL for the host at large */
	const struct labels *labels;	       /* NULL for those of the push */
	double samples[FATE_COUNT];
	double withheld, other_code, overrun;
};

VEC_STRUCT(loss_list, struct loss);

int loss_report_list_kept(struct input_range inputs, const struct labels *labels,
			  struct push_header *header)
{
	header->kept.count = 0;
	for (size_t i = inputs.first; i < inputs.end; i++) {
		double per_branch = recording_samples_per_branch(&inputs.all[i].recording);

		vec_foreach (binary, &inputs.all[i].recording.binaries) {
			struct kept_samples kept = { binary->traces_id,
						     recording_samples(&binary->counts, FATE_KEPT,
								       per_branch) };

			if (binary->labels == labels && vec_push(&header->kept, kept) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}

/* Each binary comes up once, and the host at large once for each label set. */
static struct loss *loss_for(struct loss_list *losses, const struct recording_binary *binary,
			     const struct labels *labels)
{
	if (!binary)
		vec_foreach (loss, losses)
			if (!loss->binary && loss->labels == labels)
				return loss;
	if (vec_push(losses, (struct loss){ .binary = binary, .labels = labels }) < 0)
		return NULL;
	return &losses->items[losses->count - 1];
}

static void add_counts(struct loss *loss, const struct recording_counts *counts, double per_branch)
{
	for (int fate = 0; fate < FATE_COUNT; fate++)
		loss->samples[fate] += recording_samples(counts, fate, per_branch);
}

static int add_report(struct loss_list *losses, const struct recording_report *report,
		      const struct sharing *sharing, bool is_repeat)
{
	double per_branch = recording_samples_per_branch(report), placed = 0;
	struct loss *loss;

	vec_foreach (binary, &report->binaries) {
		bool is_named = sharing_of(sharing, binary) != SHARED_NOTHING;

		loss = loss_for(losses, is_named ? binary : NULL, binary->labels);
		if (!loss)
			return -ENOMEM;
		add_counts(loss, &binary->counts, per_branch);
		loss->samples[FATE_UNMAPPED] += (double)binary->unmapped_samples;
		placed += (double)binary->unmapped_samples;
		if (!is_named)
			loss->withheld = loss->samples[FATE_KEPT];
		if (sharing_of(sharing, binary) == SHARED_NAME)
			loss->other_code = loss->samples[FATE_KEPT];
	}
	if (is_repeat)
		return 0;
	loss = loss_for(losses, NULL, NULL);
	if (!loss)
		return -ENOMEM;
	add_counts(loss, &report->elsewhere, per_branch);
	loss->samples[FATE_UNMAPPED] -= placed;
	loss->overrun += (double)report->overrun_count;
	return 0;
}

static void write_reason(const char *reason, double samples, struct writer *out)
{
	if (reason && round(samples) >= 1)
		writer_printf(out, " lost.%s=%.0f", reason, round(samples));
}

static void write_name(const char *path, struct writer *out)
{
	char name[NAME_MAX + 1], word[3 * sizeof(name)];

	snprintf(name, sizeof(name), "%s", basename(path));
	text_sanitize(name);
	escape(word, name);
	if (word[0])
		writer_printf(out, " name=%s", word);
}

/* Writes nothing if nothing was lost. */
static void write_loss(const struct loss *loss, const struct push_header *header, size_t number,
		       struct writer *out)
{
	size_t length;

	writer_printf(out, "BEGIN id=%s+lost%zu", header->token, number);
	if (header->has_time)
		writer_printf(out, " time=%" PRId64, header->time);
	if (loss->binary && loss->binary->traces_id.text[0])
		writer_printf(out, " binary=%s", loss->binary->traces_id.text);
	if (loss->binary)
		write_name(loss->binary->path, out);
	labels_write_fields(loss->labels ? loss->labels : &header->labels, out);
	length = out->length;
	for (int fate = 0; fate < FATE_COUNT; fate++)
		write_reason(recording_loss_name(fate), loss->samples[fate], out);
	write_reason("withheld", loss->withheld, out);
	write_reason("other-code", loss->other_code, out);
	write_reason("buffer-full", loss->overrun, out);
	if (out->length == length)
		out->length = 0;
	else
		writer_text(out, "\nEND\n");
}

static int send_loss(const struct loss *loss, const struct push_header *header, size_t number,
		     struct sender *sender, struct diag *diag)
{
	struct push_totals totals = { 0 };
	struct writer text = { 0 };
	int ret = 0;

	write_loss(loss, header, number, &text);
	if (text.error)
		ret = diag_nomem(diag);
	else if (text.length)
		ret = sender_deliver(sender, text.data, text.length, &totals, diag);
	writer_free(&text);
	return ret;
}

int loss_report_send(struct input_range inputs, const struct sharing *sharing,
		     const struct push_header *header, struct sender *sender, struct diag *diag)
{
	struct loss_list losses = { 0 };
	int ret = 0;

	for (size_t i = inputs.first; i < inputs.end; i++) {
		const struct recording_report *report = &inputs.all[i].recording;
		/* A recording is read once for each --binary. */
		bool is_repeat = i > inputs.first &&
				 inputs.all[i - 1].recording.fingerprint == report->fingerprint;

		if (add_report(&losses, report, sharing, is_repeat) < 0) {
			ret = diag_nomem(diag);
			goto out;
		}
	}
	for (size_t i = 0; ret == 0 && i < losses.count; i++)
		ret = send_loss(&losses.items[i], header, i, sender, diag);
out:
	vec_free(&losses);
	return ret;
}
