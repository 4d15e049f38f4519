#include "patch/rewrite.h"

#include <errno.h>

#include "patch/apply.h"
#include "process/memory.h"

enum {
    LONGEST_READ = 64 * NSP_PAGE,
    LONGEST_CHAIN = 3, /* A hop, an island, and one to spare. */
};

static void add_changed(struct nsp_ranges *changed, uint64_t start, uint64_t end)
{
    if (changed->count && NSP_LAST(changed).end == start)
        NSP_LAST(changed).end = end;
    else
        NSP_PUSH(changed, {start, end});
}

struct nsp_error *nsp_text_compare(struct nsp_text_view text, struct nsp_range range,
                                   struct nsp_ranges *changed)
{
    NSP_AUTO_FREE uint8_t *seen = nsp_resize(NULL, LONGEST_READ, 1);
    NSP_EACH (segment, &text.elf->segments) {
        uint64_t end = NSP_MIN(range.end, segment->address + segment->file_size);
        for (uint64_t at = NSP_MAX(range.start, segment->address);
             segment->executable && at < end;) {
            uint64_t first = at;
            uint64_t last = NSP_MIN(end, at + LONGEST_READ);
            NSP_TRY(nsp_memory_read(text.memory, text.bias + first, seen, last - first));
            for (uint64_t next; at < last; at = next) {
                next = NSP_MIN(last, (at | (NSP_PAGE - 1)) + 1);
                if (memcmp(seen + (at - first), segment->data + (at - segment->address),
                           next - at) != 0)
                    add_changed(changed, at, next);
            }
        }
    }
    return NULL;
}

struct nsp_error *nsp_text_restore(struct nsp_text_view text, const struct nsp_ranges *changed)
{
    NSP_EACH (range, changed)
        for (uint64_t at = range->start; at < range->end;) { /* Two segments may adjoin. */
            struct nsp_reader original = nsp_elf_reader_at(text.elf, at);
            size_t size = NSP_MIN(original.size, range->end - at);
            NSP_TRY(nsp_memory_write(text.memory, text.bias + at, original.data, size));
            at += size;
        }
    return NULL;
}

/* 0 if there is no jump at `ip`. */
static uint64_t follow_jump(int memory, uint64_t ip)
{
    uint8_t code[NSP_JUMP_SIZE] = {0};
    if (pread(memory, code, sizeof code, (off_t)ip) < NSP_HOP_SIZE)
        return 0;
    if (code[0] == NSP_OPCODE_HOP)
        return ip + NSP_HOP_SIZE + (uint64_t)nsp_insn_field(code + 1, 1);
    return code[0] == NSP_OPCODE_JUMP ? ip + NSP_JUMP_SIZE + (uint64_t)nsp_insn_field(code + 1, 4)
                                      : 0;
}

static bool is_push_at(int memory, uint64_t ip)
{
    uint8_t opcode = 0;
    return pread(memory, &opcode, sizeof opcode, (off_t)ip) > 0 && opcode == NSP_OPCODE_PUSH_RSP;
}

/* A patch may equal the file's bytes by chance, so those at which the stack or the instruction may
 * not be the program's own are also known by their looks. A hop to a push is one of them: a slide
 * may have led there, and left its word on the stack. */
static bool is_patch(struct nsp_text_view text, uint64_t ip)
{
    static const uint8_t stack_call[] = {NSP_STACK_CALL};
    uint8_t code[sizeof stack_call] = {0};
    struct nsp_reader original = nsp_elf_reader_at(text.elf, ip - text.bias);
    return original.size && pread(text.memory, code, sizeof code, (off_t)ip) > 0 &&
           (code[0] != original.data[0] || memcmp(code, stack_call, sizeof code) == 0 ||
            is_push_at(text.memory, code[0] == NSP_OPCODE_HOP ? follow_jump(text.memory, ip) : ip));
}

struct nsp_error *nsp_context_leave_patch(struct nsp_context *context, struct nsp_text_view text,
                                          const struct nsp_rt_region *region)
{
    uint64_t ip = context->ip;
    /* The kernel may step back to make the call again, and no plan moves a `syscall`. */
    if (ip - region->code >= region->code_size || nsp_context_is_in_syscall(context))
        return NULL;
    for (int jumps = 0; jumps < LONGEST_CHAIN && (ip = follow_jump(text.memory, ip)); jumps++)
        if (ip - region->address < region->size)
            return nsp_context_move(context, text.memory, ip);
    return is_patch(text, context->ip)
               ? nsp_error_system(EAGAIN,
                                  "its thread %d stays inside a patch, as when a signal handler "
                                  "that interrupted it there does not return",
                                  context->thread->tid)
               : NULL;
}

uint64_t nsp_plan_redirect(const struct nsp_plan *plan, const struct nsp_rt_region *region,
                           uint64_t address)
{
    const struct nsp_move *moves = plan->moves.items;
    size_t at = nsp_last_at_most(moves, plan->moves.count, sizeof *moves, address - region->bias);
    return plan->moves.count && moves[at].address == address - region->bias
               ? region->address + moves[at].position
               : address;
}

struct nsp_error *nsp_region_fix_exits(const struct nsp_rt_region *old, int memory,
                                       const struct nsp_plan *plan,
                                       const struct nsp_rt_region *region,
                                       struct nsp_field_fixes *fixes)
{
    NSP_AUTO_FREE uint8_t *code = nsp_resize(NULL, old->origins, 1);
    NSP_AUTO_FREE struct nsp_rt_exit *exits = nsp_alloc(old->exit_count, sizeof *exits);
    NSP_TRY(nsp_memory_read(memory, old->address, code, old->origins));
    NSP_TRY(nsp_memory_read(memory, old->address + nsp_region_exits(old), exits,
                            old->exit_count * sizeof *exits));
    for (const struct nsp_rt_exit *exit = exits; exit < exits + old->exit_count; exit++) {
        if (exit->field + sizeof(int32_t) > old->origins)
            return nsp_error_create("the table of its trampolines is damaged");
        uint64_t target = nsp_rt_module_address(old, exit->address);
        uint64_t field = old->address + exit->field;
        int64_t distance = (int64_t)((plan ? nsp_plan_redirect(plan, region, target) : target) -
                                     (field + sizeof(int32_t)));
        if (distance != (int32_t)distance)
            return nsp_error_create("its old and new trampolines are over 2 GB apart");
        if (distance != nsp_insn_field(code + exit->field, 4))
            NSP_PUSH(fixes, {field, (int32_t)distance});
    }
    return NULL;
}
