#include "base/openssl.h"

struct openssl openssl;

int openssl_load(struct diag *diag)
{
	/* libssl brings libcrypto with it. */
	static struct library library =
		LIBRARY(LIBRARY_FILE("ssl", OPENSSL_SHLIB_VERSION), OPENSSL_FUNCTIONS, &openssl);

	return library_load(&library, diag);
}
