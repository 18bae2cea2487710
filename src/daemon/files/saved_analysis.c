/* A file is the references as they lie in memory, and then their XXH3, seeded with its key. */
#include "daemon/files/saved_analysis.h"

#include <dirent.h>

#include "base/file.h"
#include "base/hash.h"
#include "binary/references.h"

enum {
	MAX_FILES = 256,
	MAX_FOLDER_BYTES = 64 << 20,
	MAX_FILE_BYTES = MAX_FOLDER_BYTES / 4,
	/* Less code than this is scanned in about the time that a file is read. */
	MIN_CODE_BYTES = 256 << 10,
	NAME_SIZE = 16 + 1,
};

struct saved_file {
	char name[NAME_SIZE];
	int64_t used_ns;
	off_t bytes;
};

static struct id own_id; /* empty if it is not known */

static void identify_self(void)
{
	struct image *image;
	struct diag ignored;

	if (image_open("/proc/self/exe", &image, &ignored) < 0)
		return;
	own_id = image_id(image);
	image_close(image);
}

static bool is_worth_saving(const struct binary *binary)
{
	uint64_t bytes = 0;

	vec_foreach (section, &binary->image->sections)
		bytes += section_is_code(section) ? section->size : 0;
	return bytes >= MIN_CODE_BYTES;
}

/* Returns the folder's descriptor; or -1 if it cannot be had, or is of no use for @binary. */
static int open_folder(struct daemon *daemon, const struct binary *binary, bool makes_it)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	char path[PATH_MAX + sizeof("/analysis")];

	if (!is_worth_saving(binary))
		return -1;
	pthread_once(&once, identify_self);
	if (!*own_id.text)
		return -1;
	snprintf(path, sizeof(path), "%s/analysis", daemon->initial.store_dir);
	if (makes_it)
		mkdir(path, 0700);
	return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static uint64_t make_key(const uint64_t hashes[STORE_ROLES], char name[NAME_SIZE])
{
	uint64_t key = hash_bytes(hash_text(0, own_id.text), hashes, STORE_ROLES * sizeof(*hashes));

	snprintf(name, NAME_SIZE, "%016" PRIx64, key);
	return key;
}

static bool read_references(int fd, uint64_t key, struct references *out)
{
	struct stat status;
	size_t count;

	if (fstat(fd, &status) < 0 || status.st_size > MAX_FILE_BYTES ||
	    status.st_size % sizeof(*out->items) != sizeof(key))
		return false;
	count = (size_t)status.st_size / sizeof(*out->items);
	if (vec_reserve(out, count + 1) < 0 ||
	    read(fd, out->items, (size_t)status.st_size) != status.st_size)
		return false;
	out->count = count;
	return out->items[count].key == hash_bytes(key, out->items, count * sizeof(*out->items));
}

bool saved_analysis_load(struct daemon *daemon, const uint64_t hashes[STORE_ROLES],
			 const struct binary *binary)
{
	int folder = open_folder(daemon, binary, false), fd;
	struct references references = { 0 };
	char name[NAME_SIZE];
	bool is_sound;
	uint64_t key;

	if (folder < 0)
		return false;
	key = make_key(hashes, name);
	fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	close(folder);
	if (fd < 0)
		return false;
	is_sound = read_references(fd, key, &references);
	if (is_sound) {
		futimens(fd, NULL);
		references_adopt(binary, &references);
	}
	vec_free(&references);
	close(fd);
	return is_sound;
}

DEFINE_FALLING_ORDER(compare_latest_first, struct saved_file, used_ns)

/* Makes room for one more file of @bytes. False if it could not list them all. */
static bool make_room(DIR *folder, size_t bytes)
{
	VEC(struct saved_file) files = { 0 };
	const struct dirent *entry;
	size_t count = 1;

	for (entry = readdir(folder); entry; entry = readdir(folder)) {
		struct saved_file file;
		struct stat status;

		if (strlen(entry->d_name) != NAME_SIZE - 1 ||
		    fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		memcpy(file.name, entry->d_name, NAME_SIZE);
		file.used_ns = status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
		file.bytes = status.st_size;
		if (vec_push(&files, file) < 0)
			break;
	}
	vec_sort(&files, compare_latest_first);
	vec_foreach (file, &files) {
		bytes += (size_t)file->bytes;
		if (++count > MAX_FILES || bytes > MAX_FOLDER_BYTES)
			unlinkat(dirfd(folder), file->name, 0);
	}
	vec_free(&files);
	return !entry;
}

static void write_references(DIR *folder, const uint64_t hashes[STORE_ROLES],
			     const struct references *references)
{
	size_t bytes = references->count * sizeof(*references->items);
	char name[NAME_SIZE];
	uint64_t checksum = hash_bytes(make_key(hashes, name), references->items, bytes);
	int fd;

	if (bytes + sizeof(checksum) > MAX_FILE_BYTES ||
	    !make_room(folder, bytes + sizeof(checksum)))
		return;
	unlinkat(dirfd(folder), name, 0);
	fd = openat(dirfd(folder), name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return;
	if (file_write_all(fd, references->items, bytes) < 0 ||
	    file_write_all(fd, &checksum, sizeof(checksum)) < 0)
		unlinkat(dirfd(folder), name, 0);
	close(fd);
}

void saved_analysis_save(struct daemon *daemon, const uint64_t hashes[STORE_ROLES],
			 const struct binary *binary)
{
	/* Two that made room at once would both count on it. */
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	int fd = open_folder(daemon, binary, true);
	DIR *folder;

	if (fd < 0)
		return;
	folder = fdopendir(fd);
	if (!folder) {
		close(fd);
		return;
	}
	pthread_mutex_lock(&lock);
	write_references(folder, hashes, references_of(binary));
	pthread_mutex_unlock(&lock);
	closedir(folder);
}
