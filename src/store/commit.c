/* commit.c - a flush only appends: one row for each segment and each token. */
#include "base/hash.h"
#include "base/random.h"
#include "store/loss_table.h"
#include "store/name_table.h"
#include "store/rows.h"
#include "store/window.h"

enum {
	MAX_ATTEMPTS = 4
};

struct encoded {
	struct store_series series;
	struct segment_row row;
	struct writer data;
};

struct encoded_flush {
	VEC(struct encoded) segments;
	VEC(struct store_token) tokens;
	struct store_flush *whole;
};

struct store_token_key store_token_key(const struct id *binary, const char *labels,
				       const char *token)
{
	const char *const parts[] = { binary->text, labels, token };
	struct store_token_key key;
	XXH128_canonical_t canonical;
	XXH3_state_t state;

	XXH3_INITSTATE(&state);
	XXH3_128bits_reset(&state);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		XXH3_128bits_update(&state, parts[i], strlen(parts[i]) + 1);
	XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(&state));
	memcpy(key.bytes, canonical.digest, sizeof(key.bytes));
	return key;
}

static int compare_queries(const void *a, const void *b)
{
	return memcmp(*(const void *const *)a, *(const void *const *)b,
		      sizeof(struct store_token_key));
}

int store_find_tokens(struct store *store, struct store_token_query **queries, size_t count,
		      struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_LOOKUP, diag);
	VEC(struct sql_value) keys = { 0 };

	qsort(queries, count, sizeof(void *), compare_queries);
	for (size_t i = 0; i < count; i++)
		sql_allocated(&sql, vec_push(&keys, sql_blob(&queries[i]->token.key,
							     sizeof(struct store_token_key))) == 0);
	sql_query(&sql, "SELECT token, digest FROM tokens WHERE token = ANY($1)",
		  sql_list(keys.items, keys.count));
	while (sql_next(&sql)) {
		size_t length;
		const void *key = sql_get_blob(&sql, 0, &length);
		struct store_token_query **query =
			length == sizeof(struct store_token_key)
				? bsearch(&key, queries, count, sizeof(void *), compare_queries)
				: NULL;

		while (query && query > queries && compare_queries(query - 1, &key) == 0)
			query--;
		for (; query && query < queries + count && compare_queries(query, &key) == 0;
		     query++) {
			(*query)->is_stored = true;
			(*query)->token.digest = sql_get_uint(&sql, 1);
		}
	}
	vec_free(&keys);
	return sql_end(&sql);
}

static int encode_segment(const struct store_segment *segment, int64_t now, struct encoded *out,
			  struct diag *diag)
{
	struct window window = window_at(segment->first_time, now);
	int ret;

	out->series =
		(struct store_series){ .key = *segment->key, .labels = (char *)segment->labels };
	out->row.totals = (struct store_totals){
		.since = window.since,
		.until = window.until,
		.first_time = segment->first_time,
		.last_time = segment->last_time,
		.batches = segment->batches,
		.cpu = segment->cpu,
	};
	out->row.epoch = EPOCH_CURRENT;
	ret = random_bytes(&out->row.tag, sizeof(out->row.tag), diag);
	return ret < 0 ? ret : row_encode(&out->row, segment->traces, &out->data, diag);
}

static int compare_segments(const void *left, const void *right)
{
	const struct store_series *a = &((const struct encoded *)left)->series;
	const struct store_series *b = &((const struct encoded *)right)->series;
	int order = memcmp(&a->key, &b->key, sizeof(a->key));

	return order ? order : strcmp(a->labels, b->labels);
}

static int compare_tokens(const void *a, const void *b)
{
	int order = memcmp(a, b, sizeof(struct store_token_key));

	return order ? order
		     : COMPARE(((const struct store_token *)a)->is_optional,
			       ((const struct store_token *)b)->is_optional);
}

static int encode_flush(const struct store_flush *flush, int64_t now, struct encoded_flush *out,
			struct diag *diag)
{
	for (size_t i = 0; i < flush->segment_count; i++) {
		int ret;

		if (!flush->segments[i].traces->count)
			continue;
		if (vec_push(&out->segments, (struct encoded){ 0 }) < 0)
			return diag_nomem(diag);
		ret = encode_segment(&flush->segments[i], now,
				     &out->segments.items[out->segments.count - 1], diag);
		if (ret < 0)
			return ret;
	}
	for (size_t i = 0; i < flush->token_count; i++)
		if (vec_push(&out->tokens, flush->tokens[i]) < 0)
			return diag_nomem(diag);

	/* Daemons that take their row locks in one order cannot deadlock. */
	vec_sort(&out->segments, compare_segments);
	vec_sort(&out->tokens, compare_tokens);
	return 0;
}

#define INSERT_TOKEN "INSERT INTO tokens (token, digest, added) VALUES ($1, $2, $3)"

static int try_flush(struct store *store, struct encoded_flush *flush, int64_t now,
		     struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_APPEND, diag);

	vec_foreach (token, &flush->tokens)
		sql_run(&sql,
			token->is_optional ? INSERT_TOKEN " ON CONFLICT DO NOTHING" : INSERT_TOKEN,
			sql_blob(token->key.bytes, sizeof(token->key.bytes)),
			sql_uint(token->digest), sql_int(now));
	vec_foreach (segment, &flush->segments) {
		segment->row.series = &segment->series;
		row_insert(&sql, &segment->row,
			   (struct segment){ segment->data.data, segment->data.length });
	}
	name_table_add_all(&sql, &flush->whole->names, now);
	loss_table_add(&sql, &flush->whole->losses);
	if (sql_end(&sql) == -EEXIST)
		return diag_fail(diag, -EEXIST, "a token of this flush was stored meanwhile");
	return sql.error;
}

int store_commit(struct store *store, struct store_flush *flush, struct diag *diag)
{
	struct encoded_flush encoded = { .whole = flush };
	int64_t now = time(NULL);
	int ret = encode_flush(flush, now, &encoded, diag);

	if (ret < 0)
		goto out;
	/* An empty series can be deleted just as a segment is added. The next attempt creates it
	 * anew. */
	for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		ret = try_flush(store, &encoded, now, diag);
		if (ret != -ESTALE)
			goto out;
	}
	ret = -EAGAIN;
out:
	vec_foreach (segment, &encoded.segments)
		writer_free(&segment->data);
	vec_free(&encoded.segments);
	vec_free(&encoded.tokens);
	return ret;
}
