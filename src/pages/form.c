#include "pages/form.h"

/* Where a form leads. */
struct form {
	struct page *page;
	const char *prefix, *id, *view;
};

/* The fields of one side have the same names after their @side, which is "" or "base.". */
static const char *name_in(const char *side, const struct parameter *parameter)
{
	return starts_with(parameter->name, side) ? parameter->name + strlen(side) : "";
}

static bool is_among(const char *name, const char *const *names)
{
	while (*names && strcmp(*names, name) != 0)
		names++;
	return *names;
}

/* A blank field leaves a parameter that says nothing. */
static bool is_in_force(const struct parameter *parameter)
{
	static const char *const switches[] = { "branches", "samples", "no-infer", NULL };

	return !parameter->is_refused && (*parameter->value || is_among(parameter->name, switches));
}

/* Carries the parameters along, except for those that have @fields of their own. */
static void write_hidden(struct page *page, const char *const *fields)
{
	vec_foreach (parameter, page->parameters)
		if (is_in_force(parameter) && !is_among(parameter->name, fields))
			markup(page->out, "<input type='hidden' name='%s' value='%s'>",
			       parameter->name, parameter->value);
}

/* Chips */

static void begin_chip(const struct form *form, const struct parameter *removed)
{
	struct page *page = form->page;
	struct writer *url;

	if (page->is_report) {
		markup(page->out, "<span class='chip'>");
		return;
	}
	url = page_path(page, form->prefix, form->id, form->view);
	vec_foreach (parameter, page->parameters)
		if (parameter != removed && is_in_force(parameter))
			url_add_parameter(url, parameter->name, parameter->value);
	markup(page->out, "<a class='chip' title='Remove this filter' href='%s'>", page_href(page));
}

/* Writes a chip if the parameter narrows the selection, and has no field that shows it. */
static void write_chip(const struct form *form, const char *side, const struct parameter *parameter)
{
	const struct export_options *export = &form->page->options->export;
	const char *name = name_in(side, parameter), *words = "", *joint = "";
	const char *value = parameter->value;
	bool is_time = strcmp(name, "since") == 0 || strcmp(name, "until") == 0;

	if (starts_with(name, "label.")) {
		words = name + strlen("label.");
		joint = "=";
	} else if (strcmp(name, "event") == 0 || (is_time && form->page->is_report)) {
		words = name;
		joint = " ";
	} else if (strcmp(name, "branches") == 0 && export->branches) {
		value = "only branches";
	} else if (strcmp(name, "samples") == 0 && export->samples) {
		value = "only plain samples";
	} else if (strcmp(name, "no-infer") == 0 && export->no_infer) {
		value = "nothing inferred";
	} else if (strcmp(name, "label") != 0) {
		return;
	}
	begin_chip(form, parameter);
	markup(form->page->out, "%s%s%s", words, joint, value);
	writer_text(form->page->out, form->page->is_report ? "</span>" : " &times;</a>");
}

static void write_chips(const struct form *form, const char *side)
{
	vec_foreach (parameter, form->page->parameters)
		if (is_in_force(parameter))
			write_chip(form, side, parameter);
}

/* Fields */

static void write_field(struct page *page, const char *title, const char *side, const char *name,
			const char *example)
{
	const struct parameter *typed = NULL;
	bool is_label = strcmp(name, "label") == 0;

	vec_foreach (parameter, page->parameters)
		if (strcmp(name_in(side, parameter), name) == 0 &&
		    (parameter->is_refused || !is_label))
			typed = parameter;
	markup(page->out, "<label>%s <input name='%s%s' value='%s' placeholder='%s'", title, side,
	       name, typed ? typed->value : "", example);
	if (typed && typed->is_refused)
		markup(page->out, " aria-invalid='true'");
	if (is_label)
		markup(page->out, " list='labels' autocomplete='off'");
	markup(page->out, "></label>");
}

static void write_fields(const struct form *form, const char *side)
{
	write_chips(form, side);
	write_field(form->page, "Label", side, "label", "zone=east");
	write_field(form->page, "Since", side, "since", "24h, 7d, a date");
	write_field(form->page, "Until", side, "until", *side ? "" : "now");
}

static void write_known_labels(struct page *page)
{
	markup(page->out, "<datalist id='labels'>");
	vec_foreach (label, &page->known_labels)
		markup(page->out, "<option value='%s=%s'>", label->key, label->value);
	markup(page->out, "</datalist>");
}

static void begin_form(const struct form *form, const char *style, const char *anchor)
{
	page_path(form->page, form->prefix, form->id, form->view);
	markup(form->page->out, "<form class='%s' action='%s%s'>", style, page_href(form->page),
	       anchor);
}

void page_selection(struct page *page, const char *prefix, const char *id)
{
	static const char *const fields[] = { "since", "until", NULL };
	struct form form = { page, prefix, id, page->view ? page->view : "" };

	if (page->is_report) {
		markup(page->out, "<p class='selection'>");
		write_chips(&form, "");
		if (selection_is_everything(&page->options->selection))
			markup(page->out, "<span class='chip'>all times and labels</span>");
		markup(page->out, "</p>");
		return;
	}
	begin_form(&form, "selection", "");
	write_hidden(page, fields);
	write_fields(&form, "");
	write_known_labels(page);
	markup(page->out, "<button>Show</button></form>");
}

static void write_builds(struct page *page, const struct page_builds *builds)
{
	const char *chosen = page->options->base_binary;
	bool is_listed = !chosen;

	markup(page->out, "<label>Binary <select name='base'><option value=''>the same");
	vec_foreach (build, builds) {
		bool is_chosen = chosen && strcmp(chosen, build->id.text) == 0;

		is_listed |= is_chosen;
		markup(page->out, "<option value='%s'%s>%s", build->id.text,
		       is_chosen ? " selected" : "", build->title);
	}
	if (!is_listed)
		markup(page->out, "<option value='%s' selected>%s", chosen, chosen);
	markup(page->out, "</select></label>");
}

void form_comparison(struct page *page, const char *id, const struct page_builds *builds)
{
	static const char *const fields[] = { "since",	    "until",	  "base",
					      "base.since", "base.until", NULL };
	struct form form = { page, "/binaries/", id, "/diff" };

	begin_form(&form, "sides", "");
	write_hidden(page, fields);
	markup(page->out, "<p class='selection'><b>Before</b>");
	write_fields(&form, "base.");
	write_builds(page, builds);
	markup(page->out, "</p><p class='selection'><b>After</b>");
	write_fields(&form, "");
	markup(page->out, "<button>Compare</button></p>");
	write_known_labels(page);
	markup(page->out, "</form>\n");
}

void form_search(struct page *page, const char *id, const char *view)
{
	static const char *const fields[] = { "search", "function", NULL };
	struct form form = { page, "/binaries/", id, view };
	const char *text = page->options->search;

	if (page->is_report)
		return;
	begin_form(&form, "search", "#functions");
	write_hidden(page, fields);
	markup(page->out,
	       "<input type='search' name='search' value='%s' aria-label='Find a function' "
	       "placeholder='Part of a function&#39;s name'><button>Find</button></form>",
	       text ? text : "");
}
