/* x86-64's general registers, as DWARF numbers them. r8 to r15 have their own numbers. */
#pragma once

enum {
    NSP_DWARF_RAX,
    NSP_DWARF_RDX,
    NSP_DWARF_RCX,
    NSP_DWARF_RBX,
    NSP_DWARF_RSI,
    NSP_DWARF_RDI,
    NSP_DWARF_RBP,
    NSP_DWARF_RSP,
    NSP_DWARF_RIP = 16, /* The column of the return address. */
    NSP_DWARF_REGISTERS
};
