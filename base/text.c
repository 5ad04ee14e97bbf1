#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

enum {
    QUOTED_BYTES_MAX = 64,
    WORD_MAX = 48,
};

size_t utf8_decode(const char *text, size_t size, uint32_t *code)
{
    static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
    unsigned char lead = (unsigned char)text[0];
    size_t length = 2 + (lead >= 0xe0) + (lead >= 0xf0);

    *code = lead;
    if (lead < 0x80)
        return 1;
    if (lead < 0xc0 || lead >= 0xf8 || length > size)
        return 0;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3fU);
    }
    if (*code < least[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
        return 0;
    return length;
}

/* Covers the C0 and C1 controls, the line separators and the bidirectional controls. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* Returns the length of the text's longest prefix that is plain. */
static size_t plain_span(const char *text, size_t size)
{
    size_t at = 0;

    while (at < size) {
        uint32_t code;
        size_t length = utf8_decode(text + at, size - at, &code);

        if (!length || is_control(code))
            break;
        at += length;
    }
    return at;
}

bool text_is_plain(const char *text)
{
    size_t size = strlen(text);

    return plain_span(text, size) == size;
}

char *text_make_plain(char *text)
{
    size_t size = strlen(text);

    for (size_t at = plain_span(text, size); at < size; at += plain_span(text + at, size - at))
        text[at] = '?';
    return text;
}

size_t text_length_within(const char *text, size_t most)
{
    size_t length = strnlen(text, most);

    while (length > 0 && (text[length] & 0xc0) == 0x80)
        length--;
    return length;
}

struct quoted text_quote(const char *text)
{
    size_t length = text_length_within(text, QUOTED_BYTES_MAX);
    struct quoted quoted;

    snprintf(quoted.text, sizeof(quoted.text), "\"%.*s%s\"", (int)length, text,
             text[length] ? "..." : "");
    text_make_plain(quoted.text);
    return quoted;
}

/*
 * Counts the insertions, deletions, substitutions and swaps of adjacent letters that turn a into b.
 * A difference in case does not count.
 */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[WORD_MAX + 1][WORD_MAX + 1];

    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;

            if (i > 0 && j > 0) {
                bool same = tolower((unsigned char)a[i - 1]) == tolower((unsigned char)b[j - 1]);

                best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = MIN(best, cost[i - 1][j - 1] + !same);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

void guess_consider(struct guess *guess, const char *candidate)
{
    size_t typed = strlen(guess->word), meant = strlen(candidate), distance;
    bool abbreviated = typed >= 3 && strncasecmp(guess->word, candidate, typed) == 0;

    if (typed > WORD_MAX || meant > WORD_MAX)
        return;
    distance = edit_distance(guess->word, typed, candidate, meant);
    if (!abbreviated && distance > MAX(typed, meant) / 3)
        return;
    if (!abbreviated) /* "prio" means "priority", although "period" needs fewer edits */
        distance += WORD_MAX;
    if (!guess->best || distance < guess->distance) {
        guess->best = candidate;
        guess->distance = distance;
    }
}
