/* style.h - the style sheet of all pages, for a light and for a dark ground. */
#pragma once

#include "base/util.h"

/* It is in pieces, because C bounds the length of a string. The last is NULL. */
extern const char *const page_style[];
