#include "pages/function_page.h"

#define MIN_FOLDED_LINES 12

struct code_table {
	struct page *page;
	const char *id;
	const struct annotation *code;
};

static void write_text(const struct code_table *table, const struct annotated_line *line)
{
	struct page *page = table->page;
	uint64_t target = line->insn.target;
	bool is_link = insn_is_direct(line->insn.kind) && !page->is_report;

	if (is_link && annotate_line_at(table->code, target))
		markup(page->out, "<a href='#%" PRIx64 "'>%s</a>", target, line->text);
	else if (is_link && binary_function_at(table->code->binary, target) != FUNCTION_NONE)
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
	if (!table->page->is_report)
		markup(out, " id='%" PRIx64 "'", line->address);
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
			markup(out, "<div class='fold'>%zu instructions that %s</div>\n", idle,
			       words);
		} else {
			markup(out,
			       "<details><summary class='fold'>%zu instructions that %s</summary>",
			       idle, words);
			write_lines(table, line, idle);
			markup(out, "</details>\n");
		}
	}
}

void function_page_write_code(struct page *page, const char *id, const struct annotation *code)
{
	struct code_table table = { page, id, code };
	struct demangle_buffer name;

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
	markup(page->out, "</p></div></div>\n<section>");
	function_page_write_code(page, source->id.text, code);
	markup(page->out, "</section>\n");
}
