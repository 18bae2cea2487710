#include "ctl/sharing.h"

#include <fnmatch.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/outfile.h"
#include "binary/parts.h"

#define KNOWN_IDS_FILE "known-ids"

enum {
	MAX_KNOWN_IDS = 4096 /* in that file, the latest first */
};

/* All rows with one id, or with one path if their file was not found. */
struct shared_binary {
	const struct recording_binary
		*row; /* the first that matches a pattern, or else the first */
	double samples;
	const struct recording_binary *rival; /* one that has the same id and other code */
	bool matches, is_known;
	enum shared shared;
	UT_hash_handle hh;
};

static const char *key_of(const struct recording_binary *row)
{
	return row->id.text[0] ? row->id.text : row->path;
}

static struct shared_binary *find(const struct sharing *sharing, const char *key)
{
	struct shared_binary *binary;

	HASH_FIND(hh, sharing->binaries, key, strlen(key), binary);
	return binary;
}

static bool matches(const struct text_list *patterns, const char *path)
{
	vec_foreach (pattern, patterns)
		if (fnmatch(*pattern, strchr(*pattern, '/') ? path : basename(path), 0) == 0)
			return true;
	return false;
}

/* 0 if it cannot be read. */
static uint64_t code_hash_of(const char *file)
{
	struct image *image;
	struct diag ignored;
	uint64_t hash;

	if (!file || image_open(file, &image, &ignored) < 0)
		return 0;
	hash = image_code_hash(image);
	image_close(image);
	return hash;
}

static bool has_other_code(const struct recording_binary *a, const struct recording_binary *b)
{
	if (!a->file || !b->file || strcmp(a->file, b->file) == 0)
		return false;
	return contents_conflict(&(struct contents){ .code_hash = code_hash_of(a->file) },
				 &(struct contents){ .code_hash = code_hash_of(b->file) });
}

int sharing_add(struct sharing *sharing, const struct recording_report *report)
{
	double per_branch = recording_samples_per_branch(report);

	sharing->samples += (double)report->sample_count;
	vec_foreach (row, &report->binaries) {
		struct shared_binary *binary = find(sharing, key_of(row));

		if (!binary) {
			binary = calloc(1, sizeof(*binary));
			if (!binary)
				return -ENOMEM;
			HASH_ADD_KEYPTR(hh, sharing->binaries, key_of(row), strlen(key_of(row)),
					binary);
		}
		if (!hash_holds(binary)) {
			free(binary);
			return -ENOMEM;
		}
		if (binary->row && !binary->rival && !sharing->is_narrowed &&
		    has_other_code(binary->row, row))
			binary->rival = row;
		/* A copy at another path may be less stripped, and was not asked for. */
		if (!binary->matches && !binary->rival && matches(sharing->patterns, row->path)) {
			binary->matches = true;
			binary->row = row;
		} else if (!binary->row) {
			binary->row = row;
		}
		for (int fate = 0; fate < FATE_COUNT; fate++)
			binary->samples += recording_samples(&row->counts, fate, per_branch);
	}
	return 0;
}

static bool is_hot(const struct sharing *sharing, const struct shared_binary *binary)
{
	return percent_of(binary->samples, sharing->samples) >= SHARING_MIN_PERCENT;
}

static bool could_be_exported(const char *file)
{
	struct image *image;
	struct diag ignored;
	bool is_lacking;

	if (image_open(file, &image, &ignored) < 0)
		return false;
	is_lacking = parts_state(parts_of(image), image->is_bolted).is_lacking;
	image_close(image);
	return !is_lacking;
}

static enum shared share_unasked(const struct sharing *sharing, const struct shared_binary *binary)
{
	if (binary->matches || (sharing->is_narrowed && binary->row->file))
		return SHARED_FILE;
	if (sharing->is_unattended)
		return is_hot(sharing, binary) ? SHARED_COUNTS : SHARED_NOTHING;
	if (is_hot(sharing, binary) || (binary->row->file && could_be_exported(binary->row->file)))
		return SHARED_FILE;
	return SHARED_COUNTS;
}

static int ask_about(struct shared_binary *binary, struct sender *sender, struct diag *diag)
{
	const struct id *id = &binary->row->id;
	struct id bare = id_bare(id);
	int ret = sender_knows(sender, id, diag);

	/* The debug file of a BOLTed binary can tell only its build-id. */
	if (ret == 0 && id_is_variant(id))
		ret = sender_knows(sender, &bare, diag);
	if (ret <= 0)
		return ret;
	binary->is_known = true;
	binary->shared = SHARED_FILE;
	return 0;
}

/* @note may be NULL. */
static bool read_known(FILE *note, char id[static ID_TEXT_SIZE + 1])
{
	if (!note || !fgets(id, ID_TEXT_SIZE + 1, note))
		return false;
	id[strcspn(id, "\n")] = '\0';
	return true;
}

/* The note only saves some counts during an outage, so neither of these fails a push. */
static void recall_known(struct sharing *sharing, FILE *note)
{
	char id[ID_TEXT_SIZE + 1];

	while (read_known(note, id)) {
		struct shared_binary *binary = find(sharing, id);

		if (binary)
			binary->shared = MAX(binary->shared, SHARED_COUNTS);
	}
}

/* A binary that did not run this time keeps its place from the @earlier note. */
static void note_known(const struct sharing *sharing, FILE *earlier, const char *path)
{
	char id[ID_TEXT_SIZE + 1];
	size_t count = 0;
	struct writer ids = { 0 };
	struct outfile file;
	struct diag ignored;

	for (const struct shared_binary *binary = sharing->binaries; binary;
	     binary = binary->hh.next) {
		if (!binary->is_known)
			continue;
		writer_printf(&ids, "%s\n", binary->row->id.text);
		count++;
	}
	while (count < MAX_KNOWN_IDS && read_known(earlier, id)) {
		if (find(sharing, id))
			continue;
		writer_printf(&ids, "%s\n", id);
		count++;
	}
	if (!ids.length) {
		unlink(path);
		return;
	}
	if (outfile_open(&file, path, &ignored) == 0 &&
	    file_write_all(file.fd, ids.data, ids.length) == 0)
		(void)outfile_commit(&file, &ignored);
	outfile_close(&file);
	writer_free(&ids);
}

static void refuse(struct sharing *sharing, struct shared_binary *binary, const struct diag *why)
{
	binary->shared = SHARED_NAME;
	sharing->refused++;
	fprintf(stderr, "lbrctl: %s\n", why->text);
}

void sharing_refuse(struct sharing *sharing, const struct recording_binary *binary,
		    const struct diag *why)
{
	refuse(sharing, find(sharing, key_of(binary)), why);
}

static void refuse_rivals(struct sharing *sharing)
{
	for (struct shared_binary *binary = sharing->binaries; binary; binary = binary->hh.next) {
		struct diag why;

		if (!binary->rival || binary->shared == SHARED_NOTHING)
			continue;
		diag_set(
			&why,
			"%s and %s have the same build-id but other code; push one of them with --binary",
			binary->row->path, binary->rival->path);
		refuse(sharing, binary, &why);
	}
}

static int use_note(struct sharing *sharing, const struct sender *sender, struct diag *diag)
{
	char *path = path_join(sharing->spool, KNOWN_IDS_FILE);
	FILE *note;

	if (!path)
		return diag_nomem(diag);
	note = fopen(path, "re");
	if (*sender->outage.text)
		recall_known(sharing, note);
	else
		note_known(sharing, note, path);
	if (note)
		fclose(note);
	free(path);
	return 0;
}

int sharing_decide(struct sharing *sharing, struct sender *sender, struct diag *diag)
{
	int ret;

	for (struct shared_binary *binary = sharing->binaries; binary; binary = binary->hh.next) {
		binary->shared = share_unasked(sharing, binary);
		if (binary->shared == SHARED_FILE || !binary->row->file || *sender->outage.text)
			continue;
		ret = ask_about(binary, sender, diag);
		if (ret < 0 && !sender_gives_up(sender, ret, diag))
			return ret;
	}
	ret = sharing->is_unattended && sharing->spool && sharing->binaries
		      ? use_note(sharing, sender, diag)
		      : 0;
	refuse_rivals(sharing);
	return ret;
}

int sharing_list_code(const struct sharing *sharing, struct push_header *header)
{
	for (const struct shared_binary *binary = sharing->binaries; binary;
	     binary = binary->hh.next) {
		struct unchecked_code code = { .id = binary->row->id };

		if (binary->shared >= SHARED_COUNTS)
			code.hash = code_hash_of(binary->row->file);
		if (code.hash && vec_push(&header->unchecked, code) < 0)
			return -ENOMEM;
	}
	return 0;
}

enum shared sharing_of(const struct sharing *sharing, const struct recording_binary *binary)
{
	return find(sharing, key_of(binary))->shared;
}

bool sharing_offers(const struct sharing *sharing, const struct recording_binary *binary)
{
	const struct shared_binary *all = find(sharing, key_of(binary));

	return all->shared == SHARED_FILE && all->row == binary && binary->file;
}

/* The counts of a variant that is not proven are under its bare build-id. */
static bool is_withheld(const struct sharing *sharing, const struct id *id)
{
	const struct shared_binary *binary = find(sharing, id->text);
	bool has_variant = false;

	if (binary)
		return binary->shared < SHARED_COUNTS;
	for (binary = sharing->binaries; binary; binary = binary->hh.next) {
		struct id bare = id_bare(&binary->row->id);

		if (id_equal(&bare, id) && binary->shared >= SHARED_COUNTS)
			return false;
		has_variant |= id_equal(&bare, id);
	}
	return has_variant;
}

void sharing_withhold(const struct sharing *sharing, struct trace_set *traces)
{
	vec_foreach (group, traces)
		if (is_withheld(sharing, &(*group)->key.binary))
			(*group)->traces.count = 0;
}

void sharing_print(const struct sharing *sharing)
{
	size_t withheld = 0, useless = 0;

	for (const struct shared_binary *binary = sharing->binaries; binary;
	     binary = binary->hh.next) {
		struct diag line;

		if (!binary->row->file || binary->shared == SHARED_FILE ||
		    binary->shared == SHARED_NAME)
			continue;
		withheld += binary->shared == SHARED_NOTHING;
		useless += !sharing->is_unattended;
		if (!is_hot(sharing, binary))
			continue;
		diag_set(&line, "%s has %.0f%% of the samples, and its file stays on this host",
			 binary->row->path, percent_of(binary->samples, sharing->samples));
		fprintf(stderr, "%s\n", line.text);
	}
	if (withheld)
		fprintf(stderr, "binaries left out as unknown and under %d%% of the samples: %zu\n",
			SHARING_MIN_PERCENT, withheld);
	if (useless)
		fprintf(stderr,
			"files not uploaded, as they lack symbols or BAT and have under %d%% of the samples: %zu\n",
			SHARING_MIN_PERCENT, useless);
}

void sharing_free(struct sharing *sharing)
{
	hash_free(sharing->binaries, free);
}
