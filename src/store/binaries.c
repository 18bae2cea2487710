/* binaries.c - which binaries the store knows, by a file or by traces. */
#include "store/internal.h"

/* A row for each file, in the order of roles, and one with role -1 if there are traces. */
#define SELECT_BINARIES(condition) \
	"SELECT binary_id, role, bytes, hash, rank, added, name, soname FROM files" \
	" WHERE " condition \
	" UNION ALL SELECT binary_id, -1, 0, 0, 0, 0, NULL, NULL FROM series WHERE " condition \
	" GROUP BY binary_id ORDER BY 1, 2"

static void query_binaries(struct sql *sql, enum store_match match, const char *text,
			   char last[static ID_TEXT_SIZE + 2])
{
	if (match == STORE_MATCH_NAME) {
		sql_query(sql,
			  SELECT_BINARIES("binary_id IN (SELECT binary_id FROM files"
					  " WHERE name = $1 OR soname = $1)"),
			  sql_text(text));
		return;
	}
	/* '-' sorts before the digits, so no longer build-id lies among the variants. */
	snprintf(last, ID_TEXT_SIZE + 2, "%.*s%s", ID_TEXT_SIZE - 1,
		 match == STORE_MATCH_ALL ? LAST_ID : text,
		 match == STORE_MATCH_BUILD_ID ? "-" LAST_ID : "");
	sql_query(sql, SELECT_BINARIES("binary_id BETWEEN $1 AND $2"),
		  sql_text(match == STORE_MATCH_ALL ? FIRST_ID : text), sql_text(last));
}

static void take_row(struct sql *sql, struct store_binary *binary)
{
	int64_t role = sql_get_int(sql, 1);

	if (role < 0 || role >= STORE_ROLES) {
		binary->has_traces = true;
		return;
	}
	if (!binary->files[STORE_CODE].bytes) {
		sql_copy_text(sql, 6, binary->name, sizeof(binary->name));
		sql_copy_text(sql, 7, binary->soname, sizeof(binary->soname));
	}
	binary->files[role] = (struct store_file){
		.bytes = sql_get_uint(sql, 2),
		.hash = sql_get_uint(sql, 3),
		.rank = (uint32_t)sql_get_int(sql, 4),
		.added = sql_get_int(sql, 5),
	};
}

int store_list_binaries(struct store *store, enum store_match match, const char *text,
			struct store_binary_list *out, struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_LOOKUP, diag);
	struct store_binary_list list = { 0 };
	struct store_binary *current = NULL;
	char last[ID_TEXT_SIZE + 2];

	if (match != STORE_MATCH_NAME || text[0])
		query_binaries(&sql, match, text, last);
	while (sql_next(&sql)) {
		struct store_binary binary = { 0 };

		sql_copy_text(&sql, 0, binary.id.text, sizeof(binary.id.text));
		if (!current || !id_equal(&current->id, &binary.id)) {
			if (!sql_allocated(&sql, vec_push(&list, binary) == 0))
				break;
			current = &list.items[list.count - 1];
		}
		take_row(&sql, current);
	}
	if (sql_end(&sql) < 0)
		vec_free(&list);
	else
		*out = list;
	return sql.error;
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
