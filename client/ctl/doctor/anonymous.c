#include "client/ctl/doctor/anonymous.h"

#include <ctype.h>
#include <limits.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/util.h"

enum {
    FIRST_PERSON_UID = 1000, /* lower uids are the system's, whose names are common words */
};

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* Each of these returns the length of the private thing at the start of the text, or 0. */

static size_t match_path(const char *text)
{
    static const char *const public[] = { "/dev/", "/sys/",     "/proc/",
                                          "/usr/", "/opt/rocm", "/run/gpuarb/" };

    if (*text != '/')
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(public); i++)
        if (strncmp(text, public[i], strlen(public[i])) == 0)
            return 0;
    return strcspn(text, " :,\")");
}

static size_t match_host(const char *text)
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof(host));
    for (size_t length = strlen(host); length > 0; length--)
        if ((!host[length] || host[length] == '.') && strncasecmp(text, host, length) == 0 &&
            !is_in_word(text[length]))
            return length;
    return 0;
}

/* A user name may contain dots and hyphens, so each place where it could end is tried. */
static size_t match_user(const char *text)
{
    char name[64];

    snprintf(name, sizeof(name), "%.*s", (int)strcspn(text, " /:,\""), text);
    for (size_t length = strlen(name); length > 0; length--) {
        const struct passwd *user;

        if (is_in_word(text[length]))
            continue;
        name[length] = '\0';
        user = getpwnam(name);
        if (user && (user->pw_uid >= FIRST_PERSON_UID || user->pw_uid == getuid()))
            return length;
    }
    return 0;
}

struct anonymous anonymous_copy(const char *text)
{
    static const struct {
        size_t (*match)(const char *text);
        const char *replacement;
    } kinds[] = { { match_path, "PATH" }, { match_host, "HOST" }, { match_user, "USER" } };
    struct anonymous copy = { "" };
    char *end = copy.text;

    for (const char *at = text; *at && end < copy.text + sizeof(copy.text) - sizeof("PATH");) {
        const bool starts_word = at == text || !is_in_word(at[-1]);
        size_t length = 0;

        for (size_t i = 0; starts_word && length == 0 && i < ARRAY_SIZE(kinds); i++) {
            length = kinds[i].match(at);
            if (length > 0)
                end = stpcpy(end, kinds[i].replacement);
        }
        at += length;
        if (length == 0)
            *end++ = *at++;
    }
    return copy;
}
