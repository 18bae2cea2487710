/* Compiles the style sheet that the first argument names. */
#include <sass/context.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	struct Sass_File_Context *file = sass_make_file_context(argv[argc - 1]);
	struct Sass_Context *context = sass_file_context_get_context(file);
	int status = sass_compile_file_context(file);
	puts(status ? sass_context_get_error_message(context)
		    : sass_context_get_output_string(context));
	sass_delete_file_context(file);
	return status;
}
