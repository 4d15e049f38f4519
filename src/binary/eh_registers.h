/* x86-64's registers, as DWARF numbers them. r8 to r15 have their own numbers. */
#pragma once

enum nsp_dwarf_register {
    NSP_DWARF_RAX,
    NSP_DWARF_RDX,
    NSP_DWARF_RCX,
    NSP_DWARF_RBX,
    NSP_DWARF_RSI,
    NSP_DWARF_RDI,
    NSP_DWARF_RBP,
    NSP_DWARF_RSP,
    NSP_DWARF_R8,
    NSP_DWARF_R9,
    NSP_DWARF_RIP = 16,  /* The column of the return address. */
    NSP_DWARF_REGISTERS, /* Those that unwinding follows. */
    NSP_DWARF_XMM0 = 17,
    NSP_DWARF_ST0 = 33,
};

/* Of the general register that instructions encode as `number`. */
static inline unsigned nsp_dwarf_register_of(unsigned number)
{
    static const unsigned char first[] = {NSP_DWARF_RAX, NSP_DWARF_RCX, NSP_DWARF_RDX,
                                          NSP_DWARF_RBX, NSP_DWARF_RSP, NSP_DWARF_RBP,
                                          NSP_DWARF_RSI, NSP_DWARF_RDI};
    return number < sizeof first ? first[number] : number;
}
