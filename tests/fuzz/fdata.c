/* Reads the input as fdata. What is accepted must come back the same from being written and read
 * again, and must give normal traces that resolve on a real binary: this program's own file. */
#include "fuzz.h"

#include "fdata/retrace.h"
#include "profile/resolve.h"

/* NULL if the text is refused. */
static struct fdata_sum *sum_of(const void *text, size_t length, struct writer *written)
{
	static int nothing = -1;
	struct fdata_header header;
	struct fdata_sum *sum;
	struct diag diag;

	if (nothing < 0)
		nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
	if (!fdata_probe(text, length, &header))
		return NULL;
	sum = fdata_sum_new(&header);
	assert(sum);
	if (fdata_sum_read(sum, 0, &(struct fdata_source){ nothing, text, length }, &diag) < 0) {
		fdata_sum_free(sum);
		return NULL;
	}
	fdata_write_header(&header, written);
	if (fdata_sum_write(sum, written) < 0)
		abort();
	return sum;
}

static void retrace(const struct fdata_sum *sum)
{
	static struct binary *binary;
	struct retrace_totals totals = { 0 };
	struct trace_set set = { 0 };
	struct profile profile = { 0 };
	struct fit fit = { 0 };
	struct resolve_request request;
	struct diag diag;

	if (!binary && binary_open("/proc/self/exe", NULL, &binary, &diag) < 0)
		abort();
	if (fdata_retrace(sum, binary, &(struct id){ "" }, &set, &totals) < 0)
		abort();
	if (!set.count)
		return;
	request = (struct resolve_request){ .binary = binary,
					    .kind = set.items[0]->key.kind,
					    .traces = &set.items[0]->traces };
	if (resolve(&request, &profile, &fit) < 0)
		abort();
	/* The runs are made to fit, whatever the counts. */
	assert(fit.impossible_runs <= 0 && fit.reversed_runs <= 0);
	profile_free(&profile);
	trace_set_free(&set);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct writer first = { 0 }, second = { 0 };
	struct fdata_sum *sum = sum_of(data, size, &first);

	if (sum && first.length) {
		fdata_sum_free(sum_of(first.data, first.length, &second));
		assert(second.length == first.length &&
		       memcmp(first.data, second.data, first.length) == 0);
		retrace(sum);
	}
	fdata_sum_free(sum);
	writer_free(&second);
	writer_free(&first);
	return 0;
}
