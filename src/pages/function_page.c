#include "pages/function_page.h"

#include "pages/form.h"

#define MIN_FOLDED_LINES 12

struct code_table {
	struct page *page;
	const char *id;
	const struct annotation *code;
	const struct titles *listed;
	char anchor[16]; /* what precedes an address in the name of its line */
};

/* A report names only the lines that start a block, which keeps it small. */
static bool has_anchor(const struct code_table *table, const struct annotated_line *line)
{
	return !table->page->is_report || line->starts_block;
}

static bool is_listed(const struct code_table *table, uint64_t address)
{
	vec_foreach (title, table->listed)
		if (title->function->address == address)
			return true;
	return false;
}

static void write_text(const struct code_table *table, const struct annotated_line *line)
{
	struct page *page = table->page;
	uint64_t target = line->insn.target;
	const struct annotated_line *own = annotate_line_at(table->code, target);
	bool is_direct = insn_is_direct(line->insn.kind);

	if (is_direct && own && has_anchor(table, own))
		markup(page->out, "<a href='#%s%" PRIx64 "'>%s</a>", table->anchor, own->address,
		       line->text);
	else if (is_direct && page->is_report && is_listed(table, target))
		markup(page->out, "<a href='#%s-%" PRIx64 "'>%s</a>", table->id, target,
		       line->text);
	else if (is_direct && !page->is_report &&
		 binary_function_at(table->code->binary, target) != FUNCTION_NONE)
		markup(page->out, "<a href='%s'>%s</a>",
		       page_function_href(page, table->id, target), line->text);
	else
		markup(page->out, "<span>%s</span>", line->text);
}

static void write_line(const struct code_table *table, const struct annotated_line *line)
{
	struct writer *out = table->page->out;

	if (line->starts_source)
		markup(out, "<div class='source%s'>%s</div>\n", line->starts_block ? " block" : "",
		       line->source.text);
	markup(out, "<p class='h%u%s'", heat_grade(line->count, table->code->hottest),
	       line->starts_block && !line->starts_source ? " block" : "");
	if (has_anchor(table, line))
		markup(out, " id='%s%" PRIx64 "'", table->anchor, line->address);
	markup(out, "><b>%s</b><i>%" PRIx64 "</i>",
	       line->count ? figure_count((double)line->count).text : "", line->address);
	write_text(table, line);
	if (*line->note)
		markup(out, "<em>%s</em>", line->note);
	markup(out, "</p>\n");
}

static void write_lines(const struct code_table *table, const struct annotated_line *lines,
			size_t count)
{
	for (size_t i = 0; i < count; i++)
		write_line(table, &lines[i]);
}

/* Lets a jump into lines that are left out lead to their place. */
static void write_anchors(const struct code_table *table, const struct annotated_line *lines,
			  size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (has_anchor(table, &lines[i]))
			markup(table->page->out, "<span id='%s%" PRIx64 "'></span>", table->anchor,
			       lines[i].address);
}

static void write_part(const struct code_table *table, const struct annotated_part *part)
{
	const struct annotated_line *line = table->code->lines.items + part->first_line;
	const struct annotated_line *end = line + part->line_count;
	const char *words = table->code->kind == TRACE_SAMPLES ? "have no samples" : "never ran";
	struct writer *out = table->page->out;

	for (size_t idle; line < end; line += MAX(idle, 1)) {
		for (idle = 0; line + idle < end && !line[idle].count && !line[idle].taken;)
			idle++;
		if (idle < MIN_FOLDED_LINES) {
			write_lines(table, line, MAX(idle, 1));
		} else if (table->page->is_report) {
			markup(out, "<div class='fold'>");
			write_anchors(table, line, idle);
			markup(out, "%zu instructions that %s</div>\n", idle, words);
		} else {
			markup(out,
			       "<details><summary class='fold'>%zu instructions that %s</summary>",
			       idle, words);
			write_lines(table, line, idle);
			markup(out, "</details>\n");
		}
	}
}

void function_page_write_code(struct page *page, const char *id, const struct annotation *code,
			      const struct titles *listed)
{
	struct code_table table = { page, id, code, listed, "" };
	struct demangle_buffer name;

	if (page->is_report)
		snprintf(table.anchor, sizeof(table.anchor), "b%u-", page->binary_number);
	markup(page->out, "<div class='code'>\n");
	vec_foreach (part, &code->parts) {
		if (part != code->parts.items)
			markup(page->out, "<h3>%s</h3>\n",
			       function_title(part->function, DEMANGLE_FULL, &name));
		write_part(&table, part);
	}
	markup(page->out, "</div>\n");
}

void function_page_write(struct page *page, const struct export_source *source,
			 const struct annotation *code)
{
	const struct annotated_line *hottest = code->lines.items;
	struct demangle_buffer name;

	page_link(page, "/binaries/", source->id.text, "", NULL);
	markup(page->out,
	       "<div class='title'><div><a href='%s'>%s</a><h1 class='name'>%s</h1><p class='quiet'>%s",
	       page_href(page), source->name,
	       function_title(code->parts.items->function, DEMANGLE_FULL, &name),
	       annotate_summarize(code).text);
	if (code->hottest) {
		while (hottest->count != code->hottest)
			hottest++;
		markup(page->out, ". <a href='#%" PRIx64 "'>Go to the hottest</a>",
		       hottest->address);
	}
	markup(page->out, "</p></div>");
	page->view = "/code";
	page_selection(page, "/binaries/", source->id.text);
	markup(page->out, "</div>\n<section><div class='head'><h2>Code <small>with %s</small></h2>",
	       code->kind == TRACE_SAMPLES ? "the samples that fell on each instruction"
					   : "how often each instruction was seen to run");
	form_search(page, source->id.text, "");
	markup(page->out, "</div>");
	function_page_write_code(page, source->id.text, code, NULL);
	markup(page->out, "</section>\n");
}
