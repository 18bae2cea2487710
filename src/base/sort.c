#include "base/sort.h"

#include "base/pages.h"
#include "base/parallel.h"
#include "base/vec.h"

enum {
	MAX_DIGIT_BITS = 11,
	INSERTION_MAX = 48,
	/* Texts that agree this far are compared whole, which bounds the recursion. */
	MAX_TEXT_DEPTH = 512,
	/* Fewer texts are sorted sooner than a thread starts. */
	PARALLEL_TEXTS = 4096,
	PREFETCH_AHEAD = 16,
};

static void insertion_sort(struct sort_pair *pairs, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		struct sort_pair pair = pairs[i];
		size_t at = i;

		for (; at && pairs[at - 1].key > pair.key; at--)
			pairs[at] = pairs[at - 1];
		pairs[at] = pair;
	}
}

/* The bits that it takes to write @number; one for 0. */
static unsigned width_of(uint64_t number)
{
	return 64 - (unsigned)__builtin_clzll(number | 1);
}

/* Items are @words long, and begin with their key. Sorts by the bits in @varying, and returns
 * whichever of @from and @to holds the result. */
static inline __attribute__((always_inline)) uint64_t *
sort_items(uint64_t *from, uint64_t *to, size_t count, size_t words, uint64_t varying)
{
	unsigned span = width_of(varying >> __builtin_ctzll(varying));
	/* Digits are equal, and a short list does not pay for more buckets than it has items. */
	unsigned most = MAX(MIN(width_of(count), MAX_DIGIT_BITS), 1);
	unsigned bits = howmany(span, MAX(howmany(span, most), 1));
	const uint64_t mask = ((uint64_t)1 << bits) - 1;
	size_t next[1 << MAX_DIGIT_BITS];

	/* Bits in which all keys agree cost no pass. */
	while (varying) {
		int shift = __builtin_ctzll(varying);
		uint64_t *filled = to;

		memset(next, 0, sizeof(*next) << bits);
		for (size_t i = 0; i < count; i++)
			next[from[words * i] >> shift & mask]++;
		for (size_t digit = 0, total = 0; digit <= mask; digit++) {
			size_t size = next[digit];

			next[digit] = total;
			total += size;
		}
		for (size_t i = 0; i < count; i++)
			memcpy(to + words * next[from[words * i] >> shift & mask]++,
			       from + words * i, words * sizeof(*to));
		to = from;
		from = filled;
		varying &= ~(mask << shift);
	}
	return from;
}

/* What varies of a key fits in one word with its value. That halves the traffic, and the other half
 * of the array is the spare room. */
static void sort_packed(struct sort_pair *pairs, size_t count, uint64_t varying,
			unsigned value_bits)
{
	uint64_t *words = (uint64_t *)pairs, *sorted, *upper = words + count;
	uint64_t common = pairs->key & ~varying, value_mask = ((uint64_t)1 << value_bits) - 1;

	for (size_t i = 0; i < count; i++)
		words[i] = (words[2 * i] & varying) << value_bits | words[2 * i + 1];
	sorted = sort_items(words, upper, count, 1, varying << value_bits);
	if (sorted != upper)
		memcpy(upper, sorted, count * sizeof(*upper));
	for (size_t i = 0; i < count; i++) {
		uint64_t word = upper[i];

		words[2 * i] = common | word >> value_bits;
		words[2 * i + 1] = word & value_mask;
	}
}

static int sort_wide(struct sort_pair *pairs, size_t count, uint64_t varying)
{
	uint64_t *spare = reallocarray(NULL, count, sizeof(*pairs));

	if (!spare)
		return -ENOMEM;
	pages_prefer_huge(spare, count * sizeof(*pairs));
	if (sort_items((uint64_t *)pairs, spare, count, 2, varying) == spare)
		memcpy(pairs, spare, count * sizeof(*pairs));
	free(spare);
	return 0;
}

int sort_pairs(struct sort_pair *pairs, size_t count)
{
	uint64_t varying = 0, values = 0;
	bool is_sorted = true;

	if (count <= INSERTION_MAX) {
		insertion_sort(pairs, count);
		return 0;
	}
	for (size_t i = 1; i < count; i++) {
		varying |= pairs[i].key ^ pairs[0].key;
		values |= pairs[i].value;
		is_sorted &= pairs[i - 1].key <= pairs[i].key;
	}
	values |= pairs[0].value;
	if (is_sorted)
		return 0;
	if (width_of(varying) + width_of(values) > 64)
		return sort_wide(pairs, count, varying);
	sort_packed(pairs, count, varying, width_of(values));
	return 0;
}

/* The next eight bytes of a text, as a number that orders them; zeros after its end. */
static uint64_t text_key(const char *text)
{
	uint64_t key = 0;

	for (int shift = 56; shift >= 0 && *text; shift -= 8)
		key |= (uint64_t)(uint8_t)*text++ << shift;
	return key;
}

static int compare_texts(const void *left, const void *right, void *context)
{
	const struct sort_pair *a = left, *b = right;
	const char *const *texts = context;
	int order = strcmp(texts[a->value], texts[b->value]);

	return order ? order : COMPARE(a->key, b->key);
}

/* Pairs whose texts agree in their first `depth` bytes. */
struct stretch {
	struct sort_pair *pairs;
	size_t count;
	const char *const *texts;
	size_t depth;
};

VEC_STRUCT(stretches, struct stretch);

/* Mangled names share long prefixes, which a sort by comparison would read again and again. With
 * @later, the stretches that the next eight bytes leave undecided are only added to that. */
static int sort_stretch(const struct stretch *stretch, struct stretches *later)
{
	const char *const *texts = stretch->texts;
	struct sort_pair *pairs = stretch->pairs;
	size_t count = stretch->count, depth = stretch->depth;

	if (count <= INSERTION_MAX || depth >= MAX_TEXT_DEPTH) {
		for (size_t i = 0; i < count; i++)
			pairs[i].key = i;
		qsort_r(pairs, count, sizeof(*pairs), compare_texts, (void *)texts);
		return 0;
	}
	for (size_t i = 0; i < count; i++) {
		__builtin_prefetch(texts[pairs[MIN(i + PREFETCH_AHEAD, count - 1)].value] + depth);
		pairs[i].key = text_key(texts[pairs[i].value] + depth);
	}
	if (sort_pairs(pairs, count) < 0)
		return -ENOMEM;
	for (size_t first = 0, end = 0; first < count; first = end) {
		struct stretch equal;

		while (end < count && pairs[end].key == pairs[first].key)
			end++;
		if (end - first == 1 || !(pairs[first].key & 0xff))
			continue;
		equal = (struct stretch){ pairs + first, end - first, texts, depth + 8 };
		if ((later ? vec_push(later, equal) : sort_stretch(&equal, NULL)) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int sort_one_stretch(void *stretches, size_t index, unsigned worker UNUSED)
{
	return sort_stretch((const struct stretch *)stretches + index, NULL);
}

int sort_by_text(struct sort_pair *pairs, size_t count, const char *const *texts)
{
	const struct stretch all = { pairs, count, texts, 0 };
	struct stretches later = { 0 };
	int ret = count > 1 ? sort_stretch(&all, count >= PARALLEL_TEXTS ? &later : NULL) : 0;

	if (ret == 0)
		ret = parallel_for(later.count, sort_one_stretch, later.items);
	vec_free(&later);
	return ret;
}

const struct sort_pair *sort_pairs_find(const struct sort_pair *pairs, size_t count, uint64_t key)
{
	size_t below = count_up_to(pairs, count, key, key);

	return below && pairs[below - 1].key == key ? &pairs[below - 1] : NULL;
}
