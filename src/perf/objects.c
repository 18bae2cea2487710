#include "perf/objects.h"

#include "base/hash.h"

struct path_entry {
	UT_hash_handle hh;
	struct id listed_id;
	uint64_t inode;
	bool is_shared; /* by several files: one was replaced, or they are in containers */
	char path[];
};

/* Zeroed before it is filled, since it is hashed with its padding. */
struct object_key {
	const struct path_entry *path;
	struct file_identity identity;
	const struct labelled_traces *labelled;
};

struct object_entry {
	struct object object;
	struct object_key key;
	UT_hash_handle hh;
};

static int too_many(struct diag *diag)
{
	return diag_fail(diag, -E2BIG, "the recording names more than %d files", OBJECTS_MAX);
}

static int intern_path(struct objects *objects, const char *path, struct path_entry **out,
		       struct diag *diag)
{
	size_t length = strlen(path);
	struct path_entry *entry;

	if (length > OBJECT_MAX_PATH_BYTES)
		return diag_fail(diag, -EINVAL, "a path is over %d bytes long",
				 OBJECT_MAX_PATH_BYTES);
	HASH_FIND(hh, objects->by_path, path, length, entry);
	if (!entry) {
		if (HASH_COUNT(objects->by_path) == OBJECTS_MAX)
			return too_many(diag);
		entry = calloc(1, sizeof(*entry) + length + 1);
		if (!entry)
			return diag_nomem(diag);
		memcpy(entry->path, path, length + 1);
		HASH_ADD_KEYPTR(hh, objects->by_path, entry->path, length, entry);
		if (!hash_holds(entry)) {
			free(entry);
			return diag_nomem(diag);
		}
	}
	*out = entry;
	return 0;
}

static void free_entry(struct object_entry *entry)
{
	vec_free(&entry->object.ranges);
	free(entry->object.path);
	free(entry);
}

size_t object_path_length(const char *path, size_t length)
{
	static const char mark[] = " (deleted)";

	return ends_with(path, length, mark) ? length - strlen(mark) : length;
}

static struct object_entry *add_entry(struct objects *objects, const struct object_key *key)
{
	const char *path = key->path->path;
	size_t length = object_path_length(path, strlen(path));
	struct object_entry *entry = calloc(1, sizeof(*entry));

	if (!entry)
		return NULL;
	memcpy(&entry->key, key, sizeof(*key));
	entry->object = (struct object){ .number = (uint32_t)objects->all.count + 1,
					 .identity = key->identity,
					 .path = strndup(path, length),
					 .is_deleted = path[length] };
	if (entry->object.path && vec_reserve(&objects->all, 1) == 0)
		HASH_ADD(hh, objects->by_key, key, sizeof(*key), entry);
	if (!hash_holds(entry)) {
		free_entry(entry);
		return NULL;
	}
	objects->all.items[objects->all.count++] = &entry->object;
	return entry;
}

static int intern_key(struct objects *objects, const struct object_key *key, struct object **out,
		      struct diag *diag)
{
	struct object_entry *entry;

	HASH_FIND(hh, objects->by_key, key, sizeof(*key), entry);
	if (!entry && objects->all.count == OBJECTS_MAX)
		return too_many(diag);
	if (!entry)
		entry = add_entry(objects, key);
	if (!entry)
		return diag_nomem(diag);
	*out = &entry->object;
	return 0;
}

int objects_intern(struct objects *objects, const char *path, const struct file_identity *identity,
		   struct object **out, struct diag *diag)
{
	struct path_entry *known;
	struct object_key key;
	int ret = intern_path(objects, path, &known, diag);

	if (ret < 0)
		return ret;
	if (identity->inode) {
		known->is_shared |= known->inode && known->inode != identity->inode;
		known->inode = identity->inode;
	}
	memset(&key, 0, sizeof(key));
	key.path = known;
	key.identity.device = identity->device;
	key.identity.inode = identity->inode;
	key.identity.generation = identity->generation;
	key.identity.build_id = identity->build_id;
	return intern_key(objects, &key, out, diag);
}

int objects_copy(struct objects *objects, struct object *object, struct labelled_traces *set,
		 struct object **out, struct diag *diag)
{
	struct object *original = object->original ? object->original : object;
	struct object_key key;
	int ret;

	memcpy(&key, &((struct object_entry *)original)->key, sizeof(key));
	key.labelled = set;
	ret = intern_key(objects, &key, out, diag);
	if (ret < 0 || !set)
		return ret;
	(*out)->original = original;
	(*out)->labelled = set;
	return 0;
}

int object_add_range(struct object *object, struct mapped_range range)
{
	vec_foreach (known, &object->ranges)
		if (known->offset == range.offset && known->size == range.size)
			return 0;
	return object->ranges.count < OBJECT_MAX_RANGES ? vec_push(&object->ranges, range) : 0;
}

int objects_list_id(struct objects *objects, const char *path, const struct id *id,
		    struct diag *diag)
{
	struct path_entry *known;
	int ret = intern_path(objects, path, &known, diag);

	if (ret < 0)
		return ret;
	known->is_shared |= known->listed_id.text[0] && !id_equal(&known->listed_id, id);
	known->listed_id = *id;
	return 0;
}

const struct id *object_build_id(const struct object *object)
{
	const struct path_entry *known = ((const struct object_entry *)object)->key.path;

	if (object->identity.build_id.text[0])
		return &object->identity.build_id;
	return known->listed_id.text[0] && !known->is_shared ? &known->listed_id : NULL;
}

void objects_free(struct objects *objects)
{
	hash_free(objects->by_key, free_entry);
	hash_free(objects->by_path, free);
	vec_free(&objects->all);
}
