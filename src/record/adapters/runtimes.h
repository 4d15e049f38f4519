/* The runtimes of parallel programs, and how to know them. */
#pragma once

#include <stddef.h>

/* Lists are globs with blanks between, or NULL. */
struct nsp_runtime {
    const char *title;
    const char *adapter;   /* For nsp_adapter_path; NULL if none can be built. */
    const char *package;   /* What Debian calls the SDK that the adapter is built from. */
    const char *libraries; /* The files that define its functions. */
    const char *plugins;   /* Its other files, whose calls of it are not the program's. */
    const char *marker;    /* A function that shows a file to hold a static copy, or NULL. */
    const char *internals; /* Functions of such a copy that are left untraced. */
    const char *exports;   /* If a program imports one, any library that has one is its. */
    /* For --auto: */
    const char *callees; /* Their callers are traced. */
    const char *bodies;  /* These functions are. */
};

/* A file belongs to the first that names it. There are at most 32. */
extern const struct nsp_runtime nsp_runtimes[];
extern const size_t nsp_runtime_count;
