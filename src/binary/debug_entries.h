/* DWARF's own entries, for the readers in src/binary/. They die with the debug information. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "binary/debug_info.h"

#define NSP_DEEPEST_ENTRY 256 /* Bounds the recursion on a damaged file. */

const struct nsp_elf *nsp_debug_info_elf(const struct nsp_debug_info *info);

/* The function that starts at `address`. */
bool nsp_debug_info_definition(struct nsp_debug_info *info, uint64_t address, Dwarf_Die *die);

/* An external function that is only declared, and has this symbol. */
bool nsp_debug_info_declaration(struct nsp_debug_info *info, const char *symbol, Dwarf_Die *die);

/* The compilation unit that holds `address`. */
bool nsp_debug_info_unit(struct nsp_debug_info *info, uint64_t address, Dwarf_Die *die);

/* The path of a unit's file, or NULL. It dies with `info`. */
const char *nsp_debug_info_file(struct nsp_debug_info *info, Dwarf_CU *cu, uint64_t number);

static inline uint64_t nsp_line_row_address(Dwarf_Lines *rows, size_t index)
{
    Dwarf_Addr address = 0;
    dwarf_lineaddr(dwarf_onesrcline(rows, index), &address);
    return address;
}

/* How many rows of a line table lie before `address`. */
size_t nsp_line_rows_before(Dwarf_Lines *rows, size_t count, uint64_t address);

/* Starts zeroed. */
struct nsp_range_cursor {
    struct nsp_range range;
    ptrdiff_t offset;
    Dwarf_Addr base;
};

/* Steps through the ranges of `die`, leaving out those that the linker discarded. */
bool nsp_die_next_range(const struct nsp_debug_info *info, Dwarf_Die *die,
                        struct nsp_range_cursor *at);

/* Declares `child` as each child of `parent` in turn. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define NSP_EACH_CHILD(child, parent)                                                              \
    for (Dwarf_Die child##_entry,                                                                  \
         *child = dwarf_child(parent, &child##_entry) ? NULL : &child##_entry;                     \
         child; child = dwarf_siblingof(child, child) ? NULL : child)
/* NOLINTEND(bugprone-macro-parentheses) */

/* These look in an entry's abstract origin and declaration too. */

static inline uint64_t nsp_die_number(Dwarf_Die *die, unsigned name, uint64_t otherwise)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) ? otherwise
                                                                                 : number;
}

static inline bool nsp_die_flag(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    bool flag = false;
    return !dwarf_formflag(dwarf_attr_integrate(die, name, &attribute), &flag) && flag;
}

/* "" if it has none. */
static inline const char *nsp_die_string(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    const char *text = dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
    return text ? text : "";
}

/* Mangled if it has such a name; NULL if it has none. */
static inline const char *nsp_die_symbol(Dwarf_Die *die)
{
    static const unsigned kinds[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    const char *name = NULL;
    Dwarf_Attribute attribute;
    for (size_t i = 0; !name && i < NSP_LENGTH(kinds); i++)
        name = dwarf_formstring(dwarf_attr_integrate(die, kinds[i], &attribute));
    return name;
}

static inline bool nsp_die_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *target)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, name, &attribute), target);
}
