#include "import/pt_runs.h"

#include <inttypes.h>
#include <stdio.h>

#include "x86/decode.h"

/* Interrupts start runs that overlap, so the limit keeps the work linear. */
#define LONGEST_RUN 64

#define UNMAPPED "no memory mapped at this address: 0x%016" PRIx64 /* LLDB's words. */

static enum nsp_pt_run_end end_of_plain(const struct nsp_insn *insn, const uint8_t *code)
{
    if (insn->map != NSP_MAP_0F)
        return NSP_PT_FALLS;
    uint8_t modrm = code[insn->length - 1];
    if (insn->opcode == 0x22 && (modrm >> 3 & 7) == 3) /* mov to cr3 */
        return NSP_PT_PAGING;
    bool switches_machine = insn->opcode == 0x01 && insn->length == 3 && modrm >= 0xc1 &&
                            modrm <= 0xc3; /* vmcall, vmlaunch, vmresume */
    return switches_machine ? NSP_PT_FAR : NSP_PT_FALLS;
}

static enum nsp_pt_run_end end_of(const struct nsp_insn *insn, const uint8_t *code)
{
    switch (insn->flow) {
    case NSP_FLOW_NEXT:
        return end_of_plain(insn, code);
    case NSP_FLOW_BRANCH:
    case NSP_FLOW_LOOP:
        return NSP_PT_BRANCH;
    case NSP_FLOW_JUMP:
        return NSP_PT_JUMP;
    case NSP_FLOW_CALL: /* One to the next instruction is not on the processor's return stack. */
        return nsp_insn_imm(insn, code) ? NSP_PT_CALL : NSP_PT_JUMP;
    case NSP_FLOW_JUMP_INDIRECT:
        return NSP_PT_JUMP_INDIRECT;
    case NSP_FLOW_CALL_INDIRECT:
        return NSP_PT_CALL_INDIRECT;
    case NSP_FLOW_RETURN:
        return NSP_PT_RETURN;
    case NSP_FLOW_TRANSACTION:
        return NSP_PT_TRANSACTION;
    case NSP_FLOW_TRAP: /* hlt and the undefined instructions are no branches. */
        return insn->map == NSP_MAP_PRIMARY && insn->opcode != 0xf4 ? NSP_PT_FAR : NSP_PT_FALLS;
    default:
        return NSP_PT_FAR;
    }
}

static struct nsp_pt_run *decode_run(struct nsp_pt_runs *runs, struct nsp_pt_run_object *object,
                                     uint64_t address)
{
    struct nsp_pt_run run = {.start = address, .end = address, .object = object};
    const uint8_t *bytes = object->bytes + (address - object->start), *code = bytes;
    struct nsp_insn insn;
    while (run.kind == NSP_PT_FALLS && !run.takes_place && run.instructions < LONGEST_RUN &&
           nsp_insn_decode(code, object->end - run.end, &insn)) {
        bool relative = nsp_insn_is_relative(&insn);
        run.instructions++;
        run.end += insn.length;
        run.target = run.end + (relative ? (uint64_t)nsp_insn_imm(&insn, code) : 0);
        run.kind = end_of(&insn, code);
        run.takes_place = insn.flow != NSP_FLOW_NEXT && !relative;
        code += insn.length;
    }
    if (!run.instructions)
        return NULL;
    nsp_recording_add_bytes(runs->recording, object->number, address, bytes, run.end - address);
    struct nsp_pt_run *kept = nsp_alloc(1, sizeof *kept);
    *kept = run;
    nsp_map_put(&object->runs, address, (uintptr_t)kept);
    return kept;
}

/* Processes that have a file at one address share its objects. */
static struct nsp_pt_run_object *object_of(struct nsp_pt_runs *runs, struct nsp_binary *binary,
                                           const struct nsp_segment *segment, uint64_t start)
{
    char name[64];
    snprintf(name, sizeof name, "%x %" PRIx64 " %" PRIx64, binary->number, segment->address, start);
    uint64_t key = nsp_map_key_of(name);
    struct nsp_pt_run_object *object = nsp_map_get_pointer(&runs->objects, key);
    if (object)
        return object;
    if (!binary->module)
        binary->module =
            1 + nsp_recording_add_module(runs->recording, binary->path, binary->elf->build_id, 0);
    object = nsp_alloc(1, sizeof *object);
    *object = (struct nsp_pt_run_object){
        .start = start, .end = start + segment->file_size, .bytes = segment->data};
    object->number = nsp_recording_add_code(
        runs->recording, (struct nsp_code_object){object->start, object->end, binary->module - 1,
                                                  start - segment->address});
    nsp_map_put(&runs->objects, key, (uintptr_t)object);
    return object;
}

static struct nsp_pt_run_object *
object_at(struct nsp_pt_runs *runs, const struct nsp_foreign_mapping *mapping, uint64_t address)
{
    const struct nsp_elf *elf = mapping && mapping->binary
                                    ? nsp_binaries_open(&runs->machine->binaries, mapping->binary)
                                    : NULL;
    if (!elf)
        return NULL;
    NSP_EACH (segment, &elf->segments) {
        uint64_t within = address - mapping->start + mapping->offset - segment->offset;
        uint64_t start = address - within;
        if (segment->executable && within < segment->file_size &&
            start + segment->file_size > start)
            return object_of(runs, mapping->binary, segment, start);
    }
    return NULL;
}

struct nsp_pt_run *nsp_pt_runs_find(struct nsp_pt_runs *runs, struct nsp_space *space,
                                    uint64_t address)
{
    struct nsp_pt_run_object *object =
        object_at(runs, nsp_machine_mapping(runs->machine, space, address), address);
    if (!object)
        return NULL;
    struct nsp_pt_run *run = nsp_map_get_pointer(&object->runs, address);
    if (!run)
        run = decode_run(runs, object, address);
    if (run)
        nsp_map_put(&space->cache, address, (uintptr_t)run);
    return run;
}

char *nsp_pt_runs_explain(struct nsp_pt_runs *runs, struct nsp_space *space, uint64_t address)
{
    const struct nsp_foreign_mapping *mapping = nsp_machine_mapping(runs->machine, space, address);
    if (object_at(runs, mapping, address))
        return nsp_format("no valid instruction at this address: 0x%016" PRIx64, address);
    if (mapping && !mapping->binary)
        return nsp_format("several files were mapped at 0x%016" PRIx64
                          ", and the trace has no times to tell which one ran",
                          address);
    if (mapping && mapping->binary->why_missing)
        return nsp_format(UNMAPPED " (%sin %s, which is missing)", address,
                          mapping->end_is_guessed ? "perhaps " : "", mapping->binary->path);
    runs->met_kernel |= nsp_is_kernel_address(address);
    return nsp_format(UNMAPPED, address);
}

unsigned nsp_pt_run_count_before(const struct nsp_pt_run *run, uint64_t address)
{
    const struct nsp_pt_run_object *object = run->object;
    unsigned count = 0;
    uint64_t at = run->start;
    for (struct nsp_insn insn; at < address; at += insn.length, count++)
        if (!nsp_insn_decode(object->bytes + (at - object->start), run->end - at, &insn))
            return 0;
    return at == address ? count : 0;
}

void nsp_pt_runs_deinit(struct nsp_pt_runs *runs)
{
    NSP_EACH_ENTRY (entry, &runs->objects)
        nsp_map_free_values(&((struct nsp_pt_run_object *)nsp_entry_pointer(entry))->runs);
    nsp_map_free_values(&runs->objects);
}
