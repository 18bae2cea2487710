#include "binary/debug_info.h"

#include <dwarf.h>

#include "base/cursor.h"
#include "base/parallel.h"
#include "binary/state.h"

#define NO_LINE_PROGRAM UINT64_MAX

struct unit_entry {
	uint64_t offset, end;  /* of its first entry and of its end, in .debug_info */
	uint64_t line_program; /* its offset in .debug_line */
	bool is_split;
	bool is_wanted, is_loaded;
	struct unit unit;
};

struct unit_range {
	uint64_t start, end;
	uint32_t unit;
};

struct debug_info {
	pthread_mutex_t lock;
	bool is_indexed;
	struct debug_sections sections, shared; /* the second are the supplement's */
	_Atomic(struct image *) supplement;
	VEC(struct unit_entry) units;
	VEC(struct unit_range) ranges; /* by address; they do not overlap */
};

/* One worker's view of the DWARF. */
struct handle {
	Dwarf *dwarf, *shared;
};

struct debug_info *debug_info_new(void)
{
	struct debug_info *info = calloc(1, sizeof(*info));

	if (info)
		pthread_mutex_init(&info->lock, NULL);
	return info;
}

static void free_unit(struct unit *unit)
{
	line_table_free(&unit->lines);
	scopes_free(&unit->scopes);
}

static void drop_index(struct debug_info *info)
{
	vec_foreach (entry, &info->units)
		free_unit(&entry->unit);
	vec_free(&info->units);
	vec_free(&info->ranges);
	debug_sections_free(&info->sections);
	debug_sections_free(&info->shared);
}

void debug_info_free(struct debug_info *info)
{
	if (!info)
		return;
	drop_index(info);
	image_close(info->supplement);
	pthread_mutex_destroy(&info->lock);
	free(info);
}

static int open_handle(const struct debug_info *info, struct handle *handle, struct diag *diag)
{
	handle->dwarf = debug_sections_open(&info->sections);
	if (!handle->dwarf)
		return malformed_dwarf(diag, "%s", dwarf_errmsg(-1));
	if (!info->supplement)
		return 0;
	handle->shared = debug_sections_open(&info->shared);
	if (!handle->shared)
		return malformed_dwarf(diag, "its supplement: %s", dwarf_errmsg(-1));
	dwarf_setalt(handle->dwarf, handle->shared);
	return 0;
}

static void close_handle(struct handle *handle)
{
	dwarf_end(handle->dwarf);
	dwarf_end(handle->shared);
}

static const struct image *image_with_dwarf(const struct binary *binary)
{
	if (binary->companion && debug_sections_exist(binary->companion))
		return binary->companion;
	return debug_sections_exist(binary->image) ? binary->image : NULL;
}

bool debug_info_exists(const struct binary *binary)
{
	return image_with_dwarf(binary);
}

/* The link holds the supplement's path, and then its build-id. */
static bool read_link(const struct binary *binary, struct supplement_link *link)
{
	const struct image *image = image_with_dwarf(binary);
	const struct section *section =
		image ? image_section_named(image, ".gnu_debugaltlink") : NULL;
	struct cursor bytes;

	if (!section || !section->bytes)
		return false;
	bytes = cursor_over(section->bytes, section->size);
	link->path = cursor_string(&bytes);
	if (!cursor_left(&bytes) || cursor_left(&bytes) > ID_BUILD_ID_MAX_BYTES)
		return false;
	link->id = id_from_build_id(bytes.at, cursor_left(&bytes));
	return true;
}

bool debug_info_lacks_supplement(const struct binary *binary, struct supplement_link *link)
{
	return !binary->state->debug_info->supplement && read_link(binary, link);
}

int debug_info_give_supplement(const struct binary *binary, const char *path, struct diag *diag)
{
	struct image *image, *none = NULL;
	struct supplement_link link;
	int ret = image_open(path, &image, diag);

	if (ret < 0)
		return ret;
	if (!read_link(binary, &link) || !id_equal(&image->build_id, &link.id))
		ret = diag_fail(diag, -ESTALE, "it is not the file that dwz made for this binary");
	else if (atomic_compare_exchange_strong(&binary->state->debug_info->supplement, &none,
						image))
		return 0;
	image_close(image);
	return ret;
}

static int add_unit(struct debug_info *info, const struct image *image, Dwarf_Die *die,
		    uint64_t end)
{
	struct unit_entry entry = { dwarf_dieoffset(die), end, .line_program = NO_LINE_PROGRAM };
	struct unit_range range = { .unit = (uint32_t)info->units.count };
	size_t ranges_before = info->ranges.count;
	Dwarf_Attribute attribute;
	Dwarf_Addr base;

	for (ptrdiff_t next = dwarf_ranges(die, 0, &base, &range.start, &range.end); next > 0;
	     next = dwarf_ranges(die, next, &base, &range.start, &range.end))
		if (range.start < range.end && is_linked_code(image, range.start) &&
		    vec_push(&info->ranges, range) < 0)
			return -ENOMEM;
	if (info->ranges.count == ranges_before)
		return 0;
	entry.is_split =
		dwarf_hasattr(die, DW_AT_dwo_name) || dwarf_hasattr(die, DW_AT_GNU_dwo_name);
	dwarf_formudata(dwarf_attr(die, DW_AT_stmt_list, &attribute), &entry.line_program);
	return vec_push(&info->units, entry);
}

static int compare_ranges(const void *a, const void *b)
{
	const struct unit_range *x = a, *y = b;

	return x->start != y->start ? COMPARE(x->start, y->start) : COMPARE(x->unit, y->unit);
}

/* Each unit with a copy of an inline function may claim the one copy that the linker kept. */
static void order_ranges(struct debug_info *info)
{
	uint64_t reach = 0;
	size_t kept = 0;

	vec_sort(&info->ranges, compare_ranges);
	vec_foreach (range, &info->ranges) {
		if (range->end <= reach)
			continue;
		range->start = MAX(range->start, reach);
		reach = range->end;
		info->ranges.items[kept++] = *range;
	}
	info->ranges.count = kept;
}

static int list_units(struct debug_info *info, const struct image *image, Dwarf *dwarf,
		      struct diag *diag)
{
	for (Dwarf_Off offset = 0, next;; offset = next) {
		size_t header_bytes;
		Dwarf_Die die;
		int ret = dwarf_nextcu(dwarf, offset, &next, &header_bytes, NULL, NULL, NULL);

		if (ret > 0)
			break;
		if (ret < 0 || !dwarf_offdie(dwarf, offset + header_bytes, &die))
			return malformed_dwarf(diag, "%s", dwarf_errmsg(-1));
		if (add_unit(info, image, &die, MIN(next, info->sections.of[DEBUG_INFO].size)) < 0)
			return diag_nomem(diag);
	}
	order_ranges(info);
	return 0;
}

static int make_index(struct debug_info *info, const struct binary *binary, struct diag *diag)
{
	const struct image *image = image_with_dwarf(binary);
	struct supplement_link link;
	struct handle handle = { 0 };
	int ret;

	if (!image)
		return diag_fail(diag, -ENODATA,
				 "it has no source lines; add its debug file, or build it with -g");
	if (debug_info_lacks_supplement(binary, &link))
		return diag_fail(
			diag, -ENODATA,
			"dwz moved part of its DWARF to %s, whose build-id is %s; give that file to "
			"'lbrctl add', or its folder to convert's --symbols",
			link.path, link.id.text);
	ret = debug_sections_read(&info->sections, image, diag);
	if (ret < 0)
		goto out;
	ret = info->supplement ? debug_sections_read(&info->shared, info->supplement, diag) : 0;
	if (ret < 0)
		goto out;
	ret = open_handle(info, &handle, diag);
	if (ret < 0)
		goto out;
	ret = list_units(info, binary->image, handle.dwarf, diag);
out:
	close_handle(&handle);
	if (ret < 0) {
		drop_index(info);
		return ret;
	}
	info->is_indexed = true;
	binary->state->analysis_bytes +=
		info->sections.heap_bytes + info->shared.heap_bytes + vec_bytes(&info->ranges);
	return 0;
}

static struct unit_entry *entry_at(const struct debug_info *info, uint64_t address)
{
	const struct unit_range *ranges = info->ranges.items;
	size_t below = count_up_to(ranges, info->ranges.count, start, address);

	if (!below || address >= ranges[below - 1].end)
		return NULL;
	return &info->units.items[ranges[below - 1].unit];
}

struct loading {
	const struct debug_info *info;
	const struct image *image;
	VEC(struct unit_entry *) entries;
	struct handle handles[PARALLEL_MAX_WORKERS];
};

/* A unit's scopes and its lines are two tasks, since a whole program may be one unit. */
static int load_half(void *context, size_t index, unsigned worker)
{
	struct loading *loading = context;
	struct unit_entry *entry = loading->entries.items[index / 2];
	Dwarf_Die die;

	if (index % 2 && entry->line_program == NO_LINE_PROGRAM)
		return 0;
	if (index % 2)
		return line_table_read(&entry->unit.lines, &loading->info->sections,
				       entry->line_program, loading->image);
	if (!dwarf_offdie(loading->handles[worker].dwarf, entry->offset, &die))
		return -ENOEXEC;
	return scopes_read(&entry->unit.scopes, &die, entry->end - entry->offset, loading->image);
}

static int load_entries(struct loading *loading, struct diag *diag)
{
	int ret;

	vec_foreach (entry, &loading->entries)
		if ((*entry)->is_split)
			return diag_fail(diag, -ENODATA,
					 "its inlined calls are in .dwo files, which are not read; "
					 "build it without -gsplit-dwarf");
	for (unsigned i = 0; i < parallel_workers(); i++) {
		ret = open_handle(loading->info, &loading->handles[i], diag);
		if (ret < 0)
			return ret;
	}
	ret = parallel_for(2 * loading->entries.count, load_half, loading);
	if (ret == -ELOOP)
		return malformed_dwarf(diag, "its entries nest over %d deep", SCOPES_MAX_DEPTH);
	if (ret == -ENOEXEC)
		return malformed_dwarf(diag, "a unit's entries or lines cannot be read");
	return ret < 0 ? diag_nomem(diag) : 0;
}

static size_t unit_bytes(const struct unit *unit)
{
	return vec_bytes(&unit->lines.rows) + vec_bytes(&unit->lines.files) +
	       vec_bytes(&unit->scopes.all) + vec_bytes(&unit->scopes.functions) +
	       vec_bytes(&unit->scopes.spans);
}

static int find_units(struct debug_info *info, const struct binary *binary,
		      const uint64_t *addresses, size_t count, const struct unit **units,
		      struct diag *diag)
{
	struct loading loading = { .info = info, .image = binary->image };
	int ret = info->is_indexed ? 0 : make_index(info, binary, diag);

	if (ret < 0)
		return ret;
	for (size_t i = 0; i < count; i++) {
		struct unit_entry *entry = entry_at(info, addresses[i]);

		units[i] = entry ? &entry->unit : NULL;
		if (!entry || entry->is_loaded || entry->is_wanted)
			continue;
		if (vec_push(&loading.entries, entry) < 0) {
			ret = diag_nomem(diag);
			break;
		}
		entry->is_wanted = true;
	}
	if (ret == 0 && loading.entries.count)
		ret = load_entries(&loading, diag);
	for (size_t i = 0; i < ARRAY_SIZE(loading.handles); i++)
		close_handle(&loading.handles[i]);
	vec_foreach (entry, &loading.entries) {
		(*entry)->is_wanted = false;
		(*entry)->is_loaded = ret == 0;
		if (ret < 0)
			free_unit(&(*entry)->unit);
		binary->state->analysis_bytes += unit_bytes(&(*entry)->unit);
	}
	if (loading.entries.count)
		debug_sections_release(&info->sections);
	vec_free(&loading.entries);
	return ret;
}

int debug_info_units(const struct binary *binary, const uint64_t *addresses, size_t count,
		     const struct unit **units, struct diag *diag)
{
	struct debug_info *info = binary->state->debug_info;
	int ret;

	pthread_mutex_lock(&info->lock);
	ret = find_units(info, binary, addresses, count, units, diag);
	pthread_mutex_unlock(&info->lock);
	return ret;
}
