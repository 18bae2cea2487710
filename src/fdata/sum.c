#include "fdata/sum.h"

#include "base/hash.h"
#include "base/parallel.h"

enum {
	/* A block stays in the cache from the kernel's copy to the last look at it. */
	BLOCK_BYTES = 128 << 10,
	MIN_SLOTS = 1024,
	/* So many digits cannot pass COUNT_MAX. */
	SAFE_DIGITS = 18,
};

#define MAX_KEYS ((size_t)1 << 31)
#define KEY_NONE UINT32_MAX

struct key {
	size_t start; /* in the sum's text, where a line feed follows it */
	uint32_t length;
	uint32_t hash;
};

struct counts {
	uint64_t mispreds, count;
};

struct new_line {
	const char *text;
	uint64_t number;
};

/* What one thread has to itself. */
struct tally {
	VEC(struct counts) counts; /* by key; the newest keys may be missing */
	VEC(struct new_line) new_lines;
	char *buffer;
	uint64_t lines; /* of the current file */
	uint32_t guess; /* the key that the next line is expected to have */
};

struct fdata_sum {
	struct fdata_header header;
	pthread_rwlock_t lock; /* over all but the tallies' own contents */
	struct writer text;
	VEC(struct key) keys;
	uint32_t *slots;   /* the index of a key, or KEY_NONE */
	size_t slot_count; /* a power of two, and at least twice the keys */
	uint64_t seed;
	struct tally *tallies[PARALLEL_MAX_WORKERS];
	unsigned tally_count; /* those from here on are NULL */
};

static int grow_slots(struct fdata_sum *sum)
{
	size_t count = MAX(2 * sum->slot_count, MIN_SLOTS);
	uint32_t *slots = reallocarray(NULL, count, sizeof(*slots));

	if (!slots)
		return -ENOMEM;
	memset(slots, 0xff, count * sizeof(*slots));
	for (uint32_t i = 0; i < sum->keys.count; i++) {
		size_t at = sum->keys.items[i].hash & (count - 1);

		while (slots[at] != KEY_NONE)
			at = (at + 1) & (count - 1);
		slots[at] = i;
	}
	free(sum->slots);
	sum->slots = slots;
	sum->slot_count = count;
	return 0;
}

struct fdata_sum *fdata_sum_new(const struct fdata_header *header)
{
	struct fdata_sum *sum = calloc(1, sizeof(*sum));

	if (!sum)
		return NULL;
	sum->header = *header;
	sum->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
	sum->seed = (uintptr_t)sum;
	if (grow_slots(sum) < 0) {
		free(sum);
		return NULL;
	}
	return sum;
}

void fdata_sum_free(struct fdata_sum *sum)
{
	if (!sum)
		return;
	for (unsigned i = 0; i < sum->tally_count; i++) {
		struct tally *tally = sum->tallies[i];

		if (!tally)
			continue;
		vec_free(&tally->counts);
		vec_free(&tally->new_lines);
		free(tally->buffer);
		free(tally);
	}
	pthread_rwlock_destroy(&sum->lock);
	writer_free(&sum->text);
	vec_free(&sum->keys);
	free(sum->slots);
	free(sum);
}

const struct fdata_header *fdata_sum_header(const struct fdata_sum *sum)
{
	return &sum->header;
}

static struct word key_text(const struct fdata_sum *sum, size_t index)
{
	return (struct word){ sum->text.data + sum->keys.items[index].start,
			      sum->keys.items[index].length };
}

static uint32_t hash_key(const struct fdata_sum *sum, struct word text)
{
	return (uint32_t)hash_bytes(sum->seed, text.text, text.length);
}

/* The slot that holds the key, or the empty one where it belongs. */
static uint32_t *find_slot(const struct fdata_sum *sum, struct word text, uint32_t hash)
{
	for (size_t at = hash;; at++) {
		uint32_t *slot = &sum->slots[at & (sum->slot_count - 1)];
		const struct key *key;

		if (*slot == KEY_NONE)
			return slot;
		key = &sum->keys.items[*slot];
		if (key->hash == hash && key->length == text.length &&
		    memcmp(sum->text.data + key->start, text.text, text.length) == 0)
			return slot;
	}
}

/* Gives the tally a count for each key. */
static int extend_counts(const struct fdata_sum *sum, struct tally *tally)
{
	size_t missing = sum->keys.count - tally->counts.count;

	if (!missing)
		return 0;
	if (vec_reserve(&tally->counts, missing) < 0)
		return -ENOMEM;
	memset(tally->counts.items + tally->counts.count, 0, missing * sizeof(struct counts));
	tally->counts.count += missing;
	return 0;
}

static inline void counts_add(struct counts *sum, struct counts part)
{
	sum->mispreds = count_add(sum->mispreds, part.mispreds);
	sum->count = count_add(sum->count, part.count);
}

/* Reads digits and the byte @last after them. Returns what follows, or NULL for anything else. */
static inline const char *scan_count(const char *text, char last, uint64_t *out)
{
	const char *at = text;
	uint64_t value = 0;

	for (; (unsigned char)(*at - '0') <= 9; at++)
		value = value * 10 + (unsigned char)(*at - '0');
	*out = value;
	return *at == last && (size_t)(at - text - 1) < SAFE_DIGITS ? at + 1 : NULL;
}

static inline bool has_mispreds(const struct fdata_sum *sum, const char *line)
{
	return fdata_shape_of(&sum->header, *line) == FDATA_BRANCH;
}

/* Counts the line, which starts with the key @index, if the rest is spelled as programs write it.
 * Returns the next line, or NULL. */
static inline const char *count_line(const struct fdata_sum *sum, struct tally *tally,
				     const char *line, uint32_t index)
{
	const char *at = line + sum->keys.items[index].length;
	struct counts counts = { 0 };

	if (has_mispreds(sum, line))
		at = scan_count(at, ' ', &counts.mispreds);
	if (at)
		at = scan_count(at, '\n', &counts.count);
	if (at)
		counts_add(&tally->counts.items[index], counts);
	return at;
}

static inline bool starts_with_key(const struct fdata_sum *sum, const char *line, const char *end,
				   uint32_t index)
{
	struct word key;

	if (index >= sum->keys.count)
		return false;
	key = key_text(sum, index);
	return key.length < (size_t)(end - line) && memcmp(line, key.text, key.length) == 0;
}

static const char *skip_digits_back(const char *start, const char *at)
{
	while (at > start && (unsigned char)(at[-1] - '0') <= 9)
		at--;
	return at;
}

/* The key that the line has before its counts, or KEY_NONE. */
static uint32_t look_up(const struct fdata_sum *sum, const char *line, const char *end)
{
	const char *at = skip_digits_back(line, memchr(line, '\n', (size_t)(end - line)));
	struct word key;

	if (at > line && has_mispreds(sum, line))
		at = skip_digits_back(line, at - 1);
	key = (struct word){ line, (size_t)(at - line) };
	return *find_slot(sum, key, hash_key(sum, key));
}

/* Counts the lines whose keys are known, and lists the others. The lock is held for reading. */
static int count_known_lines(const struct fdata_sum *sum, struct tally *tally, const char *line,
			     const char *end)
{
	uint64_t number = tally->lines;
	uint32_t guess = tally->guess;

	if (extend_counts(sum, tally) < 0)
		return -ENOMEM;
	tally->new_lines.count = 0;
	while (line < end) {
		uint32_t index =
			starts_with_key(sum, line, end, guess) ? guess : look_up(sum, line, end);
		const char *next = index == KEY_NONE ? NULL : count_line(sum, tally, line, index);

		number++;
		if (likely(next)) {
			guess = index + 1;
			line = next;
			continue;
		}
		if (vec_push(&tally->new_lines, (struct new_line){ line, number }) < 0)
			return -ENOMEM;
		line_take(&line, end);
	}
	tally->lines = number;
	tally->guess = guess;
	return 0;
}

/* The key is written where it would stay, and taken back if it is known. */
static int add_record(struct fdata_sum *sum, struct tally *tally, const struct fdata_record *record)
{
	struct key key = { .start = sum->text.length };
	struct word text;
	uint32_t *slot;

	if (sum->keys.count == MAX_KEYS)
		return -ENOMEM;
	if (2 * sum->keys.count >= sum->slot_count && grow_slots(sum) < 0)
		return -ENOMEM;
	fdata_write_key(record, &sum->text);
	writer_bytes(&sum->text, "\n", 1);
	if (sum->text.error || vec_reserve(&sum->keys, 1) < 0)
		return -ENOMEM;
	key.length = (uint32_t)(sum->text.length - 1 - key.start);
	text = (struct word){ sum->text.data + key.start, key.length };
	key.hash = hash_key(sum, text);
	slot = find_slot(sum, text, key.hash);
	if (*slot == KEY_NONE) {
		*slot = (uint32_t)sum->keys.count;
		sum->keys.items[sum->keys.count++] = key;
	} else {
		sum->text.length = key.start;
	}
	if (extend_counts(sum, tally) < 0)
		return -ENOMEM;
	counts_add(&tally->counts.items[*slot], (struct counts){ record->mispreds, record->count });
	return 0;
}

/* The lock is held for writing. */
static int add_new_lines(struct fdata_sum *sum, struct tally *tally, const char *end,
			 struct diag *diag)
{
	vec_foreach (line, &tally->new_lines) {
		struct fdata_record record;
		int ret =
			fdata_parse_line(line_take(&line->text, end), &sum->header, &record, diag);

		if (ret < 0)
			return diag_wrap(diag, ret, "line %" PRIu64, line->number);
		if (record.shape != FDATA_NO_RECORD && add_record(sum, tally, &record) < 0)
			return diag_nomem(diag);
	}
	return 0;
}

/* Adds the whole lines from @text to @end. */
static int add_block(struct fdata_sum *sum, struct tally *tally, const char *text, const char *end,
		     struct diag *diag)
{
	int ret;

	pthread_rwlock_rdlock(&sum->lock);
	ret = count_known_lines(sum, tally, text, end);
	pthread_rwlock_unlock(&sum->lock);
	if (ret < 0)
		return diag_nomem(diag);
	if (!tally->new_lines.count)
		return 0;
	pthread_rwlock_wrlock(&sum->lock);
	ret = add_new_lines(sum, tally, end, diag);
	pthread_rwlock_unlock(&sum->lock);
	return ret;
}

static struct tally *tally_of(struct fdata_sum *sum, unsigned worker)
{
	struct tally *tally = sum->tallies[worker];

	if (!tally) {
		tally = calloc(1, sizeof(*tally));
		pthread_rwlock_wrlock(&sum->lock);
		sum->tallies[worker] = tally;
		sum->tally_count = MAX(sum->tally_count, worker + 1);
		pthread_rwlock_unlock(&sum->lock);
	}
	/* One byte more ends the text for functions that scan strings. */
	if (tally && !tally->buffer)
		tally->buffer = malloc(FDATA_MAX_LINE_BYTES + BLOCK_BYTES + 1);
	return tally && tally->buffer ? tally : NULL;
}

/* Reads up to BLOCK_BYTES, and none at the end of the file. */
static ssize_t read_block(struct fdata_source *source, char *buffer)
{
	size_t length = MIN(source->head_length, BLOCK_BYTES);

	if (!length)
		return TEMP_FAILURE_RETRY(read(source->fd, buffer, BLOCK_BYTES));
	memcpy(buffer, source->head, length);
	source->head = (const char *)source->head + length;
	source->head_length -= length;
	return (ssize_t)length;
}

/* @rest is what follows the file's last line feed. */
static int check_end(struct word rest, uint64_t number, struct diag *diag)
{
	rest = word_trim(rest);
	if (memchr(rest.text, '\r', rest.length))
		return diag_fail(diag, -EINVAL,
				 "line %" PRIu64 ": lines must end in LF, not CR alone", number);
	if (word_take(&rest).length)
		return diag_fail(diag, -EINVAL,
				 "line %" PRIu64
				 ": the file is cut off before a line feed; add one "
				 "if the line is whole, or else remove the line",
				 number);
	return 0;
}

int fdata_sum_read(struct fdata_sum *sum, unsigned worker, const struct fdata_source *source,
		   struct diag *diag)
{
	struct tally *tally = tally_of(sum, worker);
	struct fdata_source unread = *source;
	struct word rest; /* the start of a line, at the start of the buffer */

	if (!tally)
		return diag_nomem(diag);
	rest = (struct word){ tally->buffer, 0 };
	tally->lines = tally->guess = 0;
	while (rest.length <= FDATA_MAX_LINE_BYTES) {
		char *fresh = tally->buffer + rest.length, *feed;
		ssize_t got = read_block(&unread, fresh);
		int ret;

		if (got < 0)
			return diag_errno(diag, "cannot read");
		if (!got)
			return check_end(rest, tally->lines + 1, diag);
		fresh[got] = '\0';
		rest.length += (size_t)got;
		feed = memrchr(fresh, '\n', (size_t)got);
		if (!feed)
			continue;
		ret = add_block(sum, tally, tally->buffer, feed + 1, diag);
		if (ret < 0)
			return ret;
		rest.length = (size_t)(fresh + got - (feed + 1));
		memmove(tally->buffer, feed + 1, rest.length);
	}
	return diag_fail(diag, -EINVAL, "line %" PRIu64 ": it is over %d MiB long",
			 tally->lines + 1, FDATA_MAX_LINE_BYTES >> 20);
}

size_t fdata_sum_size(const struct fdata_sum *sum)
{
	return sum->keys.count;
}

static struct counts total_of(const struct fdata_sum *sum, size_t index)
{
	struct counts total = { 0 };

	for (unsigned i = 0; i < sum->tally_count; i++)
		if (sum->tallies[i] && index < sum->tallies[i]->counts.count)
			counts_add(&total, sum->tallies[i]->counts.items[index]);
	return total;
}

struct fdata_record fdata_sum_record(const struct fdata_sum *sum, size_t index)
{
	struct counts total = total_of(sum, index);
	struct fdata_record record;

	fdata_parse_key(key_text(sum, index), &sum->header, &record);
	record.mispreds = total.mispreds;
	record.count = total.count;
	return record;
}

/* No key is the start of another, so lines are in the order of their keys. */
static int compare_keys(const void *a, const void *b, void *sum)
{
	struct word left = key_text(sum, *(const uint32_t *)a);
	struct word right = key_text(sum, *(const uint32_t *)b);

	return memcmp(left.text, right.text, MIN(left.length, right.length));
}

static void write_record(const struct fdata_sum *sum, size_t index, struct writer *out)
{
	struct counts total = total_of(sum, index);
	struct word key = key_text(sum, index);
	char *at = writer_reserve(out, key.length + (size_t)2 * (PUT_NUMBER_MAX + 1));

	if (!at)
		return;
	at = mempcpy(at, key.text, key.length);
	if (has_mispreds(sum, key.text)) {
		at = put_decimal(at, total.mispreds);
		*at++ = ' ';
	}
	at = put_decimal(at, total.count);
	*at++ = '\n';
	writer_commit(out, at);
}

int fdata_sum_write(const struct fdata_sum *sum, struct writer *out)
{
	uint32_t *order = reallocarray(NULL, sum->keys.count + 1, sizeof(*order));

	if (!order)
		return -ENOMEM;
	for (uint32_t i = 0; i < sum->keys.count; i++)
		order[i] = i;
	qsort_r(order, sum->keys.count, sizeof(*order), compare_keys, (void *)sum);
	for (size_t i = 0; i < sum->keys.count; i++)
		write_record(sum, order[i], out);
	free(order);
	return 0;
}
