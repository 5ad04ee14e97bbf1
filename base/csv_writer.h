#pragma once

#include <stdio.h>

/*
 * Writes a CSV field that has no control characters. A leading apostrophe keeps a spreadsheet from
 * evaluating the field as a formula.
 */
void csv_put_text(FILE *out, const char *text);
