/* The patcher works on a window: one function, or a few neighbours where room is tight.
 *
 * An instruction that needs a hook is *moved* to a trampoline. A moved instruction that control can
 * still reach at its old address is a *door*, and needs a jump there. window.c lists the
 * instructions and the hooks they need, ladder.c finds room for every door, and trampoline.c writes
 * the result into the plan. Calls stay where they are, and with them every return address. */
#pragma once

#include "base/map.h"
#include "binary/relocations.h"
#include "patch/lifecycle.h"
#include "patch/plan.h"

enum nsp_step_trait {
    NSP_STEP_PADDING = 1 << 0,  /* Bytes that nothing reaches; not really an instruction. */
    NSP_STEP_FROZEN = 1 << 1,   /* Must stay where it is. */
    NSP_STEP_PINNED = 1 << 2,   /* Reached in a way that cannot be redirected. */
    NSP_STEP_FALLS_IN = 1 << 3, /* Reached from the instruction before. */
    NSP_STEP_TARGET = 1 << 4,   /* Reached by a branch of its own function. */
    NSP_STEP_DEAD = 1 << 5,     /* Not shown to be code. */
    /* A call that a watched call returns to. It is aimed at a hook, where it stands. */
    NSP_STEP_ENDS_CALL = 1 << 6,
};

enum nsp_step_hook {
    NSP_AT_ENTRY = 1 << 0,
    NSP_AT_EXIT = 1 << 1,      /* A `ret`, or an indirect jump that may be a tail call. */
    NSP_AT_TAIL_JUMP = 1 << 2, /* A direct jump to another function. */
    NSP_AT_REENTRY = 1 << 3,   /* A jump to its own function's entry, which is not a call. */
    /* After a call, to see where frames end that no exit hook has seen. These are optional. */
    NSP_AT_LANDING = 1 << 4,      /* Always: setjmp, a catch, a coroutine switch. */
    NSP_AT_RETURN = 1 << 5,       /* If the callee left by a jump. */
    NSP_AT_CHEAP_RETURN = 1 << 6, /* The same, but worth only the ladder's first rung. */
    NSP_AT_SYSCALL = 1 << 7,      /* The next instruction is a system call to follow. */
    NSP_AT_LOADER = 1 << 8,
    NSP_AT_FIND_FDE = 1 << 9,
    NSP_AT_SWITCH = 1 << 10,
    NSP_AT_LIBRARY_RETURN = 1 << 11, /* After a call through a gate. Optional, as a last resort. */
    NSP_AT_LOADED_TARGET = 1 << 12,  /* A call or jump to what may have come from the GOT. */
    NSP_AT_PROBE = 1 << 13,
    NSP_AT_DETOUR = 1 << 14, /* The entry of a function that has one, or a site that is no call. */
    NSP_AT_MARK = 1 << 15,
    NSP_AT_HOT_CODE = 1 << 16, /* No hook, but a loop is quicker if it moves. Optional. */

    NSP_TRACING_HOOKS = NSP_AT_ENTRY | NSP_AT_EXIT | NSP_AT_TAIL_JUMP | NSP_AT_REENTRY,
    NSP_RETURN_HOOKS = NSP_AT_LANDING | NSP_AT_RETURN | NSP_AT_CHEAP_RETURN,
};

enum nsp_step_choice {
    NSP_MOVED = 1 << 0,
    NSP_SLIDES = 1 << 1,    /* A one-byte door that marks the stack and falls into the next. */
    NSP_SLID_INTO = 1 << 2, /* That next door. */
    NSP_EMULATED = 1 << 3,  /* A moved call for which no real one fits in its old place. */
    NSP_STUCK = 1 << 4,     /* A door for which no room was found. */
};

#define NSP_NO_STEP UINT32_MAX

/* What is known and decided about the line of the same index. */
struct nsp_step {
    uint32_t function;
    uint32_t target; /* The step that it branches to within its function, or NSP_NO_STEP. */
    uint32_t hooks;  /* enum nsp_step_hook */
    uint8_t traits;  /* enum nsp_step_trait */
    /* Set by the ladder. */
    uint8_t choices;        /* enum nsp_step_choice */
    uint16_t short_sources; /* 8-bit branches to it that have not moved. */
    int16_t island;         /* For a door that hops: how far off its jump is. Else 0. */
    /* Doors may share an island: one hops to a `push %rsp` just before where another hops to. */
    bool joins_sled;
    uint32_t sled_from; /* The door that slides into this one's landing place, or NSP_NO_STEP. */
    /* Set when the trampoline is written. */
    uint32_t door, body;
};

/* More about the step of the same index, for mark_hooks.c. */
struct nsp_marked_step {
    struct nsp_mark *mark; /* Of its block, or NULL. */
    uint32_t arrival;      /* A position. */
    uint8_t duties;
    bool after_landing; /* A longjmp may arrive here. */
};

struct nsp_window {
    struct nsp_listing lines; /* By address; gaps are bytes that must not be touched. */
    struct NSP_VECTOR(struct nsp_step) steps;
    struct nsp_line_numbers transfers; /* The lines that branch, call or the like. */
    struct nsp_line_numbers by_offset; /* In the last function. Stale where no line starts. */
    struct NSP_VECTOR(struct nsp_marked_step) marked; /* Empty unless the plan has marks. */
    /* A bit for each step that is padding, or has had a hook, a choice or an edit. They are few,
     * and the others need no visit. */
    struct NSP_VECTOR(uint64_t) busy;
    struct nsp_bytes spare; /* The ladder's map of the bytes. */
    /* After the ladder: the bytes from here to the last line's end are free. */
    uint64_t spare_from;
};

/* A jump whose stub is written once every function's treatment is settled. */
struct nsp_tail_link {
    uint64_t target;
    uint32_t place; /* A field in the code, or the index of an edit. */
    bool is_edit, is_reentry;
};

struct nsp_planner {
    struct nsp_plan *plan;
    const struct nsp_plan_request *request;
    struct nsp_imports imports;
    /* Callees, by address, after whose calls a hook is wanted. */
    struct nsp_address_set leave_by_jump;
    struct nsp_map landing_calls; /* A set of functions, PLT entries and GOT slots. */
    bool watch_landings, watch_direct_calls, watch_indirect_calls;
    uint64_t named_hooks[NSP_NAMED_HOOKS]; /* The address of each of nsp_named_hooks, or 0. */
    struct NSP_VECTOR(struct nsp_tail_link) tail_links;
    struct nsp_detour_sites detour_sites;
    /* Calls of variables, which may be sites as they run. */
    struct nsp_detour_sites detour_searches;
};

/* Fills in the callees. */
void nsp_planner_find_callees(struct nsp_planner *planner);

/* Lists functions `first` to `last`, after the free bytes that run from `lead` up to the first. */
void nsp_window_load(struct nsp_window *window, struct nsp_planner *planner, uint32_t first,
                     uint32_t last, uint64_t lead);
void nsp_window_deinit(struct nsp_window *window);

/* False, with the doors at fault marked NSP_STUCK, if some find no room. Only when `desperate` does
 * it share islands or emulate a call. */
bool nsp_ladder_solve(struct nsp_window *window, const struct nsp_functions *functions,
                      bool desperate);

void nsp_trampolines_write(struct nsp_planner *planner, struct nsp_window *window);
void nsp_trampolines_link_tails(struct nsp_planner *planner);

/* Whether it calls setjmp or the like. */
bool nsp_is_landing_call(const struct nsp_planner *planner, const struct nsp_line *line);

/* mark_hooks.c. The first is for the function whose steps are those from `first` on, and the last
 * comes after all steps are written. */
void nsp_marks_find(const struct nsp_planner *planner, struct nsp_window *window, size_t first);
void nsp_marks_emit_door(struct nsp_planner *planner, struct nsp_window *window, size_t at);
void nsp_marks_emit_body(struct nsp_planner *planner, const struct nsp_window *window, size_t at);
void nsp_marks_finish(struct nsp_planner *planner, struct nsp_window *window);

/* Whether step `from` must jump over the next one's door, instead of falling into it. */
bool nsp_marks_skip_door(const struct nsp_window *window, size_t from);

/* Where a branch at step `from` goes, to reach step `to`, which has moved. */
uint32_t nsp_window_branch_position(const struct nsp_window *window, size_t from, size_t to);

/* For code that stands for the instruction at `origin`, or for NSP_ORIGIN_ANY_ENTRY. */
void nsp_plan_note_origin(struct nsp_plan *plan, enum nsp_origin_kind kind, uint64_t origin);
void nsp_plan_add_hook(struct nsp_plan *plan, uint64_t origin, enum nsp_rt_routine routine,
                       uint32_t argument);
void nsp_plan_add_capture(struct nsp_plan *plan, uint64_t origin, enum nsp_rt_routine routine,
                          uint32_t recipe);

/* Puts a 5-byte jump or call at `address`. */
void nsp_plan_add_jump_edit(struct nsp_plan *plan, uint64_t address, uint8_t opcode,
                            uint32_t position);

/* Whether it calls or tail-jumps to what a register holds, or calls what was spilled from one. */
static inline bool nsp_calls_variable(const struct nsp_planner *planner,
                                      const struct nsp_line *line)
{
    const struct nsp_insn *insn = &line->insn;
    if (insn->flow == NSP_FLOW_CALL_INDIRECT)
        return nsp_insn_rm(insn, line->code) != NSP_NO_REGISTER ||
               nsp_insn_addresses_stack(insn, line->code);
    return insn->flow == NSP_FLOW_JUMP_INDIRECT &&
           nsp_insn_rm(insn, line->code) != NSP_NO_REGISTER &&
           nsp_flow_departure(planner->request->flow, line->address);
}

/* Where its entry hook goes. */
static inline uint64_t nsp_function_entry(const struct nsp_function *function)
{
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    bool marked = function->end - function->start > sizeof endbr64 &&
                  memcmp(function->code, endbr64, sizeof endbr64) == 0;
    return function->start + (marked ? sizeof endbr64 : 0);
}

/* NULL if no probe at `address` is to be on. */
static inline struct nsp_probe_hook *nsp_probe_hook_at(const struct nsp_planner *planner,
                                                       uint64_t address)
{
    const struct nsp_probe_hooks *hooks = &planner->request->probes;
    size_t at = nsp_last_at_most(hooks->items, hooks->count, sizeof *hooks->items, address);
    return hooks->count && hooks->items[at].address == address ? &hooks->items[at] : NULL;
}

static inline void nsp_window_make_busy(struct nsp_window *window, size_t at, bool condition)
{
    window->busy.items[at / 64] |= (uint64_t)condition << at % 64;
}

/* The first busy step from `at` on, or NSP_NO_STEP. */
static inline size_t nsp_window_next_busy(const struct nsp_window *window, size_t at)
{
    for (; at < window->steps.count; at = (at | 63) + 1) {
        uint64_t bits = window->busy.items[at / 64] >> at % 64;
        if (bits)
            return at + (size_t)__builtin_ctzll(bits);
    }
    return NSP_NO_STEP;
}

/* Declares `at` as the index of each busy step in turn, also of those that become so meanwhile. */
#define NSP_EACH_BUSY(at, window)                                                                  \
    /* NOLINTNEXTLINE(bugprone-macro-parentheses) */                                               \
    for (size_t at = 0; ((at) = nsp_window_next_busy(window, at)) != NSP_NO_STEP; (at)++)

static inline bool nsp_window_is_door(const struct nsp_window *window, size_t at)
{
    const struct nsp_step *step = &window->steps.items[at];
    if (!(step->choices & NSP_MOVED))
        return false;
    return (step->traits & NSP_STEP_PINNED) || step->short_sources ||
           (step->choices & NSP_SLID_INTO) ||
           ((step->traits & NSP_STEP_FALLS_IN) && !(step[-1].choices & NSP_MOVED));
}

static inline bool nsp_line_is_short_branch(const struct nsp_line *line)
{
    return line->insn.imm_size == 1 && nsp_insn_is_relative(&line->insn);
}

/* `call *-8(%rsp)`, the shortest call that needs no register. */
enum {
    NSP_STACK_CALL_SIZE = 4
};
