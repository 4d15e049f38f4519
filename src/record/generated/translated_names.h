/* --instructions: names translated code that a jitdump or a perf map describes. All of it is one
 * module, in which each code object has addresses of its own. It needs the session's lock. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "itrace/piece.h"

struct nsp_recording;
struct nsp_translated_names;

struct nsp_translated_names *nsp_translated_names_create(struct nsp_recording *recording,
                                                         void (*tell)(const char *message));
/* Accepts NULL, as do the last two. */
void nsp_translated_names_destroy(struct nsp_translated_names *names);

/* As nsp_recording_add_code, for an object that is in no file and that thread `tid` is to run. */
uint32_t nsp_translated_names_add(struct nsp_translated_names *names, pid_t tid,
                                  struct nsp_code_object object);

/* Some of that object's bytes have just been translated. */
void nsp_translated_names_touch(struct nsp_translated_names *names, uint32_t object);

/* As nsp_name_code. */
void nsp_translated_names_write(struct nsp_translated_names *names);
