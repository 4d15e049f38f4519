#include "record/sampling/unruled.h"

#include <ucontext.h>

#include "record/sampling/call_sites.h"
#include "x86/idioms.h"

enum {
    LONGEST_LEAF = 2048,   /* Bytes of a function that has no frame. */
    LONGEST_PROLOGUE = 64, /* Instructions. */
    LARGEST_FRAME = 1 << 20,
    PUSH_RBP = 0x55,
};

/* How far above the stack pointer the return address lies, if the function has no frame pointer of
 * its own yet or any more; else -1. */
static int depth_of_leaf(struct nsp_native_code *code, struct nsp_space *space,
                         const struct nsp_unwind_cursor *cursor)
{
    uint64_t address = cursor->registers[NSP_DWARF_RIP];
    struct nsp_reader bytes = nsp_native_code_bytes(code, space, address);
    struct nsp_insn insn;
    if (!bytes.size || !nsp_insn_decode(bytes.data, bytes.size, &insn))
        return -1;
    if (nsp_insn_sets_frame_pointer(&insn, bytes.data))
        return 8;
    if (insn.flow == NSP_FLOW_RETURN || insn.traits & NSP_INSN_ENDBR || *bytes.data == PUSH_RBP)
        return 0;
    uint64_t top = 0, target = 0;
    if (!nsp_unwind_read(cursor, cursor->registers[NSP_DWARF_RSP], &top) ||
        !nsp_follows_call(code, space, top, &target))
        return -1;
    /* In a file that has rules, what lacks them is a little start-up code and assembly. */
    const struct nsp_elf *elf = nsp_native_site_at(code, space, address)->file->binary->elf;
    return address - target < LONGEST_LEAF ||
                   (elf->eh_frame_header &&
                    !nsp_elf_section(elf, ".gopclntab", &(struct nsp_range){0}))
               ? 0
               : -1;
}

/* `mov $SYS_rt_sigreturn, %rax; syscall`, as glibc, musl and Go have it. */
bool nsp_is_signal_return(struct nsp_native_code *code, struct nsp_space *space, uint64_t address)
{
    static const uint8_t usual[] = {0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05};
    struct nsp_reader bytes = nsp_native_code_bytes(code, space, address);
    return bytes.size >= sizeof usual && !memcmp(bytes.data, usual, sizeof usual);
}

enum nsp_unwound nsp_step_out_of_signal(struct nsp_unwind_cursor *cursor)
{
    static const uint8_t places[NSP_DWARF_REGISTERS] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    uint64_t saved = cursor->registers[NSP_DWARF_RSP] + offsetof(ucontext_t, uc_mcontext.gregs);
    for (size_t i = 0; i < NSP_DWARF_REGISTERS; i++)
        if (!nsp_unwind_read(cursor, saved + sizeof(greg_t) * places[i], &cursor->registers[i]))
            return NSP_STEP_STUCK;
    cursor->known = (1U << NSP_DWARF_REGISTERS) - 1;
    cursor->is_return = false;
    return NSP_STEP_DONE;
}

enum nsp_unwound nsp_step_without_rules(struct nsp_native_code *code, struct nsp_space *space,
                                        struct nsp_unwind_cursor *cursor)
{
    int depth = cursor->is_return ? -1 : depth_of_leaf(code, space, cursor);
    return depth < 0 ? nsp_unwind_by_frame_pointer(cursor)
                     : nsp_unwind_by_depth(cursor, (uint64_t)depth);
}

/* The least that the function has put on the stack by its first call. */
static uint64_t least_frame_size(const struct nsp_native_site *site)
{
    uint64_t start = nsp_unwind_table_function(site->file->table, site->address).start;
    struct nsp_reader bytes = nsp_elf_reader_at(site->file->binary->elf, start);
    uint64_t size = 0;
    struct nsp_insn insn;
    for (int i = 0; i < LONGEST_PROLOGUE && start + bytes.offset < site->address; i++) {
        const uint8_t *at = bytes.data + bytes.offset;
        if (!nsp_reader_left(&bytes) || !nsp_insn_decode(at, nsp_reader_left(&bytes), &insn) ||
            nsp_insn_is_call(&insn) || (size && insn.flow != NSP_FLOW_NEXT))
            break;
        size += nsp_insn_stack_growth(&insn, at);
        nsp_read_bytes(&bytes, insn.length);
    }
    return size;
}

/* Above the fixed part of the frame there can be only what alloca or alignment has skipped, so few
 * stale return addresses are in the way. */
bool nsp_recover_frame_pointer(struct nsp_native_code *code, struct nsp_space *space,
                               const struct nsp_native_site *site, struct nsp_unwind_cursor *cursor)
{
    if (site->rule.form != NSP_UNWIND_PLAIN || site->rule.base != NSP_DWARF_RBP ||
        nsp_unwind_knows(cursor, NSP_DWARF_RBP) || site->file->binary->why_missing)
        return false;
    uint64_t lowest = cursor->registers[NSP_DWARF_RSP] + least_frame_size(site);
    uint64_t word = 0, target = 0;
    for (uint64_t slot = lowest;
         slot < lowest + LARGEST_FRAME && nsp_unwind_read(cursor, slot, &word); slot += 8)
        if (nsp_follows_call(code, space, word, &target)) {
            nsp_unwind_set(cursor, NSP_DWARF_RBP, slot + 8 - (uint64_t)site->rule.offset);
            return true;
        }
    return false;
}
