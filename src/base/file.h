/* file.h - whole writes to a descriptor. */
#pragma once

#include <stddef.h>

/* Writes all of @data, through short writes and signals. 0 or a negative errno. */
int file_write_all(int fd, const void *data, size_t length);
