/* Runs the script that the first argument names, in the interpreter that a macro chooses. */
#if defined WITH_PERL
#include <EXTERN.h>
#include <perl.h>

static PerlInterpreter *my_perl;
void boot_DynaLoader(pTHX_ CV *cv);

static void load_modules(pTHX)
{
	newXS("DynaLoader::boot_DynaLoader", boot_DynaLoader, __FILE__);
}

int main(int argc, char **argv, char **env)
{
	PERL_SYS_INIT3(&argc, &argv, &env);
	my_perl = perl_alloc();
	perl_construct(my_perl);
	if (!perl_parse(my_perl, load_modules, argc, argv, NULL))
		perl_run(my_perl);
	return perl_destruct(my_perl);
}
#elif defined WITH_TCL
#include <tcl.h>

int main(int argc, char **argv)
{
	Tcl_FindExecutable(argv[0]);
	Tcl_Interp *tcl = Tcl_CreateInterp();
	return argc < 2 || Tcl_Init(tcl) || Tcl_EvalFile(tcl, argv[1]);
}
#elif defined WITH_MUJS
#include <mujs.h>

int main(int argc, char **argv)
{
	return argc < 2 || js_dofile(js_newstate(0, 0, 0), argv[1]);
}
#elif defined WITH_DUKTAPE
#include <duktape.h>

int main(int argc, char **argv)
{
	static char script[1 << 16];
	return argc < 2 || !fread(script, 1, sizeof script - 1, fopen(argv[1], "r")) ||
	       duk_peval_string(duk_create_heap_default(), script);
}
#elif defined WITH_MRUBY
#include <mruby.h>
#include <mruby/compile.h>

int main(int argc, char **argv)
{
	mrb_state *ruby = mrb_open();
	if (argc > 1)
		mrb_load_file(ruby, fopen(argv[1], "r"));
	return ruby->exc != NULL;
}
#endif
