#include "ctl/spool.h"

#include "base/file.h"
#include "base/outfile.h"
#include "base/text.h"

/* Files are named "NUMBER.batch" and "ID@NAME.elf". Any other is left alone. */
#define BATCH_SUFFIX ".batch"
#define BINARY_SUFFIX ".elf"

enum {
	BLOCK_BYTES = 4096
};

struct entry {
	char name[NAME_MAX + 1];
	uint64_t bytes;
	bool is_batch;
};

struct spool {
	const char *dir;
	int fd;
	uint64_t max_bytes, bytes;
	uint64_t next_number;
	VEC(struct entry) entries; /* batches are oldest first; a dropped entry has no name */
};

struct contents {
	void *data;
	size_t length;
};

static bool has_suffix(const char *name, const char *suffix)
{
	return *name && ends_with(name + 1, strlen(name + 1), suffix);
}

static int add_entry(struct spool *spool, const char *name, uint64_t bytes, struct diag *diag)
{
	struct entry entry = { .bytes = roundup(bytes, BLOCK_BYTES),
			       .is_batch = has_suffix(name, BATCH_SUFFIX) };

	snprintf(entry.name, sizeof(entry.name), "%s", name);
	if (vec_push(&spool->entries, entry) < 0)
		return diag_nomem(diag);
	spool->bytes += entry.bytes;
	if (entry.is_batch)
		spool->next_number = MAX(spool->next_number, strtoull(name, NULL, 10) + 1);
	return 0;
}

/* @why is NULL for what has been delivered. */
static int remove_entry(struct spool *spool, struct entry *entry, const char *why,
			struct diag *diag)
{
	struct diag message;

	if (unlinkat(spool->fd, entry->name, 0) < 0)
		return diag_errno(diag, "cannot remove %s/%s", spool->dir, entry->name);
	if (why) {
		diag_set(&message, "dropped %s/%s: %s", spool->dir, entry->name, why);
		fprintf(stderr, "%s\n", message.text);
	}
	spool->bytes -= entry->bytes;
	entry->name[0] = '\0';
	return 0;
}

static int list_file(struct spool *spool, const char *name, struct diag *diag)
{
	struct stat status;
	int ret;

	if (!(has_suffix(name, BATCH_SUFFIX) ||
	      (has_suffix(name, BINARY_SUFFIX) && strchr(name, '@'))) ||
	    fstatat(spool->fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
		return 0;
	ret = add_entry(spool, name, (uint64_t)status.st_size, diag);
	if (ret < 0 || time(NULL) - status.st_mtime <= SPOOL_MAX_AGE_S)
		return ret;
	return remove_entry(spool, &spool->entries.items[spool->entries.count - 1],
			    "it has waited for more than three days", diag);
}

static int list_files(struct spool *spool, struct diag *diag)
{
	struct dirent **names;
	int ret = 0, count = scandirat(spool->fd, ".", &names, NULL, alphasort);

	if (count < 0)
		return diag_errno(diag, "cannot list %s", spool->dir);
	for (int i = 0; i < count && ret == 0; i++)
		ret = list_file(spool, names[i]->d_name, diag);
	for (int i = 0; i < count; i++)
		free(names[i]);
	free(names);
	return ret;
}

int spool_open(const char *dir, uint64_t max_bytes, struct spool **out, struct diag *diag)
{
	struct spool *spool = malloc(sizeof(*spool));
	int ret;

	if (!spool)
		return diag_nomem(diag);
	*spool = (struct spool){ .dir = dir, .fd = -1, .max_bytes = max_bytes };
	if (mkdir(dir, 0700) == 0 || errno == EEXIST)
		spool->fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (spool->fd < 0 || flock(spool->fd, LOCK_EX) < 0)
		ret = diag_errno(diag, "cannot use the spool %s", dir);
	else
		ret = list_files(spool, diag);
	if (ret < 0)
		spool_close(spool);
	else
		*out = spool;
	return ret;
}

void spool_close(struct spool *spool)
{
	if (!spool)
		return;
	if (spool->fd >= 0)
		close(spool->fd);
	vec_free(&spool->entries);
	free(spool);
}

static int map_file(const char *path, struct contents *out, struct diag *diag)
{
	int ret = 0, fd = open(path, O_RDONLY | O_CLOEXEC);
	void *data = MAP_FAILED;
	struct stat status;

	if (fd >= 0 && fstat(fd, &status) == 0)
		data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (data == MAP_FAILED)
		ret = diag_errno(diag, "cannot read %s", path);
	else
		*out = (struct contents){ data, (size_t)status.st_size };
	if (fd >= 0)
		close(fd);
	return ret;
}

static int send_batch(const char *path, struct sender *sender, struct diag *diag)
{
	struct contents batch;
	int ret = map_file(path, &batch, diag);

	if (ret < 0)
		return ret;
	/* The daemon would wait for the rest. */
	if (!ends_with(batch.data, batch.length, "\nEND\n"))
		ret = diag_fail(diag, -EINVAL, "it is cut short");
	else
		ret = sender_send_kept(sender, batch.data, batch.length, diag);
	munmap(batch.data, batch.length);
	return ret;
}

static int send_binary(const char *path, struct entry entry, struct sender *sender,
		       struct diag *diag)
{
	char *name = strchr(entry.name, '@');
	struct id id;
	int ret = id_parse(entry.name, (size_t)(name - entry.name), &id, diag);

	entry.name[strlen(entry.name) - strlen(BINARY_SUFFIX)] = '\0';
	return ret < 0 ? ret : MIN(sender_upload_named(sender, path, name + 1, &id, diag), 0);
}

static int send_entry(struct spool *spool, struct entry *entry, struct sender *sender,
		      size_t *batches, struct diag *diag)
{
	char *path = path_join(spool->dir, entry->name);
	struct diag refusal;
	int ret;

	if (!path)
		return diag_nomem(diag);
	ret = entry->is_batch ? send_batch(path, sender, diag)
			      : send_binary(path, *entry, sender, diag);
	free(path);
	*batches += ret == 0 && entry->is_batch;
	if (ret == 0)
		return remove_entry(spool, entry, NULL, diag);
	refusal = *diag;
	return ret == -EINVAL || ret == -ESTALE ? remove_entry(spool, entry, refusal.text, diag)
						: ret;
}

int spool_send(struct spool *spool, struct sender *sender, struct diag *diag)
{
	size_t batches = 0, put_off = 0;
	struct diag why;
	int ret = 0;

	vec_foreach (entry, &spool->entries) {
		ret = entry->name[0] ? send_entry(spool, entry, sender, &batches, diag) : 0;
		if (ret == -EDQUOT) {
			put_off++;
			why = *diag;
			ret = 0;
		}
		if (ret < 0)
			break;
	}
	if (batches)
		fprintf(stderr, "batches sent from the spool: %zu\n", batches);
	if (put_off)
		fprintf(stderr, "batches that stay in the spool: %zu; %s\n", put_off, why.text);
	return ret;
}

/* The file appears whole, and is on disk when this returns. */
static int write_entry(struct spool *spool, const char *name, const void *data, size_t length,
		       struct diag *diag)
{
	char *path = path_join(spool->dir, name);
	struct outfile file;
	int ret;

	if (!path)
		return diag_nomem(diag);
	ret = outfile_open(&file, path, diag);
	if (ret < 0)
		goto out;
	if (file_write_all(file.fd, data, length) < 0 || fsync(file.fd) < 0) {
		ret = diag_errno(diag, "cannot write %s", path);
		goto out;
	}
	ret = outfile_commit(&file, diag);
	if (ret < 0)
		goto out;
	ret = fsync(spool->fd) < 0 ? diag_errno(diag, "cannot write %s", path)
				   : add_entry(spool, name, length, diag);
out:
	outfile_close(&file);
	free(path);
	return ret;
}

static bool has_room(const struct spool *spool, uint64_t bytes)
{
	return spool->bytes + roundup(bytes, BLOCK_BYTES) <= spool->max_bytes;
}

/* Drops binaries first, and then batches. */
static int make_room(struct spool *spool, uint64_t bytes, struct diag *diag)
{
	for (int is_batch = 0; is_batch <= 1; is_batch++) {
		vec_foreach (entry, &spool->entries) {
			int ret;

			if (!entry->name[0] || entry->is_batch != is_batch ||
			    has_room(spool, bytes))
				continue;
			ret = remove_entry(spool, entry, "the spool is full", diag);
			if (ret < 0)
				return ret;
		}
	}
	return 0;
}

int spool_keep_batch(void *context, const void *text, size_t length, struct diag *diag)
{
	struct spool *spool = context;
	char name[NAME_MAX + 1];
	int ret;

	if (length > spool->max_bytes)
		return diag_fail(diag, -EFBIG,
				 "a batch of %zu bytes is larger than the whole spool", length);
	ret = make_room(spool, length, diag);
	snprintf(name, sizeof(name), "%012" PRIu64 BATCH_SUFFIX, spool->next_number);
	return ret < 0 ? ret : write_entry(spool, name, text, length, diag);
}

int spool_keep_binary(struct spool *spool, const char *path, const char *name, const struct id *id,
		      struct diag *diag)
{
	char kept[NAME_MAX + 1];
	struct contents binary;
	int ret;

	snprintf(kept, sizeof(kept), "%s@%.100s" BINARY_SUFFIX, id->text, name);
	text_sanitize(kept);
	/* One that is there already must now last as long as the new batches. */
	if (utimensat(spool->fd, kept, NULL, 0) == 0)
		return 0;
	ret = map_file(path, &binary, diag);
	if (ret < 0)
		return ret;
	if (has_room(spool, binary.length))
		ret = write_entry(spool, kept, binary.data, binary.length, diag);
	else
		ret = diag_fail(diag, -ENOSPC, "the spool has no room for %s", path);
	munmap(binary.data, binary.length);
	return ret;
}
