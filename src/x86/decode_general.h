/* The decoder for every encoding, behind the fast path of decode.c. Private to src/x86/. */
#pragma once

#include "x86/decode.h"

/* As nsp_insn_decode, and several times slower. */
bool nsp_insn_decode_general(const uint8_t *code, size_t size, struct nsp_insn *insn);
