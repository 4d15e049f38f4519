#include "record/sampling/unruled.h"

#include "x86/idioms.h"

enum {
    LONGEST_CALL = 8,
    LONGEST_LEAF = 2048,   /* Bytes of a function that has no frame. */
    LONGEST_PROLOGUE = 64, /* Instructions. */
    LARGEST_FRAME = 1 << 20,
    PUSH_RBP = 0x55,
};

/* `*target` is 0 unless the call is direct. */
static bool follows_call(struct nsp_native_code *code, struct nsp_space *space, uint64_t address,
                         uint64_t *target)
{
    struct nsp_reader bytes = nsp_native_code_bytes(code, space, address - LONGEST_CALL);
    if (bytes.size < LONGEST_CALL)
        return false;
    static const uint8_t lengths[] = {5, 2, 3, 6, 4, 7, 8};
    for (size_t i = 0; i < sizeof lengths; i++) {
        const uint8_t *start = bytes.data + LONGEST_CALL - lengths[i];
        struct nsp_insn insn;
        if (nsp_insn_decode(start, lengths[i], &insn) && insn.length == lengths[i] &&
            nsp_insn_is_call(&insn)) {
            *target =
                insn.flow == NSP_FLOW_CALL ? address + (uint64_t)nsp_insn_imm(&insn, start) : 0;
            return true;
        }
    }
    return false;
}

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
    return nsp_unwind_read(cursor, cursor->registers[NSP_DWARF_RSP], &top) &&
                   follows_call(code, space, top, &target) && address - target < LONGEST_LEAF
               ? 0
               : -1;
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
    uint64_t start = nsp_unwind_table_function(site->file->table, site->address);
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
        if (follows_call(code, space, word, &target)) {
            nsp_unwind_set(cursor, NSP_DWARF_RBP, slot + 8 - (uint64_t)site->rule.offset);
            return true;
        }
    return false;
}
