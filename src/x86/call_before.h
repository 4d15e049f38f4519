/* Tells a return address from other words, by the bytes before it. */
#pragma once

#include "x86/decode.h"

#define NSP_LONGEST_CALL 8

/* `code` is the NSP_LONGEST_CALL bytes before `address`. `*target` is 0 unless the call is direct.
 */
static inline bool nsp_is_after_call(const uint8_t *code, uint64_t address, uint64_t *target)
{
    static const uint8_t likeliest_lengths[] = {5, 2, 3, 6, 4, 7, 8};
    for (size_t i = 0; i < sizeof likeliest_lengths; i++) {
        uint8_t length = likeliest_lengths[i];
        const uint8_t *start = code + NSP_LONGEST_CALL - length;
        struct nsp_insn insn;
        if (nsp_insn_decode(start, length, &insn) && insn.length == length &&
            nsp_insn_is_call(&insn)) {
            *target =
                insn.flow == NSP_FLOW_CALL ? address + (uint64_t)nsp_insn_imm(&insn, start) : 0;
            return true;
        }
    }
    return false;
}
