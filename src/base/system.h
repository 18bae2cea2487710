/* system.h - the C and POSIX headers that code in every folder needs.
 *
 * base/util.h includes this, and nearly every header of lbrd includes that. A file names only the
 * headers that are particular to its job, such as those for sockets, threads or a library.
 */
#pragma once

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <time.h>
#include <unistd.h>
