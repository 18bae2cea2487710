#include "perf/identify.h"

#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

enum {
	PERF_ID_DIGITS = 40
};

enum proof {
	PROOF_AGAINST,
	PROOF_PATH_ONLY,
	PROOF_NONE,
	PROOF_FOR,
	PROOF_ORIGINAL,
};

static bool is_after(struct timespec time, struct timespec ended)
{
	if (!ended.tv_sec)
		return false;
	return time.tv_sec != ended.tv_sec ? time.tv_sec > ended.tv_sec
					   : time.tv_nsec > ended.tv_nsec;
}

bool identify_has_build_id(const struct image *image, const struct id *recorded)
{
	return strncmp(image->build_id.text, recorded->text, PERF_ID_DIGITS) == 0;
}

/* File systems hand a freed inode number to the next file, with a new generation. */
static bool is_other_generation(const char *file, uint64_t recorded)
{
	int fd = recorded ? open(file, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
	long generation = 0;
	bool differs;

	if (fd < 0)
		return false;
	differs = ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 &&
		  (uint32_t)generation != (uint32_t)recorded;
	close(fd);
	return differs;
}

/* On btrfs, overlayfs and their like, stat() makes up device numbers that differ from the recorded
 * ones. A tmpfs has such a number too, but its own, and each counts its inodes from 1. */
static bool is_same_device(const struct file_identity *identity, const char *file,
			   const struct stat *status)
{
	struct statfs system;

	if (status->st_dev == identity->device)
		return true;
	return major(status->st_dev) == 0 && statfs(file, &system) == 0 &&
	       system.f_type != TMPFS_MAGIC;
}

bool identify_same_inode(const struct file_identity *identity, const char *file,
			 const struct stat *status)
{
	return identity->inode && status->st_ino == identity->inode &&
	       is_same_device(identity, file, status) &&
	       !is_other_generation(file, identity->generation);
}

/* `cp -p` over a file keeps its inode and brings an old mtime, so only the ctime shows it. That of
 * a file that is no longer at its path tells only of the move. */
static bool may_be_other_variant(const struct object *object, const char *file,
				 const struct stat *status, const struct image *image,
				 struct timespec ended)
{
	return image->is_bolted && strcmp(file, object->path) == 0 &&
	       is_after(status->st_ctim, ended);
}

static enum proof weigh(const struct object *object, const char *file, const struct stat *status,
			const struct image *image, struct timespec ended)
{
	const struct id *recorded = object_build_id(object);
	bool id_settles = recorded && !image->is_bolted;
	bool has_inode = object->identity.inode && object->host != HOST_OTHER;
	bool is_rewritten = is_after(status->st_mtim, ended);

	if (recorded && !identify_has_build_id(image, recorded))
		return PROOF_AGAINST;
	if (strcmp(file, object->held.path) == 0)
		return is_after(status->st_mtim, object->held.modified) ||
				       is_after(object->held.modified, status->st_mtim)
			       ? PROOF_AGAINST
			       : PROOF_ORIGINAL;
	if (has_inode && identify_same_inode(&object->identity, file, status)) {
		if (is_rewritten)
			return id_settles ? PROOF_FOR : PROOF_AGAINST;
		if (may_be_other_variant(object, file, status, image, ended))
			return PROOF_NONE;
		return is_after(status->st_ctim, ended) ? PROOF_FOR : PROOF_ORIGINAL;
	}
	if (!has_inode) {
		if (id_settles)
			return PROOF_FOR;
		if (!recorded && object->host != HOST_THIS)
			return PROOF_PATH_ONLY;
		return is_rewritten || object->is_deleted ? PROOF_AGAINST : PROOF_NONE;
	}
	/* perf lists the id of whatever is at the path when it ends. So the id vouches for a copy
	 * on another disk or a later one, but not for a file that arrived while perf ran. */
	if (id_settles &&
	    (status->st_dev != object->identity.device || is_after(status->st_ctim, ended)))
		return PROOF_FOR;
	return PROOF_AGAINST;
}

static int try_file(const struct object *object, const char *file, struct timespec ended,
		    struct found_file *out)
{
	struct image *image;
	struct stat status;
	struct diag diag;
	enum proof proof;
	int ret;

	if (stat(file, &status) < 0 || !S_ISREG(status.st_mode))
		return FATE_FILE_MISSING;
	ret = image_open(file, &image, &diag);
	if (ret < 0)
		return ret == -ENOMEM ? ret : FATE_FILE_UNUSABLE;
	proof = image->has_code ? weigh(object, file, &status, image, ended) : PROOF_AGAINST;
	if (proof < PROOF_NONE) {
		image_close(image);
		return proof == PROOF_AGAINST ? FATE_FILE_CHANGED : FATE_FILE_UNPROVEN;
	}
	out->image = image;
	out->file = strdup(file);
	out->is_proven = proof >= PROOF_FOR;
	out->is_original = proof == PROOF_ORIGINAL;
	if (out->file)
		return FATE_KEPT;
	found_file_free(out);
	return -ENOMEM;
}

/* The other places where the file may be. Returns false after the last. */
static bool other_place(const struct object *object, unsigned attempt, char *file, size_t size)
{
	const struct id *id = object_build_id(object);
	const char *home = getenv("HOME");

	if (attempt == 0)
		snprintf(file, size, "/proc/%" PRIu32 "/root/%s", object->pid, object->path);
	else if (attempt == 1)
		snprintf(file, size, "/proc/%" PRIu32 "/exe", object->pid);
	else if (attempt == 2)
		snprintf(file, size, "/proc/%" PRIu32 "/map_files/%" PRIx64 "-%" PRIx64,
			 object->pid, object->start, object->end);
	else if (attempt == 3 && id && home)
		snprintf(file, size, "%s/.debug/.build-id/%.2s/%s/elf", home, id->text,
			 id->text + 2);
	else
		return false;
	return true;
}

int identify_file(const struct object *object, struct timespec ended, struct found_file *out)
{
	char file[2 * PATH_MAX];
	int fate;

	if (object->held.path[0])
		return try_file(object, object->held.path, ended, out);
	fate = try_file(object, object->path, ended, out);
	for (unsigned attempt = 0;
	     fate > FATE_KEPT && other_place(object, attempt, file, sizeof(file)); attempt++) {
		int ret = try_file(object, file, ended, out);

		/* The PID may be another process's by now, so here a file needs proof. */
		if (ret == FATE_KEPT && !out->is_proven)
			found_file_free(out);
		else if (ret <= FATE_KEPT)
			fate = ret;
	}
	return fate;
}

void found_file_free(struct found_file *found)
{
	image_close(found->image);
	free(found->file);
	*found = (struct found_file){ 0 };
}

static enum target_match match_by_name(const struct object *object,
				       const struct recording_target *target)
{
	const char *recorded = basename(object->path), *name = basename(target->path);
	size_t length = strlen(recorded);

	if (strcmp(name, recorded) == 0)
		return TARGET_BY_NAME;
	if (starts_with(name, recorded) && name[length] == '.')
		return TARGET_BY_STEM;
	return TARGET_NONE;
}

/* Asks the file that the object was, if it is still there. */
static int prove_target(const struct object *object, struct timespec ended,
			const struct recording_target *target, struct found_file *found)
{
	int ret = try_file(object, target->path, ended, found);
	bool is_vouched = ret == FATE_KEPT && found->is_proven;
	struct diag ignored;
	struct id id;

	if (ret < 0 || found->is_original)
		return ret < 0 ? ret : PROOF_FOR;
	found_file_free(found);
	ret = identify_file(object, ended, found);
	if (ret < 0)
		return ret;
	if (found->is_original && image_check_layout(found->image, target->image, &ignored) < 0)
		return PROOF_AGAINST;
	if (is_vouched || ret != FATE_KEPT)
		return is_vouched ? PROOF_FOR : PROOF_NONE;
	id = image_id(found->image);
	if (id_equal(&id, &target->id))
		return PROOF_FOR;
	return found->is_proven || object_build_id(object) ? PROOF_AGAINST : PROOF_NONE;
}

/* The kernel is no file, so only its build-id can speak against a vmlinux. */
static enum target_match match_kernel(const struct object *object,
				      const struct recording_target *target)
{
	const struct id *recorded = object_build_id(object);

	if (!recorded || target->ignores_build_id || identify_has_build_id(target->image, recorded))
		return TARGET_SAME;
	return TARGET_OTHER_BUILD;
}

int identify_as_target(const struct object *object, struct timespec ended,
		       const struct recording_target *target, struct found_file *found)
{
	const struct id *recorded = object_build_id(object);
	bool has_id = recorded && identify_has_build_id(target->image, recorded);
	enum target_match by_name = match_by_name(object, target);
	int proof = PROOF_AGAINST;

	if (target->image->is_kernel)
		return object->kind == OBJECT_FILE ? TARGET_NONE
						   : (int)match_kernel(object, target);
	if (has_id || !recorded)
		proof = prove_target(object, ended, target, found);
	if (proof == PROOF_NONE && has_id && !target->image->is_bolted)
		return TARGET_SAME;
	if (proof < 0)
		return proof;
	if (proof == PROOF_FOR)
		return TARGET_SAME;
	if (proof == PROOF_AGAINST && !target->ignores_build_id)
		return has_id || by_name ? TARGET_OTHER_BUILD : TARGET_NONE;
	if (has_id)
		return by_name ? TARGET_BY_BUILD_ID_AND_NAME : TARGET_BY_BUILD_ID;
	return by_name == TARGET_BY_STEM && !target->ignores_build_id ? TARGET_NONE : (int)by_name;
}

static uint64_t image_span(const struct image *image)
{
	uint64_t low = UINT64_MAX, high = 0;

	vec_foreach (segment, &image->segments) {
		low = MIN(low, segment->address);
		high = MAX(high, segment->address + segment->memory_size);
	}
	return high > low ? high - low : 1;
}

uint64_t identify_memory_span(const struct object *object, const struct recording_target *target)
{
	struct found_file found = { 0 };
	/* A file that cannot be found yet may be once its build-id is read. Code reaches no further
	 * than this, short of the large code model. */
	uint64_t span = INT32_MAX;

	if (target)
		return image_span(target->image);
	if (identify_file(object, (struct timespec){ 0 }, &found) == FATE_KEPT)
		span = image_span(found.image);
	found_file_free(&found);
	return span;
}
