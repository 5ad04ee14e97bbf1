#include "client/gate/imports.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/gate/loaded_object.h"
#include "client/gate/stub.h"

static bool is_in_segment(const struct dl_phdr_info *object, ElfW(Word) type, ElfW(Word) flags,
                          uintptr_t address)
{
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

        if (segment->p_type == type && (segment->p_flags & flags) == flags &&
            address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return true;
    }
    return false;
}

/* The loader has write-protected each page whose last byte is in the RELRO segment. */
static void store(const struct dl_phdr_info *object, _Atomic(void *) *slot, void *address)
{
    uintptr_t page_bytes = (uintptr_t)getpagesize(), page = (uintptr_t)slot & -page_bytes;
    bool protected = is_in_segment(object, PT_GNU_RELRO, 0, page + page_bytes - 1);

    if (protected && mprotect((void *)page, page_bytes, PROT_READ | PROT_WRITE) < 0)
        return;
    *slot = address;
    if (protected)
        mprotect((void *)page, page_bytes, PROT_READ);
}

/* A relocation that names a function and adds nothing to it fills a slot with its address. */
static void rebind_table(const struct dl_phdr_info *info, ElfW(Sxword) table_tag,
                         ElfW(Sxword) size_tag, import_chooser *choose)
{
    const struct link_map object = loaded_object_from(info);
    const ElfW(Rela) *table = loaded_object_table(&object, table_tag);
    const ElfW(Sym) *symbols = loaded_object_table(&object, DT_SYMTAB);
    const char *names = loaded_object_table(&object, DT_STRTAB), *file = base_name(info->dlpi_name);
    size_t count = table ? loaded_object_value(&object, size_tag) / sizeof(*table) : 0;

    for (size_t i = 0; i < count; i++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(table[i].r_info)];
        uintptr_t place = info->dlpi_addr + table[i].r_offset;
        _Atomic(void *) *slot = (void *)place;
        const char *name = names + symbol->st_name;
        void *address;

        if (symbol == symbols || symbol->st_shndx != SHN_UNDEF || table[i].r_addend)
            continue;
        address = choose(file, name);
        if (!address || !is_in_segment(info, PT_LOAD, PF_W, place) || *slot == address)
            continue;

        /* Any other slot may be a variable, to which the library has given another value. */
        if (table_tag == DT_JMPREL || is_in_segment(info, PT_GNU_RELRO, 0, place) ||
            loaded_objects_define(name, *slot))
            store(info, slot, address);
    }
}

void imports_rebind(const struct dl_phdr_info *object, import_chooser *choose)
{
    rebind_table(object, DT_JMPREL, DT_PLTRELSZ, choose);
    rebind_table(object, DT_RELA, DT_RELASZ, choose);
}

struct rebinding {
    import_chooser *choose;
    uint64_t loads, new_objects;
    size_t remaining; /* the objects from this one to the end of the list, where the new ones are */
};

/* The lock that dl_iterate_phdr() holds also keeps two threads from changing one page at once. */
static int rebind_if_new(struct dl_phdr_info *object, size_t size, void *data)
{
    struct rebinding *rebinding = data;

    (void)size;
    if (object->dlpi_adds != rebinding->loads)
        return -1;
    if (!rebinding->remaining)
        rebinding->remaining = loaded_objects_count();
    if (rebinding->remaining-- <= rebinding->new_objects)
        imports_rebind(object, rebinding->choose);
    return 0;
}

/*
 * The loader lists an object before it relocates that object. Any dlsym() waits for a load that is
 * under way, so every object is ready if none has been added since before that call.
 */
void imports_rebind_new(_Atomic uint64_t *seen_loads, import_chooser *choose)
{
    for (uint64_t seen = *seen_loads, loads; (loads = loaded_objects_count_loads()) != seen;) {
        struct rebinding rebinding = { choose, loads, .new_objects = loads - seen };

        gpuarb_stub_libc_dlsym(RTLD_DEFAULT, "dlsym");
        if (dl_iterate_phdr(rebind_if_new, &rebinding) == 0)
            *seen_loads = seen = loads;
    }
}
