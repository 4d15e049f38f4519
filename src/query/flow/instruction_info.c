#include "query/flow/item_cursor.h"

#include "text/names.h"
#include "x86/disassemble.h"

#define MOST_FRAMES 256

struct description {
    struct nsp_instruction_info info; /* First, so that freeing it frees all. */
    struct nsp_disassembly text;
    struct nsp_frame_info frames[];
};

/* `symbol` lasts as long as the trace, and so does the result. */
static const char *typed_name(struct nsp_trace *trace, const char *symbol)
{
    char *name = nsp_map_get_pointer(&trace->names, (uintptr_t)symbol | UINT64_C(1) << 63);
    if (!name) {
        name = nsp_name_typed(symbol);
        nsp_map_put(&trace->names, (uintptr_t)symbol | UINT64_C(1) << 63, (uintptr_t)name);
    }
    return name;
}

static const struct nsp_trace_function *function_of(const struct nsp_trace *trace,
                                                    const struct nsp_source_row *row)
{
    bool known = row && row->function != NSP_NO_SOURCE;
    return known ? &trace->whole->catalog->functions.items[row->function] : NULL;
}

/* Innermost first. Returns how many there are. */
static size_t list_frames(struct nsp_trace *trace, const struct nsp_source_row *row,
                          uint64_t address, struct nsp_frame_info frames[MOST_FRAMES])
{
    if (!row)
        return 0;
    size_t count = 0;
    struct nsp_source_line at = row->at;
    for (uint32_t next = row->frame; next != NSP_NO_SOURCE && count < MOST_FRAMES - 1;) {
        const struct nsp_source_frame *frame = &trace->instructions->sources.frames.items[next];
        frames[count++] = (struct nsp_frame_info){
            typed_name(trace, frame->symbol), address - frame->start, at.file, at.line, at.column};
        at = frame->call;
        next = frame->parent;
    }
    const struct nsp_trace_function *function = function_of(trace, row);
    frames[count++] = (struct nsp_frame_info){function ? typed_name(trace, function->symbol) : NULL,
                                              function ? address - function->address : 0, at.file,
                                              at.line, at.column};
    return count;
}

struct nsp_instruction_info *nsp_describe_instruction(struct nsp_trace *trace, uint32_t object,
                                                      const struct nsp_item *item)
{
    const struct nsp_instructions *instructions = trace->instructions;
    const struct nsp_code_object *code = &instructions->code.objects.items[object];
    struct nsp_frame_info frames[MOST_FRAMES];
    size_t count = list_frames(trace, nsp_instructions_source(instructions, object, item->address),
                               item->address - code->bias, frames);
    struct description *all = nsp_alloc(1, sizeof *all + count * sizeof *frames);
    memcpy(all->frames, frames, count * sizeof *frames);
    nsp_disassemble(item->bytes, item->length, item->address, &all->text);
    uint64_t target = all->text.target;
    const struct nsp_trace_function *callee =
        target ? function_of(trace, nsp_instructions_source(instructions, object, target)) : NULL;
    all->info = (struct nsp_instruction_info){
        .mnemonic = all->text.mnemonic,
        .operands = all->text.operands,
        .control = all->text.control,
        .module = code->module == NSP_NO_MODULE
                      ? NULL
                      : trace->whole->catalog->modules.items[code->module].path,
        .frames = all->frames,
        .frame_count = count,
        .target = callee ? typed_name(trace, callee->symbol) : NULL,
        .target_offset = callee ? target - code->bias - callee->address : 0,
    };
    return &all->info;
}
