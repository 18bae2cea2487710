#include "store/name_table.h"

enum {
	MAX_NAMES = 64,
	TRIM_BINARIES = 4096,
};

#define IS_KNOWN(id) \
	"(EXISTS (SELECT 1 FROM series WHERE series.binary_id = " id ")" \
	" OR EXISTS (SELECT 1 FROM files WHERE files.binary_id = " id "))"

void name_table_add(struct sql *sql, const struct store_name *name, int64_t added)
{
	if (!name->text[0])
		return;
	if (name->kind == STORE_PROGRAM)
		sql_run(sql,
			"INSERT INTO programs (binary_id, name, added) SELECT $1, $2, $3"
			" WHERE " IS_KNOWN(
				"$1") " ON CONFLICT (binary_id) DO UPDATE"
				      " SET name = excluded.name, added = $3"
				      " WHERE programs.name <> excluded.name AND programs.added <= $3",
			sql_text(name->binary.text), sql_text(name->text), sql_int(added));
	else
		sql_run(sql,
			"INSERT INTO names (binary_id, name, added, kind) SELECT $1, $2, $3, $4"
			" WHERE " IS_KNOWN(
				"$1") " AND (SELECT count(*) FROM names WHERE binary_id = $1) < $5"
				      " ON CONFLICT DO NOTHING",
			sql_text(name->binary.text), sql_text(name->text), sql_int(added),
			sql_int(name->kind), sql_int(MAX_NAMES));
}

static int compare_names(const void *left, const void *right)
{
	const struct store_name *a = left, *b = right;
	int order = id_compare(a, b);

	order = order ? order : COMPARE(a->kind, b->kind);
	return order ? order : strcmp(a->text, b->text);
}

void name_table_add_all(struct sql *sql, struct store_name_list *names, int64_t now)
{
	vec_sort(names, compare_names);
	vec_foreach (name, names)
		if (name == names->items || compare_names(name - 1, name))
			name_table_add(sql, name, now);
}

static void query_names(struct sql *sql, const struct id *binary)
{
	const struct store_selection selection = { .binary = binary };

	sql_query(sql,
		  "SELECT binary_id, kind, name, added FROM names WHERE binary_id BETWEEN $1 AND $2"
		  " UNION ALL SELECT binary_id, $3, name, added FROM programs"
		  " WHERE binary_id BETWEEN $1 AND $2 ORDER BY 1, 2, 3",
		  SELECTED_IDS(&selection), sql_int(STORE_PROGRAM));
}

static struct store_name take_name(struct sql *sql)
{
	struct store_name name = { .kind = (enum store_name_kind)sql_get_int(sql, 1) };

	sql_copy_text(sql, 0, name.binary.text, sizeof(name.binary.text));
	sql_copy_text(sql, 2, name.text, sizeof(name.text));
	return name;
}

int store_list_names(struct store *store, const struct id *binary, struct store_name_list *out,
		     struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_LOOKUP, diag);
	struct store_name_list names = { 0 };

	for (query_names(&sql, binary); sql_next(&sql);)
		sql_allocated(&sql, vec_push(&names, take_name(&sql)) == 0);
	if (sql_end(&sql) < 0)
		vec_free(&names);
	else
		*out = names;
	return sql.error;
}

void name_table_copy(struct sql *source, struct sql *target)
{
	for (query_names(source, NULL); !target->error && sql_next(source);) {
		struct store_name name = take_name(source);

		name_table_add(target, &name, sql_get_int(source, 3));
	}
}

void name_table_forget(struct sql *sql, const struct id *binary)
{
	sql_run(sql, "DELETE FROM names WHERE binary_id = $1", sql_text(binary->text));
	sql_run(sql, "DELETE FROM programs WHERE binary_id = $1", sql_text(binary->text));
}

#define TRIM(table) \
	"DELETE FROM " table " WHERE binary_id IN (SELECT binary_id FROM " table " AS named" \
	" WHERE NOT " IS_KNOWN("named.binary_id") " LIMIT $1)"

void name_table_trim(struct sql *sql)
{
	sql_run(sql, TRIM("names"), sql_int(TRIM_BINARIES));
	sql_run(sql, TRIM("programs"), sql_int(TRIM_BINARIES));
}
