#include "client/gate/loaded_object.h"

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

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

/* The loader relocates these addresses in place, unless the dynamic section is read-only. */
static const void *dynamic_table(const struct link_map *object, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = object->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return (const char *)entry->d_un.d_ptr +
                   (entry->d_un.d_ptr < object->l_addr ? object->l_addr : 0);
    return NULL;
}

static uint32_t gnu_hash(const char *name)
{
    uint32_t hash = 5381;

    for (; *name; name++)
        hash = hash * 33 + (unsigned char)*name;
    return hash;
}

void *loaded_object_symbol(const struct link_map *object, const char *symbol)
{
    const struct gnu_hash_table *table = dynamic_table(object, DT_GNU_HASH);
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    const uint32_t *buckets, *chains;

    if (!table || !symbols || !names || !table->buckets)
        return NULL;
    buckets = (const uint32_t *)(table->filter + table->filter_words);
    chains = buckets + table->buckets;
    for (uint32_t i = buckets[gnu_hash(symbol) % table->buckets]; i; i++) {
        if (symbols[i].st_shndx != SHN_UNDEF && names_equal(names + symbols[i].st_name, symbol))
            return (void *)(object->l_addr + symbols[i].st_value);
        if (chains[i - table->first_symbol] & 1) /* the low bit ends a chain */
            break;
    }
    return NULL;
}

static const struct link_map *gate_object(void)
{
    static const char in_gate;

    return loaded_object_at(&in_gate);
}

/* This walks backwards from the gate, because the objects that were preloaded never go away. */
bool loaded_object_follows_gate(const struct link_map *object)
{
    for (const struct link_map *earlier = gate_object(); earlier; earlier = earlier->l_prev)
        if (earlier == object)
            return false;
    return true;
}

void *loaded_objects_earlier_symbol(const char *symbol)
{
    void *earliest = NULL;

    for (const struct link_map *object = gate_object()->l_prev; object; object = object->l_prev) {
        void *address = loaded_object_symbol(object, symbol);

        earliest = address ? address : earliest;
    }
    return earliest;
}

void *loaded_objects_next_symbol(const char *symbol)
{
    void *address = NULL;

    for (const struct link_map *object = gate_object()->l_next; object && !address;
         object = object->l_next)
        address = loaded_object_symbol(object, symbol);
    return address;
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
    struct link_map object = { .l_addr = info->dlpi_addr };
    const struct gnu_hash_table *table;
    const ElfW(Sym) * symbols;
    const char *names;

    (void)size;
    for (size_t i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_DYNAMIC)
            object.l_ld = (ElfW(Dyn) *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);
    table = object.l_ld ? dynamic_table(&object, DT_GNU_HASH) : NULL;
    if (!table)
        return 0;
    symbols = dynamic_table(&object, DT_SYMTAB);
    names = dynamic_table(&object, DT_STRTAB);
    for (uint32_t i = 1; symbols && names && i < table->first_symbol; i++)
        if (symbols[i].st_shndx == SHN_UNDEF)
            visitor->visit(names + symbols[i].st_name, visitor->data);
    return 0;
}

void loaded_objects_visit_imports(void (*visit)(const char *symbol, void *data), void *data)
{
    dl_iterate_phdr(visit_imports, &(struct import_visitor){ visit, data });
}
