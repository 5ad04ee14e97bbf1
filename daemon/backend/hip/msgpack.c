#include "daemon/backend/hip/msgpack.h"

#include <string.h>

enum type {
    INVALID,
    UNSIGNED, /* its number is its value */
    TEXT,     /* its number counts the bytes that follow */
    OPAQUE,   /* likewise: any other scalar */
    ARRAY,
    MAP,
};

struct head {
    enum type type;
    uint64_t number;
};

/* The tags from 0xc0: a big-endian number of number_bytes follows, to which `more` is added. */
static const struct {
    enum type type;
    uint8_t number_bytes, more;
} long_forms[32] = {
    /* clang-format off */
    { OPAQUE, 0, 0 }, { INVALID, 0, 0 }, { OPAQUE, 0, 0 }, { OPAQUE, 0, 0 }, /* nil, booleans */
    { OPAQUE, 1, 0 }, { OPAQUE, 2, 0 }, { OPAQUE, 4, 0 },                    /* binary */
    { OPAQUE, 1, 1 }, { OPAQUE, 2, 1 }, { OPAQUE, 4, 1 },                    /* extensions */
    { OPAQUE, 0, 4 }, { OPAQUE, 0, 8 },                                      /* floats */
    { UNSIGNED, 1, 0 }, { UNSIGNED, 2, 0 }, { UNSIGNED, 4, 0 }, { UNSIGNED, 8, 0 },
    { OPAQUE, 0, 1 }, { OPAQUE, 0, 2 }, { OPAQUE, 0, 4 }, { OPAQUE, 0, 8 },  /* signed */
    { OPAQUE, 0, 2 }, { OPAQUE, 0, 3 }, { OPAQUE, 0, 5 }, { OPAQUE, 0, 9 },  /* fixed extensions */
    { OPAQUE, 0, 17 },
    { TEXT, 1, 0 }, { TEXT, 2, 0 }, { TEXT, 4, 0 },
    { ARRAY, 2, 0 }, { ARRAY, 4, 0 },
    { MAP, 2, 0 }, { MAP, 4, 0 },
    /* clang-format on */
};

static struct head give_up(struct msgpack *reader)
{
    reader->damaged = true;
    reader->at = reader->end;
    return (struct head){ INVALID, 0 };
}

static uint64_t big_endian(struct msgpack *reader, unsigned bytes)
{
    uint64_t number = 0;

    if (bytes > (size_t)(reader->end - reader->at))
        return give_up(reader).number;
    while (bytes-- > 0)
        number = number << 8 | *reader->at++;
    return number;
}

static struct head decode(struct msgpack *reader, unsigned tag)
{
    if (tag < 0x80)
        return (struct head){ UNSIGNED, tag };
    if (tag < 0xa0)
        return (struct head){ tag < 0x90 ? MAP : ARRAY, tag & 0xf };
    if (tag < 0xc0)
        return (struct head){ TEXT, tag & 0x1f };
    if (tag >= 0xe0)
        return (struct head){ OPAQUE, 0 };
    tag -= 0xc0;
    return (struct head){ long_forms[tag].type,
                          big_endian(reader, long_forms[tag].number_bytes) + long_forms[tag].more };
}

static struct head read_head(struct msgpack *reader)
{
    struct head head = decode(reader, (unsigned)big_endian(reader, 1));

    if (reader->damaged || head.type == INVALID ||
        (head.type != UNSIGNED && head.number > (size_t)(reader->end - reader->at)))
        return give_up(reader);
    return head;
}

static uint64_t expect(struct msgpack *reader, enum type type)
{
    struct head head = read_head(reader);

    return head.type == type ? head.number : give_up(reader).number;
}

size_t msgpack_map(struct msgpack *reader)
{
    return expect(reader, MAP);
}

size_t msgpack_array(struct msgpack *reader)
{
    return expect(reader, ARRAY);
}

uint32_t msgpack_uint32(struct msgpack *reader)
{
    uint64_t value = expect(reader, UNSIGNED);

    return (uint32_t)(value <= UINT32_MAX ? value : give_up(reader).number);
}

struct msgpack_text msgpack_text(struct msgpack *reader)
{
    size_t length = expect(reader, TEXT);
    struct msgpack_text text = { (const char *)reader->at, length };

    reader->at += length;
    return text;
}

void msgpack_skip(struct msgpack *reader)
{
    for (uint64_t values = 1; values > 0 && !reader->damaged; values--) {
        struct head head = read_head(reader);

        if (head.type == ARRAY)
            values += head.number;
        else if (head.type == MAP)
            values += 2 * head.number;
        else if (head.type != UNSIGNED)
            reader->at += head.number;
    }
}

bool msgpack_text_is(struct msgpack_text text, const char *string)
{
    return text.length == strlen(string) && memcmp(text.start, string, text.length) == 0;
}
