/* An instruction as text: AT&T syntax, with LLVM's mnemonics. Thread-safe. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct nsp_disassembly {
    char mnemonic[48]; /* With any `lock` or `rep`; "(bad)" if it is no instruction. */
    char operands[128];
    /* As LLDB has it: "other", "call", "return", "jump", "cond jump", "far call", "far return",
     * "far jump" or "unknown". */
    const char *control;
    uint64_t target; /* Where a relative branch leads, or a rip-relative operand lies; else 0. */
};

void nsp_disassemble(const uint8_t *code, size_t size, uint64_t address,
                     struct nsp_disassembly *out);
