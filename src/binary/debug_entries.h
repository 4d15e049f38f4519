/* DWARF's own entries, for the readers in src/binary/. They die with the debug information. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "binary/debug_info.h"

const struct nsp_elf *nsp_debug_info_elf(const struct nsp_debug_info *info);

/* The function that starts at `address`. */
bool nsp_debug_info_definition(struct nsp_debug_info *info, uint64_t address, Dwarf_Die *die);

/* An external function that is only declared, and has this symbol. */
bool nsp_debug_info_declaration(struct nsp_debug_info *info, const char *symbol, Dwarf_Die *die);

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

static inline bool nsp_die_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *target)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, name, &attribute), target);
}
