/* selection.h - says in the store's terms which traces and which binary a user means. */
#pragma once

#include "export/options.h"
#include "store/store.h"

/* The store's form of a selection, which borrows both arguments. @binary may be NULL. */
struct store_selection selection_for_store(const struct selection *selection,
					   const struct id *binary);

/* Its file name or, if it has none, its id. */
const char *selection_name_of(const struct store_binary *binary);

/* Adds "ID (NAME)" to the list after the colon that @diag ends with, as far as there is room. */
void selection_list_binary(const struct id *id, const char *name, struct diag *diag);

/*
 * The id that @text stands for: an id, or a file name or SONAME that one binary has. An id need
 * not be stored, since a binary's BOLTed variants may be.
 *
 *   -ENOENT    no binary has that name
 *   -ENOTUNIQ  several have
 */
int selection_find_binary(struct store *store, const char *text, struct id *out, struct diag *diag);
