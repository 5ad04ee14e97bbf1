/*
 * Changes what a loaded library's imports are bound to. This does for one library, after it has
 * been loaded, what a preloaded definition would have done for the whole process.
 */
#pragma once

#include <link.h>
#include <stdint.h>

/* Returns the new address for that file's import, or NULL to leave the import as it is. */
typedef void *import_chooser(const char *file, const char *symbol);

/* The object must have been relocated, and the caller must keep it loaded. */
void imports_rebind(const struct dl_phdr_info *object, import_chooser *choose);

/*
 * Rebinds the objects that have been loaded since loaded_objects_count_loads() was *seen_loads, and
 * updates that count. It takes the dynamic loader's lock if there are any such objects.
 */
void imports_rebind_new(_Atomic uint64_t *seen_loads, import_chooser *choose);
