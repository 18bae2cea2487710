/* lookahead ELF: for each input line "ADDRESS MASK REGISTER...", in hexadecimal, writes a line of
 * the outcomes that follow, each as FROM:TO. */
#include "binary/lookahead.h"

int main(int argc, char **argv)
{
	struct image *image;
	struct diag diag;
	char line[1024];

	if (argc != 2 || image_open(argv[1], &image, &diag) < 0)
		return 1;
	while (fgets(line, sizeof(line), stdin)) {
		struct branch_outcome outcomes[LOOKAHEAD_MAX_OUTCOMES];
		uint64_t words[2 + 64];
		char *at = line;
		size_t count;

		for (size_t i = 0; i < ARRAY_SIZE(words); i++)
			words[i] = strtoull(at, &at, 16);
		count = lookahead(image, words[0], 0,
				  &(struct register_dump){ words[1], words + 2 }, outcomes);
		for (size_t i = 0; i < count; i++)
			printf("%" PRIx64 ":%" PRIx64 " ", outcomes[i].from, outcomes[i].to);
		printf("\n");
	}
	image_close(image);
	return 0;
}
