/* Compresses and restores 1 MiB of standard input, at the levels that the arguments name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

int main(int argc, char **argv)
{
	static char in[1 << 20], packed[2 << 20], out[1 << 20];
	size_t size = fread(in, 1, sizeof in, stdin);
	for (int i = 1; i < argc; i++) {
		size_t length = ZSTD_compress(packed, sizeof packed, in, size, atoi(argv[i]));
		if (ZSTD_decompress(out, sizeof out, packed, length) != size ||
		    memcmp(in, out, size))
			return 1;
		printf("%zu\n", length);
	}
	return 0;
}
