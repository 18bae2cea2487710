/* Renders the Markdown on standard input in each of cmark's formats. */
#include <cmark.h>
#include <stdlib.h>

int main(void)
{
	cmark_node *document = cmark_parse_file(stdin, CMARK_OPT_SMART);
	free(cmark_render_html(document, 0));
	free(cmark_render_xml(document, 0));
	free(cmark_render_man(document, 0, 72));
	free(cmark_render_latex(document, 0, 72));
	free(cmark_render_commonmark(document, 0, 72));
	cmark_node_free(document);
	return 0;
}
