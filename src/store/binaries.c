/* binaries.c - which binaries the store knows, by a file or by traces. */
#include "store/id_list.h"
#include "store/internal.h"

enum {
	PAGE_BINARIES = 4096,
	/* What a row is about, if not a file in some role. */
	ROW_PROGRAM = -4,
	ROW_SONAME = -3,
	ROW_FILE_NAME = -2,
	ROW_TRACES = -1,
};

/* A binary's rows stand together: its names, the oldest first, and then its files by role. */
#define SELECT_BINARIES(condition) \
	"SELECT binary_id, role, bytes, hash, rank, added, name, soname, code_hash FROM files" \
	" WHERE " condition \
	" UNION ALL SELECT binary_id, -1, 0, 0, 0, 0, NULL, NULL, 0 FROM series WHERE " condition \
	" GROUP BY binary_id" \
	" UNION ALL SELECT binary_id, -2 - kind, 0, 0, 0, added, name, NULL, 0 FROM names WHERE " condition \
	" UNION ALL SELECT binary_id, -4, 0, 0, 0, 0, name, NULL, 0 FROM programs WHERE " condition \
	" ORDER BY 1, 2, 6, 7"

/* '-' sorts before the digits, so no longer build-id lies among the variants. */
#define SELECT_FAMILY SELECT_BINARIES("binary_id BETWEEN $1 AND $1 || '-" LAST_ID "'")

#define NAMED "SELECT binary_id FROM names WHERE name = $1"

static void query_binaries(struct sql *sql, enum store_match match, const char *text)
{
	if (match == STORE_MATCH_BUILD_ID) {
		sql_query(sql, SELECT_FAMILY, sql_text(text));
		return;
	}
	if (match == STORE_MATCH_NAME) {
		sql_query(sql, SELECT_BINARIES("binary_id IN (" NAMED ")"), sql_text(text));
		return;
	}
	if (match == STORE_MATCH_PROGRAM) {
		sql_query(sql,
			  SELECT_BINARIES(
				  "binary_id IN (SELECT binary_id FROM programs WHERE name = $1"
				  " UNION " NAMED " AND NOT EXISTS (SELECT 1 FROM programs"
				  " WHERE programs.binary_id = names.binary_id))"),
			  sql_text(text));
		return;
	}
	sql_query(sql, SELECT_BINARIES("binary_id BETWEEN $1 AND $2"), sql_text(text),
		  sql_text(text));
}

static void take_row(struct sql *sql, struct store_binary *binary)
{
	int64_t role = sql_get_int(sql, 1);

	if (role == ROW_PROGRAM)
		sql_copy_text(sql, 6, binary->program, sizeof(binary->program));
	if (role == STORE_CODE || (role == ROW_FILE_NAME && !binary->name[0]))
		sql_copy_text(sql, 6, binary->name, sizeof(binary->name));
	if (role == STORE_CODE || (role == ROW_SONAME && !binary->soname[0]))
		sql_copy_text(sql, role == STORE_CODE ? 7 : 6, binary->soname,
			      sizeof(binary->soname));
	binary->has_traces |= role == ROW_TRACES;
	if (role < 0 || role >= STORE_ROLES)
		return;
	binary->files[role] = (struct store_file){
		.bytes = sql_get_uint(sql, 2),
		.hash = sql_get_uint(sql, 3),
		.rank = (uint32_t)sql_get_int(sql, 4),
		.code_hash = sql_get_uint(sql, 8),
		.added = sql_get_int(sql, 5),
	};
}

/* Names may outlast their binary for a while. */
static void keep_if_known(struct sql *sql, const struct store_binary *binary,
			  struct store_binary_list *list)
{
	if (binary->has_traces || binary->files[STORE_CODE].bytes ||
	    binary->files[STORE_COMPANION].bytes)
		sql_allocated(sql, vec_push(list, *binary) == 0);
}

/* Takes the rows of SELECT_BINARIES(), and ends the transaction. */
static int take_binaries(struct sql *sql, struct store_binary_list *out)
{
	struct store_binary_list list = { 0 };
	struct store_binary binary = { 0 };

	while (sql_next(sql)) {
		struct id id;

		sql_copy_text(sql, 0, id.text, sizeof(id.text));
		if (!id_equal(&id, &binary.id)) {
			keep_if_known(sql, &binary, &list);
			binary = (struct store_binary){ .id = id };
		}
		take_row(sql, &binary);
	}
	keep_if_known(sql, &binary, &list);
	if (sql_end(sql) < 0)
		vec_free(&list);
	else
		*out = list;
	return sql->error;
}

int store_list_binaries(struct store *store, enum store_match match, const char *text,
			struct store_binary_list *out, struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_LOOKUP, diag);

	query_binaries(&sql, match, text);
	return take_binaries(&sql, out);
}

int store_list_families(struct store *store, struct id *ids, size_t count,
			struct store_binary_list *out, struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_LOOKUP, diag);
	struct id_list list = { 0 };
	int ret;

	id_list_query_binaries(&sql, &list, SELECT_FAMILY, ids, id_sort_unique(ids, count));
	ret = take_binaries(&sql, out);
	id_list_free(&list);
	return ret;
}

struct store_binary *store_binary_in(const struct store_binary_list *list, const struct id *id)
{
	return vec_find(list, id, id_compare);
}

int store_page_binaries(struct store *store, const struct id *after, struct store_binary_list *out,
			struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_READ, diag);
	struct id last = { 0 };

	sql_query(&sql,
		  "SELECT max(binary_id) FROM (SELECT * FROM (SELECT DISTINCT binary_id FROM series"
		  " WHERE binary_id > $1 ORDER BY 1 LIMIT $2) AS traced UNION SELECT * FROM"
		  " (SELECT DISTINCT binary_id FROM files WHERE binary_id > $1 ORDER BY 1 LIMIT $2)"
		  " AS filed ORDER BY 1 LIMIT $2) AS page",
		  sql_text(after->text), sql_int(PAGE_BINARIES));
	if (sql_next(&sql))
		sql_copy_text(&sql, 0, last.text, sizeof(last.text));
	sql_query(&sql, SELECT_BINARIES("binary_id > $1 AND binary_id <= $2"),
		  sql_text(after->text), sql_text(last.text));
	return take_binaries(&sql, out);
}

int store_find_binary(struct store *store, const struct id *id, struct store_binary *out,
		      struct diag *diag)
{
	struct store_binary_list list = { 0 };
	int ret = store_list_binaries(store, STORE_MATCH_ID, id->text, &list, diag);

	if (ret < 0)
		return ret;
	if (!list.count)
		return diag_fail(diag, -ENOENT, "no binary with id %s is known", id->text);
	*out = list.items[0];
	vec_free(&list);
	return 0;
}
