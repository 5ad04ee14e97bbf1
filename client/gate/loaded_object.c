#include "client/gate/loaded_object.h"

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#include "client/gate/stub.h"

/* The head of the table that DT_GNU_HASH points to. The buckets and chains follow the filter. */
struct gnu_hash_table {
    uint32_t buckets, first_symbol, filter_words, filter_shift;
    ElfW(Addr) filter[];
};

const struct link_map *loaded_object_at(const void *address)
{
    void *object;
    Dl_info unused;

    return dladdr1(address, &unused, &object, RTLD_DL_LINKMAP) ? object : NULL;
}

struct link_map loaded_object_from(const struct dl_phdr_info *info)
{
    struct link_map object = { .l_addr = info->dlpi_addr };

    for (size_t i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_DYNAMIC)
            object.l_ld = (ElfW(Dyn) *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);
    return object;
}

uintptr_t loaded_object_value(const struct link_map *object, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader relocates these addresses in place, unless the dynamic section is read-only. */
const void *loaded_object_table(const struct link_map *object, ElfW(Sxword) tag)
{
    uintptr_t address = loaded_object_value(object, tag);

    return (const void *)(address && address < object->l_addr ? address + object->l_addr : address);
}

static uint32_t gnu_hash(const char *name)
{
    uint32_t hash = 5381;

    for (; *name; name++)
        hash = hash * 33 + (unsigned char)*name;
    return hash;
}

static bool is_definition(const ElfW(Sym) * entry, const char *names, const char *symbol)
{
    return entry->st_shndx != SHN_UNDEF && names_equal(names + entry->st_name, symbol);
}

/* An object with no GNU hash table has the older kind, whose second word counts the symbols. */
void *loaded_object_symbol(const struct link_map *object, const char *symbol)
{
    const struct gnu_hash_table *table = loaded_object_table(object, DT_GNU_HASH);
    const uint32_t *old_table = table ? NULL : loaded_object_table(object, DT_HASH);
    const ElfW(Sym) *symbols = loaded_object_table(object, DT_SYMTAB);
    const char *names = loaded_object_table(object, DT_STRTAB);
    const uint32_t *buckets, *chains;

    if (!symbols || !names)
        return NULL;
    for (uint32_t i = 1; old_table && i < old_table[1]; i++)
        if (is_definition(&symbols[i], names, symbol))
            return (void *)(object->l_addr + symbols[i].st_value);
    if (!table || !table->buckets)
        return NULL;
    buckets = (const uint32_t *)(table->filter + table->filter_words);
    chains = buckets + table->buckets;
    for (uint32_t i = buckets[gnu_hash(symbol) % table->buckets]; i; i++) {
        if (is_definition(&symbols[i], names, symbol))
            return (void *)(object->l_addr + symbols[i].st_value);
        if (chains[i - table->first_symbol] & 1) /* the low bit ends a chain */
            break;
    }
    return NULL;
}

/* This walks backwards from the stub, because the objects that were preloaded never go away. */
bool loaded_object_follows_stub(const struct link_map *object)
{
    for (const struct link_map *earlier = gpuarb_stub_object(); earlier; earlier = earlier->l_prev)
        if (earlier == object)
            return false;
    return true;
}

void *loaded_objects_earlier_symbol(const char *symbol)
{
    void *earliest = NULL;

    for (const struct link_map *object = gpuarb_stub_object()->l_prev; object;
         object = object->l_prev) {
        void *address = loaded_object_symbol(object, symbol);

        earliest = address ? address : earliest;
    }
    return earliest;
}

void *loaded_objects_next_symbol(const char *symbol)
{
    void *address = NULL;

    for (const struct link_map *object = gpuarb_stub_object()->l_next; object && !address;
         object = object->l_next)
        address = loaded_object_symbol(object, symbol);
    return address;
}

void *loaded_objects_stub_symbol(const char *symbol)
{
    const struct link_map *first = gpuarb_stub_object();

    for (const struct link_map *object = first; object; object = object->l_prev)
        if (loaded_object_symbol(object, "gpuarb_stub_object"))
            first = object;
    return loaded_object_symbol(first, symbol);
}

bool loaded_objects_define(const char *symbol, const void *address)
{
    for (const struct link_map *object = gpuarb_stub_object(); object; object = object->l_next)
        if (address && loaded_object_symbol(object, symbol) == address)
            return true;
    return false;
}

size_t loaded_objects_count(void)
{
    size_t count = 0;

    for (const struct link_map *object = gpuarb_stub_object(); object; object = object->l_next)
        count++;
    for (const struct link_map *object = gpuarb_stub_object(); (object = object->l_prev);)
        count++;
    return count;
}

static int read_loads(struct dl_phdr_info *object, size_t size, void *loads)
{
    (void)size;
    *(uint64_t *)loads = object->dlpi_adds;
    return 1;
}

uint64_t loaded_objects_count_loads(void)
{
    uint64_t loads = 0;

    dl_iterate_phdr(read_loads, &loads);
    return loads;
}

struct import_visitor {
    void (*visit)(const char *symbol, void *data);
    void *data;
};

/* The symbols that the GNU hash table leaves out, which include all imports, come first. */
static int visit_imports(struct dl_phdr_info *info, size_t size, void *data)
{
    const struct import_visitor *visitor = data;
    const struct link_map object = loaded_object_from(info);
    const struct gnu_hash_table *table = loaded_object_table(&object, DT_GNU_HASH);
    const ElfW(Sym) *symbols = loaded_object_table(&object, DT_SYMTAB);
    const char *names = loaded_object_table(&object, DT_STRTAB);

    (void)size;
    for (uint32_t i = 1; table && symbols && names && i < table->first_symbol; i++)
        if (symbols[i].st_shndx == SHN_UNDEF)
            visitor->visit(names + symbols[i].st_name, visitor->data);
    return 0;
}

void loaded_objects_visit_imports(void (*visit)(const char *symbol, void *data), void *data)
{
    dl_iterate_phdr(visit_imports, &(struct import_visitor){ visit, data });
}
