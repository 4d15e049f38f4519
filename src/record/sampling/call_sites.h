/* What the instruction before a return address says of it. */
#pragma once

#include "record/sampling/native_code.h"

/* `*target` is 0 unless the call is direct. */
bool nsp_follows_call(struct nsp_native_code *code, struct nsp_space *space, uint64_t address,
                      uint64_t *target);

/* Whether it is in an ELF file, and follows no call. A runtime has then put it at the bottom of a
 * coroutine's stack, or the kernel at that of a signal handler's. */
bool nsp_is_planted(struct nsp_native_code *code, struct nsp_space *space, uint64_t address);

static inline uint64_t nsp_call_key(const struct nsp_native_site *caller,
                                    const struct nsp_native_site *callee)
{
    return nsp_map_key_with((uintptr_t)caller, callee->function);
}

/* A sample shows for certain that the call at `caller` has led to `callee`. */
static inline void nsp_note_call(struct nsp_native_code *code, struct nsp_native_site *caller,
                                 const struct nsp_native_site *callee)
{
    if (caller->last_callee != callee->function && caller->frame && callee->frame) {
        caller->last_callee = callee->function;
        nsp_map_put(&code->calls, nsp_call_key(caller, callee), 1);
    }
}

/* False if that call cannot lead there, or has only ever been seen to lead elsewhere. */
bool nsp_could_call(const struct nsp_native_code *code, const struct nsp_native_site *caller,
                    const struct nsp_native_site *callee);
