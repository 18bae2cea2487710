#include "trace/preagg.h"

#include "base/parallel.h"
#include "trace/map.h"
#include "trace/parser.h"
#include "trace/protocol.h"

enum {
	BLOCK_BYTES = 128 << 10,
	/* Less than this is parsed sooner than a thread starts. */
	BYTES_PER_WORKER = 512 << 10,
	/* Up to here a worker only sorts, once. A longer file repeats itself, and is summed as it
	 * is read. */
	SORT_MAX_TRACES = 256 << 10,
	TYPICAL_LINE_BYTES = 24,
	/* Nearly always, this many fit in PROTOCOL_MAX_SEGMENT_BYTES. */
	SEGMENT_TRACES = 1536,
	RECORD_MAX_BYTES = 2 + 5 * (PUT_NUMBER_MAX + 1),
};

/* Workers take turns to read a block of whole lines, and then parse it on their own. */
struct reading {
	const struct preagg_source *source;
	pthread_mutex_t lock; /* over all that follows */
	size_t head_used;
	bool is_over;
	char rest[2 * PARSER_MAX_LINE_BYTES]; /* the start of the next block's first line */
	size_t rest_length;
	struct parser_events events;
	VEC(uint64_t) block_lines; /* for each block, the lines that were parsed */

	int error;
	size_t bad_block; /* SIZE_MAX if the error is about no line */
	struct diag diag;
};

struct block_parser {
	struct reading *reading;
	struct parser parser;
	VEC(struct trace_map) sums; /* for each of the parser's groups, once the file is long */
};

/* Of several bad lines the first is reported, whichever worker finds its own sooner. */
static void note_error(struct reading *reading, int error, size_t block, const struct diag *diag)
{
	reading->is_over = true;
	if (reading->error && reading->bad_block <= block)
		return;
	reading->error = error;
	reading->bad_block = block;
	reading->diag = *diag;
}

/* Fills @buffer to BLOCK_BYTES, or to the end of the file. */
static int fill(struct reading *reading, char *buffer, size_t *length, struct diag *diag)
{
	const struct preagg_source *source = reading->source;
	size_t head = MIN(source->head_length - reading->head_used, BLOCK_BYTES - *length);

	if (head)
		memcpy(buffer + *length, (const char *)source->head + reading->head_used, head);
	reading->head_used += head;
	*length += head;
	while (*length < BLOCK_BYTES && !reading->is_over) {
		ssize_t got = read(source->fd, buffer + *length, BLOCK_BYTES - *length);

		if (got < 0 && errno != EINTR)
			return diag_errno(diag, "cannot read");
		reading->is_over = got == 0;
		*length += (size_t)MAX(got, 0);
	}
	return 0;
}

/* Gives the next lines in @buffer, which has room for a line feed after BLOCK_BYTES. */
static int read_block(struct reading *reading, char *buffer, size_t *out, struct diag *diag)
{
	size_t length = reading->rest_length, whole;
	const char *feed;
	int ret;

	memcpy(buffer, reading->rest, length);
	ret = fill(reading, buffer, &length, diag);
	if (ret < 0)
		return ret;
	if (vec_push(&reading->block_lines, 0) < 0)
		return diag_nomem(diag);
	feed = memrchr(buffer, '\n', length);
	whole = feed ? (size_t)(feed + 1 - buffer) : 0;
	/* The last line needs no line feed, and one that is too long is the parser's to refuse. */
	if (whole < length && (reading->is_over || length - whole > sizeof(reading->rest))) {
		buffer[length++] = '\n';
		whole = length;
	}
	reading->rest_length = length - whole;
	memcpy(reading->rest, buffer + whole, reading->rest_length);
	*out = whole;
	return 0;
}

static int sum_groups(struct block_parser *worker)
{
	const struct trace_set *set = &worker->parser.set;

	if (!worker->sums.count && trace_set_size(set) < SORT_MAX_TRACES)
		return 0;
	for (size_t i = 0; i < set->count; i++) {
		if ((i == worker->sums.count &&
		     vec_push(&worker->sums, (struct trace_map){ 0 }) < 0) ||
		    trace_map_add(&worker->sums.items[i], &set->items[i]->traces) < 0)
			return -ENOMEM;
		set->items[i]->traces.count = 0;
	}
	return 0;
}

/* Gives each group its sums back, and frees the maps. */
static int return_sums(struct block_parser *worker, int ret)
{
	for (size_t i = 0; i < worker->sums.count; i++) {
		struct trace_list *traces = &worker->parser.set.items[i]->traces, empty = *traces;
		struct trace_map *map = &worker->sums.items[i];

		if (ret == 0)
			ret = trace_map_sort(map);
		*traces = map->traces;
		map->traces = empty;
		trace_map_free(map);
	}
	vec_free(&worker->sums);
	return ret;
}

static int parse_block(struct block_parser *worker, const char *text, size_t length,
		       struct diag *diag)
{
	struct parser *parser = &worker->parser;
	const char *end = text + length;
	int ret = parser_feed(parser, &text, end, diag);

	if (ret < 0)
		return ret;
	if (ret == PARSER_AT_WORD) {
		struct word line = line_take(&text, end);

		parser->lines++;
		return parser_refuse_word(word_take(&line), diag);
	}
	return sum_groups(worker) < 0 ? diag_nomem(diag) : 0;
}

/* Called and left with the lock held. */
static void take_block(struct block_parser *worker, char *buffer)
{
	struct reading *reading = worker->reading;
	size_t block = reading->block_lines.count, length = 0;
	struct diag diag;
	int ret = read_block(reading, buffer, &length, &diag);

	if (ret < 0) {
		note_error(reading, ret, SIZE_MAX, &diag);
		return;
	}
	worker->parser.lines = 0;
	worker->parser.events = reading->events;
	/* An E record bears on later blocks, so they wait for any block that may have one. */
	if (memchr(buffer, 'E', length)) {
		ret = parse_block(worker, buffer, length, &diag);
		reading->events = worker->parser.events;
	} else {
		pthread_mutex_unlock(&reading->lock);
		ret = parse_block(worker, buffer, length, &diag);
		pthread_mutex_lock(&reading->lock);
	}
	reading->block_lines.items[block] = worker->parser.lines;
	if (ret < 0)
		note_error(reading, ret, block, &diag);
}

static int work(void *workers, size_t index, unsigned unused UNUSED)
{
	struct block_parser *worker = (struct block_parser *)workers + index;
	struct reading *reading = worker->reading;
	char *buffer = malloc(BLOCK_BYTES + 1);
	int ret;

	if (!buffer)
		return -ENOMEM;
	pthread_mutex_lock(&reading->lock);
	while (!reading->is_over)
		take_block(worker, buffer);
	worker->parser.events = reading->events;
	ret = reading->error;
	pthread_mutex_unlock(&reading->lock);
	free(buffer);
	ret = return_sums(worker, ret);
	if (ret < 0)
		return ret;
	ret = parser_finish(&worker->parser);
	return ret < 0 ? ret : trace_set_normalize(&worker->parser.set);
}

/* A pipe may be as long as any file. */
static size_t expected_bytes(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? (size_t)status.st_size
								  : SIZE_MAX;
}

static int report(const struct reading *reading, struct diag *diag)
{
	uint64_t line = 0;

	*diag = reading->diag;
	if (reading->bad_block == SIZE_MAX)
		return reading->error;
	for (size_t block = 0; block <= reading->bad_block; block++)
		line += reading->block_lines.items[block];
	return diag_wrap(diag, reading->error, "line %" PRIu64, line);
}

int preagg_read(const struct preagg_source *source, struct trace_set *set,
		struct preagg_totals *totals, struct diag *diag)
{
	struct reading reading = { .source = source, .lock = PTHREAD_MUTEX_INITIALIZER };
	size_t bytes = expected_bytes(source->fd);
	size_t count = MIN(bytes / BYTES_PER_WORKER + 1, parallel_workers());
	struct block_parser *workers = calloc(count, sizeof(*workers));
	int ret;

	if (!workers)
		return diag_nomem(diag);
	for (size_t i = 0; i < count; i++) {
		workers[i].reading = &reading;
		if (source->binary)
			workers[i].parser.own.id = *source->binary;
		/* Growing the list step by step would touch twice the memory. */
		parser_expect(&workers[i].parser,
			      MIN(bytes / count / TYPICAL_LINE_BYTES, SORT_MAX_TRACES) +
				      BLOCK_BYTES / 8);
	}
	ret = parallel_for(count, work, workers);
	if (ret < 0)
		goto out;
	for (size_t i = 0; i < count; i++) {
		struct parser *parser = &workers[i].parser;

		ret = trace_set_absorb(set, &parser->set);
		if (ret < 0)
			goto out;
		if (totals) {
			totals->records += parser->records;
			totals->foreign += parser->foreign;
		}
	}
out:
	for (size_t i = 0; i < count; i++)
		parser_clear(&workers[i].parser);
	if (ret < 0)
		ret = reading.error ? report(&reading, diag) : diag_nomem(diag);
	vec_free(&reading.block_lines);
	free(workers);
	return ret;
}

static char *put_address(char *at, uint64_t address)
{
	*at++ = ' ';
	return put_hex(at, address);
}

static char *put_count(char *at, uint64_t count)
{
	*at++ = ' ';
	return put_decimal(at, count);
}

static char *put_branch_alone(char *at, const struct trace *trace, uint64_t count)
{
	*at++ = 'B';
	at = put_address(put_address(at, trace->branch), trace->from);
	return put_count(put_count(at, count), trace->mispreds);
}

static char *put_branch(char *at, const struct trace *trace, enum preagg_dialect dialect)
{
	if (trace->to == TRACE_NONE && !trace->is_return)
		return put_branch_alone(at, trace, trace->count);
	*at++ = trace->is_return ? 'R' : 'T';
	at = put_address(put_address(put_address(at, trace->branch), trace->from), trace->to);
	at = put_count(at, trace->count);
	if (!trace->mispreds)
		return at;
	if (dialect == PREAGG_LBRD)
		return put_count(at, trace->mispreds);
	*at++ = '\n';
	return put_branch_alone(at, trace, 0);
}

static char *put_sample(char *at, const struct trace *trace, enum trace_kind kind)
{
	static const char letters[] = {
		[TRACE_SAMPLES] = 'S', [TRACE_MEMORY] = 'M', [TRACE_OUTCOMES] = 'O'
	};

	*at++ = letters[kind];
	at = put_address(at, trace->from);
	if (kind != TRACE_SAMPLES)
		at = put_address(at, trace->to);
	return put_count(at, trace->count);
}

static void write_event(const struct trace_key *key, struct writer *out)
{
	if (key->event[0])
		writer_printf(out, "E %s\n", key->event);
}

void preagg_write(const struct trace_key *key, const struct trace *traces, size_t count,
		  enum preagg_dialect dialect, struct writer *out)
{
	if (trace_kind_is_auxiliary(key->kind) && dialect == PREAGG_PERF2BOLT)
		return;
	write_event(key, out);
	for (size_t i = 0; i < count; i++) {
		char *at = writer_reserve(out, (size_t)2 * RECORD_MAX_BYTES);

		if (!at)
			return;
		at = key->kind == TRACE_BRANCHES ? put_branch(at, &traces[i], dialect)
						 : put_sample(at, &traces[i], key->kind);
		*at++ = '\n';
		writer_commit(out, at);
	}
}

void preagg_write_segments(const struct trace_key *key, const struct trace *traces, size_t count,
			   struct writer *out)
{
	struct writer segment = { 0 };
	size_t most = SEGMENT_TRACES;

	write_event(key, out);
	for (size_t done = 0; done < count && !out->error;) {
		size_t taken = MIN(count - done, most);

		segment.length = 0;
		if (segment_encode(traces + done, taken, &segment) == 0 &&
		    segment.length > PROTOCOL_MAX_SEGMENT_BYTES) {
			most = taken / 2;
			continue;
		}
		writer_printf(out, "SEGMENT %s %zu\n", trace_kind_name(key->kind), segment.length);
		writer_append(out, &segment);
		writer_text(out, "\n");
		done += taken;
	}
	writer_free(&segment);
}
