/* What all the generators of a recording share. */
#pragma once

#include <sys/types.h>

#include "base/bytes.h"
#include "jit/dump.h"

struct nsp_recording;

struct nsp_jit_setting {
    /* The processes are running, and times are on our CLOCK_MONOTONIC. `clock` then fills itself.
     */
    bool is_live;
    struct nsp_jit_clock clock;
    struct nsp_jit_clock first_clock;
    /* For an import: */
    const char *root;   /* Stands for the other machine's /; or NULL. */
    const char *beside; /* The folder of the source. */
    uid_t owner;        /* Of the source. */

    struct nsp_recording *recording;   /* For warnings; or NULL. */
    void (*tell)(const char *message); /* Of each of those; or NULL. */
    struct nsp_strings *warnings;      /* They are appended here too, if it is not NULL. */
    struct nsp_bytes buffer;           /* The caller releases it. */
};

/* Reads the TSC and CLOCK_MONOTONIC into `clock`, with the rate since the first call. */
void nsp_jit_setting_read_clocks(struct nsp_jit_setting *setting);

/* Takes the first of those readings, if it is yet to be taken. */
void nsp_jit_setting_start_clocks(struct nsp_jit_setting *setting);

/* "Generated code may VERDICT, because of PATH: REASON." */
void nsp_jit_setting_warn(const struct nsp_jit_setting *setting, const char *path,
                          const char *verdict, const char *reason);
