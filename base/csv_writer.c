#include "base/csv_writer.h"

#include <string.h>

void csv_put_text(FILE *out, const char *text)
{
    const char *quote = strpbrk(text, ",;\"") ? "\"" : "";
    char first = text[strspn(text, " ")];

    fprintf(out, "%s%s", quote, first && strchr("=+-@", first) ? "'" : "");
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputs(quote, out);
}
