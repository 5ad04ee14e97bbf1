/*
 * Protobuf messages as words, which survive mutation far better than nested lengths do:
 *
 *     submit { queue $1 job { number 7 release_ns now-5000 } steps*3 { fill { bytes 0x40 } } }
 *
 * $N is the Nth handle that the connection got, or in a string field the Nth token that any
 * connection got. A bytes field is SIZE:NUMBER. A number in place of a name makes an unknown field,
 * and any other word is passed over.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

enum {
    SCRIPT_HANDLES = 32,
    SCRIPT_TOKENS = 8,
};

struct script_tokens {
    char texts[SCRIPT_TOKENS][128];
    size_t count;
};

struct script {
    char *rest; /* the rest of the line, which is cut into words in place */
    const uint64_t *handles;
    const struct script_tokens *tokens;
};

/* Returns the next word, which is empty at the end of the line. */
char *script_word(struct script *script);
uint64_t script_number(struct script *script);

/* Encodes fields up to a closing brace or the end of the line. What does not fit is left out. */
size_t script_encode(struct script *script, const ProtobufCMessageDescriptor *type, uint8_t *to,
                     size_t capacity);
