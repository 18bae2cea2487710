/* fdata.c - BOLT's text profile. */
#include "fdata/line.h"
#include "formats/formats.h"

/* What a line holds besides its names. */
#define LINE_OVERHEAD (4 * (PUT_NUMBER_MAX + 1))
#define PREFETCH_AHEAD ((size_t)8)

/* "1 name ", which is most of the output, is made once for each function. */
struct heads {
	struct writer text;
	size_t *starts; /* by function index + 1, so that PLACE_EXTERNAL comes first */
};

static void write_name(struct writer *out, const char *name)
{
	for (;;) {
		size_t plain = strcspn(name, " \\");

		writer_bytes(out, name, plain);
		if (!name[plain])
			return;
		writer_bytes(out, (char[]){ '\\', name[plain] }, 2);
		name += plain + 1;
	}
}

/* The functions are in the order of their names, and so lie all over the memory. */
static void prefetch_name(const struct profile *profile, size_t index)
{
	const struct profile_function *functions = profile->functions.items;
	const char *name;

	if (index + 2 * PREFETCH_AHEAD >= profile->functions.count)
		return;
	__builtin_prefetch(&functions[index + 2 * PREFETCH_AHEAD].function->printed_name);
	name = functions[index + PREFETCH_AHEAD].function->printed_name;
	__builtin_prefetch(name);
	__builtin_prefetch(name + 64);
}

static int make_heads(struct heads *heads, const struct profile *profile)
{
	heads->starts = calloc(profile->functions.count + 2, sizeof(*heads->starts));
	if (!heads->starts)
		return -ENOMEM;
	writer_text(&heads->text, "0 [unknown] ");
	for (size_t i = 0; i < profile->functions.count; i++) {
		prefetch_name(profile, i);
		heads->starts[i + 1] = heads->text.length;
		writer_text(&heads->text, "1 ");
		write_name(&heads->text, profile->functions.items[i].function->printed_name);
		writer_text(&heads->text, " ");
	}
	heads->starts[profile->functions.count + 1] = heads->text.length;
	return heads->text.error;
}

static size_t head_bytes(const struct heads *heads, const struct place *place)
{
	const size_t *start = &heads->starts[(uint32_t)(place->function + 1)];

	return start[1] - start[0];
}

static char *put_place(char *at, const struct heads *heads, const struct place *place)
{
	at = mempcpy(at, heads->text.data + heads->starts[(uint32_t)(place->function + 1)],
		     head_bytes(heads, place));
	at = put_hex(at, place->offset);
	*at++ = ' ';
	return at;
}

static void write_edges(const struct profile *profile, const struct heads *heads,
			struct writer *out)
{
	vec_foreach (edge, &profile->edges) {
		char *at =
			writer_reserve(out, head_bytes(heads, &edge->from) +
						    head_bytes(heads, &edge->to) + LINE_OVERHEAD);

		if (!at)
			return;
		at = put_place(at, heads, &edge->from);
		if (profile->kind == TRACE_BRANCHES) {
			at = put_decimal(put_place(at, heads, &edge->to), edge->mispreds);
			*at++ = ' ';
		}
		at = put_decimal(at, edge->count);
		*at++ = '\n';
		writer_commit(out, at);
	}
}

static int write_accesses(const struct profile *profile, struct writer *out)
{
	struct arena names = { 0 };
	const char *object = "";

	vec_foreach (access, &profile->accesses) {
		object = symbol_full_name(access->object, false, &names);
		if (!object)
			break;
		writer_text(out, "4 ");
		write_name(out, access->function->printed_name);
		writer_printf(out, " %" PRIx32 " 4 ", access->offset);
		write_name(out, object);
		writer_printf(out, " %" PRIx64 " %" PRIu64 "\n", access->object_offset,
			      access->count);
	}
	arena_free(&names);
	return object ? 0 : -ENOMEM;
}

static int write_fdata(const struct export_job *job, struct writer *out, struct diag *diag)
{
	const struct profile *profile = &job->profile;
	struct fdata_header header = { .has_samples = profile->kind == TRACE_SAMPLES,
				       .is_translated = profile->is_translated };
	struct heads heads = { 0 };
	int ret = make_heads(&heads, profile);

	if (ret < 0)
		goto out;
	/* llvm-bolt reads these two in no other order. */
	memcpy(header.events, job->event, sizeof(header.events));
	fdata_write_header(&header, out);
	write_edges(profile, &heads, out);
	ret = write_accesses(profile, out);
out:
	writer_free(&heads.text);
	free(heads.starts);
	return ret < 0 ? diag_nomem(diag) : 0;
}

const struct format format_fdata = {
	.name = "fdata",
	.media_type = "text/plain",
	.is_for_layout = true,
	.write = write_fdata,
};
