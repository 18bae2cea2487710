/* Works on the file that the first argument names, with the library that a macro chooses. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char in[1 << 22], out[1 << 23], back[1 << 23];

#if defined WITH_XML
#include <libxml/HTMLparser.h>
#include <libxml/xmlreader.h>
#include <libxml/xpath.h>

static int work(size_t size)
{
	static const char *const queries[] = { "//a[contains(@href, 'x')]", "count(//*[@class])",
					       "//p[position() mod 2 = 0]/text()",
					       "//div//span[string-length(.) > 4] | //td/.." };
	for (int round = 0; round < 4; round++) {
		xmlDoc *html = htmlReadMemory(in, size, "", NULL, HTML_PARSE_NOERROR);
		xmlChar *text;
		int length;
		xmlDocDumpFormatMemory(html, &text, &length, round % 2);
		xmlDoc *xml = xmlReadMemory((char *)text, length, "", NULL, XML_PARSE_RECOVER);
		xmlXPathContext *context = xmlXPathNewContext(xmlCopyDoc(xml, 1));
		for (int i = 0; i < 4; i++)
			xmlXPathFreeObject(xmlXPathEval(BAD_CAST queries[i], context));
		xmlTextReader *reader = xmlReaderForMemory((char *)text, length, "", NULL, 0);
		while (xmlTextReaderRead(reader) == 1)
			xmlFree(xmlTextReaderValue(reader));
		xmlFreeDoc(html);
		xmlFreeDoc(xml);
	}
	return 0;
}
#elif defined WITH_PCRE
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

static int work(size_t size)
{
	static const char *const patterns[] = {
		"\\b(\\w+)\\s+\\1\\b",	   "(?i)<(a|p|div)\\b[^>]*?>",
		"\\((?:[^()]++|(?R))*\\)", "(?<=\\s)\\p{Lu}\\p{Ll}{2,}",
		"(?m)^.{10,60}$",	   "(\\d+)(?:\\.(\\d+))?(?!px)"
	};
	for (size_t at = 0; at + 1000 < size && at < 300000; at += 1000) {
		for (int i = 0; i < 6; i++) {
			int error, space[1000];
			size_t length;
			pcre2_code *code = pcre2_compile((PCRE2_SPTR)patterns[i], -1, 0, &error,
							 &length, NULL);
			pcre2_match_data *match = pcre2_match_data_create(9, NULL);
			length = sizeof out;
			pcre2_substitute(code, (PCRE2_SPTR)in + at, 1000, 0,
					 PCRE2_SUBSTITUTE_GLOBAL, match, NULL, (PCRE2_SPTR) "[$0]",
					 4, (void *)out, &length);
			pcre2_dfa_match(code, (PCRE2_SPTR)in + at, 1000, 0, 0, match, NULL, space,
					1000);
			pcre2_match_data_free(match);
			pcre2_code_free(code);
		}
	}
	return 0;
}
#elif defined WITH_CODECS
#include <brotli/decode.h>
#include <brotli/encode.h>
#include <bzlib.h>
#include <lzma.h>
#include <zlib.h>

static int work(size_t size)
{
	unsigned char *from = (void *)in, *packed = (void *)out, *to = (void *)back;
	size = size < 200000 ? size : 200000;
	for (int level = 1; level < 9; level += 4) {
		size_t length = sizeof out, restored = sizeof back, at = 0;
		uint64_t memory = UINT64_MAX;
		unsigned small = sizeof out, small_restored = sizeof back;
		compress2(packed, &length, from, size, level);
		uncompress(to, &restored, packed, length);
		length = sizeof out;
		BrotliEncoderCompress(level, 18, BROTLI_MODE_TEXT, size, from, &length, packed);
		BrotliDecoderDecompress(length, packed, &restored, to);
		length = restored = 0;
		if (lzma_easy_buffer_encode(level - 1, LZMA_CHECK_CRC32, NULL, from, size / 2,
					    packed, &length, sizeof out) ||
		    lzma_stream_buffer_decode(&memory, 0, NULL, packed, &at, length, to, &restored,
					      sizeof back))
			return 1;
		BZ2_bzBuffToBuffCompress(out, &small, in, size / 2, level, 0, 0);
		BZ2_bzBuffToBuffDecompress(back, &small_restored, out, small, 0, 0);
	}
	return 0;
}
#elif defined WITH_FREETYPE
#include <freetype/freetype.h>
#include <freetype/ftstroke.h>

static int work(size_t size)
{
	FT_Library library;
	FT_Stroker stroker;
	FT_Face face;
	if (FT_Init_FreeType(&library) || FT_Stroker_New(library, &stroker) ||
	    FT_New_Memory_Face(library, (FT_Byte *)in, size, 0, &face))
		return 1;
	FT_Stroker_Set(stroker, 40, FT_STROKER_LINECAP_ROUND, FT_STROKER_LINEJOIN_ROUND, 0);
	for (int pixels = 9; pixels < 40; pixels += 4) {
		FT_Set_Pixel_Sizes(face, 0, pixels);
		for (int letter = 33; letter < 900; letter++) {
			FT_Glyph glyph;
			FT_Load_Char(face, letter, pixels % 3 ? 0 : FT_LOAD_FORCE_AUTOHINT);
			FT_Get_Glyph(face->glyph, &glyph);
			if (letter % 8 == 0)
				FT_Glyph_Stroke(&glyph, stroker, 1);
			FT_Glyph_To_Bitmap(&glyph, letter % 5 ? 0 : FT_RENDER_MODE_MONO, NULL, 1);
			FT_Done_Glyph(glyph);
		}
	}
	return 0;
}
#elif defined WITH_CAPSTONE
#include <capstone/capstone.h>

static int work(size_t size)
{
	static const int machines[][2] = { { CS_ARCH_X86, CS_MODE_64 },
					   { CS_ARCH_ARM64, 0 },
					   { CS_ARCH_ARM, CS_MODE_THUMB },
					   { CS_ARCH_PPC, CS_MODE_64 } };
	for (int i = 0; i < 4; i++) {
		const uint8_t *code = (uint8_t *)in + size / 4;
		size_t left = i ? 40000 : 300000;
		uint64_t address = 0;
		csh handle;
		if (cs_open(machines[i][0], machines[i][1], &handle))
			return 1;
		cs_option(handle, CS_OPT_DETAIL, CS_OPT_ON);
		cs_option(handle, CS_OPT_SKIPDATA, CS_OPT_ON);
		cs_insn *instruction = cs_malloc(handle);
		while (cs_disasm_iter(handle, &code, &left, &address, instruction))
			;
	}
	return 0;
}
#endif

int main(int argc, char **argv)
{
	return argc < 2 || work(fread(in, 1, sizeof in, fopen(argv[1], "r")));
}
