#pragma once

/* Calls the C library's dlsym(). RTLD_NEXT then means the next library after the gate. */
void *libc_dlsym(void *handle, const char *symbol);
