/* unix.h - Unix stream sockets by path, however long the path of their folder is. */
#pragma once

#include "base/util.h"

/* connect() and bind() for a socket of AF_UNIX. 0 or a negative errno. */
int unix_connect(int fd, const char *path);
int unix_bind(int fd, const char *path);
