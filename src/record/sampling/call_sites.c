#include "record/sampling/call_sites.h"

#include "x86/call_before.h"
#include "x86/decode.h"

#define ANY_CALLEE UINT64_MAX

/* `bytes` start NSP_LONGEST_CALL before `address`. */
static bool ends_with_call(struct nsp_reader bytes, uint64_t address, uint64_t *target)
{
    return bytes.size >= NSP_LONGEST_CALL && nsp_is_after_call(bytes.data, address, target);
}

bool nsp_follows_call(struct nsp_native_code *code, struct nsp_space *space, uint64_t address,
                      uint64_t *target)
{
    return ends_with_call(nsp_native_code_bytes(code, space, address - NSP_LONGEST_CALL), address,
                          target);
}

bool nsp_is_planted(struct nsp_native_code *code, struct nsp_space *space, uint64_t address)
{
    struct nsp_reader bytes = nsp_native_code_bytes(code, space, address - NSP_LONGEST_CALL);
    return bytes.size > NSP_LONGEST_CALL && !ends_with_call(bytes, address, &(uint64_t){0});
}

/* Whether it leaves only by returning. */
static bool stays_within(const struct nsp_elf *elf, struct nsp_range function)
{
    struct nsp_reader bytes = nsp_elf_reader_at(elf, function.start);
    struct nsp_insn insn;
    while (function.start + bytes.offset < function.end) {
        const uint8_t *at = bytes.data + bytes.offset;
        if (!nsp_reader_left(&bytes) || !nsp_insn_decode(at, nsp_reader_left(&bytes), &insn) ||
            insn.flow == NSP_FLOW_JUMP_INDIRECT)
            return false;
        nsp_read_bytes(&bytes, insn.length);
        if (nsp_insn_is_relative(&insn) && insn.flow != NSP_FLOW_CALL &&
            !nsp_range_holds(function,
                             function.start + bytes.offset + (uint64_t)nsp_insn_imm(&insn, at)))
            return false;
    }
    return true;
}

/* The start of the only function that the call can be in the midst of. */
static uint64_t find_callee(const struct nsp_native_site *caller)
{
    const struct nsp_elf *elf = caller->file->binary->elf;
    uint64_t after = caller->address + 1, target = 0;
    if (!ends_with_call(nsp_elf_reader_at(elf, after - NSP_LONGEST_CALL), after, &target) ||
        !target)
        return ANY_CALLEE;
    struct nsp_range function = nsp_unwind_table_function(caller->file->table, target);
    return function.start && stays_within(elf, function) ? function.start : ANY_CALLEE;
}

bool nsp_could_call(const struct nsp_native_code *code, const struct nsp_native_site *caller,
                    const struct nsp_native_site *callee)
{
    struct nsp_native_file *file = caller->file;
    if (!caller->frame || !callee->frame || file->binary->why_missing)
        return true;
    if (caller->last_callee)
        return nsp_map_get(&code->calls, nsp_call_key(caller, callee));
    uint64_t only = nsp_map_get(&file->callees, caller->address);
    if (!only)
        nsp_map_put(&file->callees, caller->address, only = find_callee(caller));
    return only == ANY_CALLEE ||
           (callee->file == file &&
            nsp_unwind_table_function(file->table, callee->address).start == only);
}
