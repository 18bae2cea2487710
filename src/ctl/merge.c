/* merge.c - lbrctl merge: sums fdata files, one on each core, with no binary and no daemon. */
#include "ctl/merge.h"

#include <fts.h>

#include "base/outfile.h"
#include "base/parallel.h"
#include "ctl/command.h"
#include "ctl/infile.h"

struct merge {
	const struct merge_request *request;
	struct stat output; /* of the file that is being written or replaced; or zeroed */
	VEC(char *) paths;

	pthread_mutex_t lock; /* over all that follows */
	struct fdata_sum *sum;
	struct fdata_header header;
	const char *header_path; /* a file that has this header */
	size_t failed;		 /* the first of the paths that could not be read */
	struct diag diag;
};

static int add_path(struct merge *merge, const char *path, struct diag *diag)
{
	char *copy = strdup(path);

	if (!copy || vec_push(&merge->paths, copy) < 0) {
		free(copy);
		return diag_nomem(diag);
	}
	return 0;
}

static int compare_entries(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* An earlier result in the folder would be counted a second time, so it is passed over. */
static int add_entry(struct merge *merge, const FTSENT *entry, struct diag *diag)
{
	struct stat status;

	if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR) {
		errno = entry->fts_errno;
		return diag_errno(diag, "cannot read %s", entry->fts_path);
	}
	if (stat(entry->fts_path, &status) < 0)
		return diag_errno(diag, "cannot open %s", entry->fts_path);
	if (!S_ISREG(status.st_mode) ||
	    (status.st_dev == merge->output.st_dev && status.st_ino == merge->output.st_ino))
		return 0;
	return add_path(merge, entry->fts_path, diag);
}

static int add_folder(struct merge *merge, char *path, struct diag *diag)
{
	FTS *walk = fts_open((char *[]){ path, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
			     compare_entries);
	size_t before = merge->paths.count;
	int ret = 0;

	if (!walk)
		return diag_errno(diag, "cannot read %s", path);
	for (const FTSENT *entry = fts_read(walk); entry; entry = fts_read(walk)) {
		ret = add_entry(merge, entry, diag);
		if (ret < 0)
			goto out;
	}
	if (errno)
		ret = diag_errno(diag, "cannot read %s", path);
	else if (merge->paths.count == before)
		ret = diag_fail(diag, -ENODATA, "%s holds no files to merge", path);
out:
	fts_close(walk);
	return ret;
}

static int list_files(struct merge *merge, const struct outfile *output, struct diag *diag)
{
	if (*output->target)
		(void)stat(output->target, &merge->output);
	else
		(void)fstat(output->fd, &merge->output);
	for (size_t i = 0; i < merge->request->path_count; i++) {
		char *path = merge->request->paths[i];
		struct stat status;
		bool is_folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
		int ret = is_folder ? add_folder(merge, path, diag) : add_path(merge, path, diag);

		if (ret < 0)
			return ret;
	}
	return 0;
}

static int refuse_mix(const struct merge *merge, const char *word, bool has_it, struct diag *diag)
{
	return diag_fail(diag, -EINVAL, "it %s '%s', unlike %s, so the two cannot be summed",
			 has_it ? "has" : "lacks", word, merge->header_path);
}

/* The first header to arrive makes the sum, and the others must agree. The lock is held. */
static int join_header(struct merge *merge, const struct fdata_header *header, const char *path,
		       struct diag *diag)
{
	if (!merge->sum) {
		merge->header = *header;
		merge->header_path = path;
		merge->sum = fdata_sum_new(header);
		return merge->sum ? 0 : diag_nomem(diag);
	}
	if (header->has_samples != merge->header.has_samples)
		return refuse_mix(merge, "no_lbr", header->has_samples, diag);
	if (header->is_translated != merge->header.is_translated)
		return refuse_mix(merge, "boltedcollection", header->is_translated, diag);
	if (!*header->events || strcmp(header->events, merge->header.events) == 0)
		return 0;
	if (*merge->header.events)
		return diag_fail(diag, -EINVAL,
				 "its samples are of '%s', and those of %s are of '%s', so the two "
				 "cannot be summed",
				 header->events, merge->header_path, merge->header.events);
	merge->header = *header;
	merge->header_path = path;
	return 0;
}

static int read_file(struct merge *merge, const struct infile *file, unsigned worker,
		     struct diag *diag)
{
	struct fdata_source source = infile_unread(file);
	struct fdata_header header;
	int ret;

	if (!file->stream.length)
		return diag_fail(diag, -ENODATA,
				 "line 1: the file is empty; was its process killed?");
	if (!fdata_probe(file->stream.data, file->stream.length, &header))
		return diag_fail(diag, -EINVAL,
				 "this is not fdata, which starts with no_lbr, boltedcollection or "
				 "a record such as '1 main 1a 1 foo 0 2 40'");
	if (merge->request->drops_events)
		*header.events = '\0';
	pthread_mutex_lock(&merge->lock);
	ret = join_header(merge, &header, file->name, diag);
	pthread_mutex_unlock(&merge->lock);
	return ret < 0 ? ret : fdata_sum_read(merge->sum, worker, &source, diag);
}

static int file_task(void *context, size_t index, unsigned worker)
{
	struct merge *merge = context;
	struct infile file;
	struct diag diag;
	int ret = infile_open(&file, merge->paths.items[index], &diag);

	if (ret == 0)
		ret = read_file(merge, &file, worker, &diag);
	ret = infile_close(&file, ret, &diag);
	pthread_mutex_lock(&merge->lock);
	if (ret < 0 && index < merge->failed) {
		merge->failed = index;
		merge->diag = diag;
	}
	pthread_mutex_unlock(&merge->lock);
	return ret;
}

static int write_sum(const struct merge *merge, struct outfile *file, struct diag *diag)
{
	struct writer out = writer_to_fd(&file->fd);
	int ret;

	fdata_write_header(&merge->header, &out);
	ret = fdata_sum_write(merge->sum, &out) < 0 ? diag_nomem(diag) : writer_finish(&out, diag);
	writer_free(&out);
	return ret < 0 ? ret : outfile_commit(file, diag);
}

int merge_files(const struct merge_request *request, size_t *file_count, struct diag *diag)
{
	struct merge merge = { .request = request,
			       .lock = PTHREAD_MUTEX_INITIALIZER,
			       .failed = SIZE_MAX };
	struct outfile file;
	int ret = outfile_open(&file, request->output, diag);

	if (ret < 0)
		goto out;
	ret = list_files(&merge, &file, diag);
	if (ret < 0)
		goto out;
	ret = parallel_for(merge.paths.count, file_task, &merge);
	if (ret < 0) {
		*diag = merge.diag;
		goto out;
	}
	*file_count = merge.paths.count;
	ret = write_sum(&merge, &file, diag);
out:
	fdata_sum_free(merge.sum);
	vec_foreach (path, &merge.paths)
		free(*path);
	vec_free(&merge.paths);
	outfile_close(&file);
	return ret;
}

static int run(const struct invocation *invocation, struct diag *diag)
{
	struct merge_request request = { .paths = invocation->operands,
					 .path_count = invocation->operand_count,
					 .output = invocation->output };
	size_t count;
	int ret = merge_files(&request, &count, diag);

	if (ret < 0)
		return ret;
	fprintf(stderr, "merged %zu file%s\n", count, plural(count));
	return 0;
}

const struct command command_merge = {
	.name = "merge",
	.operands = "FILE...",
	.min_operands = 1,
	.max_operands = OPERANDS_ANY,
	.summary = "sum fdata files or folders of them, with no daemon",
	.example = "merge /tmp/profiles -o app.fdata",
	.takes = TAKES_OUTPUT,
	.run = run,
};
