#pragma once

/* The C library's dlsym(), with the gate as its caller. */
void *libc_dlsym(void *handle, const char *symbol);
