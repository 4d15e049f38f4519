#include "jvm/frames.h"

#include "x86/call_before.h"

/* An interpreted frame's words, from its frame pointer. */
enum {
    CALLER_STACK_AT = -8,
    METHOD_AT = -24,
    BYTECODE_AT = -64,
};

enum {
    RDX = 2, /* Numbered as in instructions. */
    RBX = 3,
    R13 = 13, /* The bytecode pointer, and during a call, the caller's stack pointer. */
};

/* All that Java's methods keep for their callers. */
#define KEPT (1U << NSP_DWARF_RSP | 1U << NSP_DWARF_RBP | 1U << NSP_DWARF_RIP)

#define LEAVE 0xc9
#define LONGEST_WAY_IN_METHOD 256
#define LONGEST_WAY_IN_STUB 8192

static bool is_interpreter(const struct nsp_jvm_blob *blob)
{
    return !blob->method && !strcmp(blob->name, "Interpreter");
}

/* Empties the site if it was some other code's. */
static struct nsp_jvm_site *claim_site(struct nsp_jvm_frames *frames, uint64_t key,
                                       struct nsp_jvm_site fresh)
{
    struct nsp_jvm_site *site = nsp_map_get_pointer(&frames->sites, key);
    if (!site) {
        site = nsp_alloc(1, sizeof *site);
        nsp_map_put(&frames->sites, key, (uintptr_t)site);
    }
    if (site->blob != fresh.blob || site->method != fresh.method) {
        free(site->way.moves);
        *site = fresh;
    }
    return site;
}

static bool follows_call(const struct nsp_jvm_frames *frames, uint64_t address)
{
    uint8_t code[NSP_LONGEST_CALL];
    return nsp_jvm_copy(frames->cache.layout.memory, address - sizeof code, code, sizeof code) &&
           nsp_is_after_call(code, address, &(uint64_t){0});
}

static bool ends_record(const struct nsp_jvm_blob *blob, uint64_t end)
{
    const struct nsp_jvm_record *record = nsp_jvm_record_at(blob, end - 1);
    return record && blob->code.start + record->offset == end;
}

static struct nsp_jvm_site *code_site(struct nsp_jvm_frames *frames, uint64_t pc, bool is_return)
{
    uint64_t key = pc << 1 | is_return, address = pc - is_return;
    struct nsp_jvm_site *site = nsp_map_get_pointer(&frames->sites, key);
    if (site && site->blob && nsp_jvm_blob_is_current(&frames->cache, site->blob))
        return site;
    struct nsp_jvm_blob *blob = nsp_jvm_blob_at(&frames->cache, address);
    if (!blob)
        return NULL;
    bool is_safepoint = is_return && ends_record(blob, pc);
    bool is_call = is_return && (is_safepoint || follows_call(frames, pc));
    return claim_site(
        frames, key,
        (struct nsp_jvm_site){
            .address = address, .blob = blob, .is_call = is_call, .is_safepoint = is_safepoint});
}

/* At a call that has a record, a compiled method's frame has its full size. */
static bool is_recorded_call(const void *blob, const struct nsp_line *line)
{
    return nsp_insn_is_call(&line->insn) && ends_record(blob, nsp_line_end(line));
}

/* At each of these, an interpreted frame is whole, or else it has been left. */
static bool is_interpreter_landmark(const void *unused, const struct nsp_line *line)
{
    (void)unused;
    return nsp_insn_is_call(&line->insn) || line->insn.flow == NSP_FLOW_JUMP_INDIRECT ||
           nsp_insn_is(&line->insn, LEAVE);
}

/* The cursor, at the end of the way from the site. */
static const struct nsp_way *run_ahead(const struct nsp_jvm_frames *frames,
                                       struct nsp_jvm_site *site, struct nsp_future *future)
{
    const struct nsp_jvm_blob *blob = site->blob;
    if (!site->has_way) {
        struct nsp_way_search search = {
            .memory = frames->cache.layout.memory,
            .code = blob->code,
            .most_instructions = blob->records.count ? LONGEST_WAY_IN_METHOD : LONGEST_WAY_IN_STUB,
            .is_landmark = is_interpreter(blob) ? is_interpreter_landmark : is_recorded_call,
            .context = blob,
        };
        site->way = nsp_way_find(&search, site->address + future->cursor.is_return);
        site->has_way = true;
    }
    nsp_future_play(future, &site->way);
    return &site->way;
}

static bool awaits_deoptimization(const struct nsp_jvm_blob *blob, uint64_t pc)
{
    return pc == blob->deopt_handlers[0] || pc == blob->deopt_handlers[1];
}

/* Takes the step that led to `caller`, if the frame of `callee` can have been called from there. */
static bool accept(struct nsp_jvm_frames *frames, const struct nsp_jvm_blob *callee,
                   struct nsp_unwind_cursor *cursor, struct nsp_unwind_cursor caller)
{
    uint64_t pc = caller.registers[NSP_DWARF_RIP];
    bool is_java = callee->method || is_interpreter(callee);
    if (!nsp_unwind_knows(&caller, NSP_DWARF_RSP))
        return false;
    if (nsp_range_holds(frames->cache.layout.code, pc)) {
        const struct nsp_jvm_site *site = code_site(frames, pc, true);
        if (!site || !(site->is_call || is_interpreter(site->blob) ||
                       awaits_deoptimization(site->blob, pc) || !site->blob->method))
            return false;
    } else if (is_java || !follows_call(frames, pc)) {
        return false;
    }
    caller.is_return = true;
    caller.known &= is_java ? KEPT : UINT32_MAX;
    *cursor = caller;
    return true;
}

/* For a frame that has its full size, and so has its caller's rbp just below the return address. */
static bool leave_whole(struct nsp_jvm_frames *frames, const struct nsp_jvm_blob *blob,
                        struct nsp_unwind_cursor *cursor, struct nsp_future *future)
{
    uint64_t saved = 0;
    if (blob->frame_size < 16 || !nsp_future_return(future, blob->frame_size - 8))
        return false;
    struct nsp_unwind_cursor caller = future->cursor;
    caller.known = KEPT & ~(1U << NSP_DWARF_RBP);
    if (nsp_future_read(future, caller.registers[NSP_DWARF_RSP] - 16, &saved))
        nsp_unwind_set(&caller, NSP_DWARF_RBP, saved);
    return accept(frames, blob, cursor, caller);
}

static bool leave_by_size(struct nsp_jvm_frames *frames, const struct nsp_jvm_site *site,
                          struct nsp_unwind_cursor *cursor)
{
    struct nsp_future future;
    nsp_future_init(&future, cursor);
    return leave_whole(frames, site->blob, cursor, &future);
}

/* An exception leaves a frame by a jump through rbx, with the return address in rdx. */
static bool passes_exception(const struct nsp_way *way)
{
    return way->jump_register == RBX;
}

/* To the address in that register. */
static bool jump(struct nsp_future *future, int number)
{
    uint64_t address = 0;
    if (number == NSP_NO_REGISTER || !nsp_future_register(future, (unsigned)number, &address))
        return false;
    nsp_unwind_set(&future->cursor, NSP_DWARF_RIP, address);
    return true;
}

static bool leave_by_way(struct nsp_jvm_frames *frames, struct nsp_jvm_site *site,
                         struct nsp_unwind_cursor *cursor)
{
    const struct nsp_jvm_blob *blob = site->blob;
    struct nsp_future future;
    nsp_future_init(&future, cursor);
    const struct nsp_way *way = run_ahead(frames, site, &future);
    if (way->end == NSP_WAY_LANDMARK)
        return leave_whole(frames, blob, cursor, &future);
    if (passes_exception(way) && !blob->method && jump(&future, RDX) &&
        accept(frames, blob, cursor, future.cursor))
        return true;
    /* After its call, a stub may pop the return address and jump to a handler. */
    if (way->end != NSP_WAY_RETURN && cursor->is_return && leave_by_size(frames, site, cursor))
        return true;
    /* In a method with a frame, an indirect jump is a `switch`. */
    if (!way->end || (way->end == NSP_WAY_INDIRECT && blob->method && blob->frame_size) ||
        !nsp_future_return(&future, 0))
        return false;
    /* An adapter moves the stack to lay out arguments for the interpreter. */
    uint64_t original = 0;
    if (way->end == NSP_WAY_INDIRECT && strstr(blob->name, "I2C/C2I") &&
        nsp_future_register(&future, R13, &original))
        nsp_unwind_set(&future.cursor, NSP_DWARF_RSP, original);
    return accept(frames, blob, cursor, future.cursor);
}

/* These go on to rebuild their callers' frames, so running ahead would skip some. */
static bool replaces_frames(const struct nsp_jvm_blob *blob)
{
    return !blob->method &&
           (strstr(blob->name, "Deoptimization") || strstr(blob->name, "UncommonTrap") ||
            strstr(blob->name, "ExceptionBlob"));
}

static enum nsp_unwound step_code(struct nsp_jvm_frames *frames, struct nsp_jvm_site *site,
                                  struct nsp_unwind_cursor *cursor)
{
    if (replaces_frames(site->blob))
        return cursor->is_return && leave_by_size(frames, site, cursor) ? NSP_STEP_DONE
                                                                        : NSP_STEP_STUCK;
    bool is_past_prologue = site->address - site->blob->code.start >= site->blob->frame_complete;
    bool left = (site->is_safepoint && leave_by_size(frames, site, cursor)) ||
                leave_by_way(frames, site, cursor) ||
                (is_past_prologue && leave_by_size(frames, site, cursor));
    return left ? NSP_STEP_DONE : NSP_STEP_STUCK;
}

/* `live` is r13, if that may be ahead of the bytecode pointer that the frame has saved. */
static struct nsp_jvm_site *bytecode_site(struct nsp_jvm_frames *frames,
                                          const struct nsp_future *future, uint64_t frame,
                                          uint64_t live, bool may_be_entering)
{
    struct nsp_jvm_code_cache *cache = &frames->cache;
    uint64_t address = 0, bytecode = 0;
    if (!nsp_future_read(future, frame + (uint64_t)METHOD_AT, &address))
        return NULL;
    const struct nsp_jvm_method *method =
        nsp_jvm_method_at(&cache->methods, &cache->layout, address, cache->round);
    if (!method || method->doubtful_in == cache->round)
        return NULL;
    if (nsp_range_holds(method->bytecodes, live))
        bytecode = live;
    else if (!nsp_future_read(future, frame + (uint64_t)BYTECODE_AT, &bytecode))
        bytecode = 0;
    if (!nsp_range_holds(method->bytecodes, bytecode)) {
        bool is_native = method->bytecodes.start == method->bytecodes.end;
        if (!is_native && !may_be_entering)
            return NULL;
        bytecode = method->bytecodes.start;
    }
    return claim_site(frames, bytecode << 1,
                      (struct nsp_jvm_site){.address = bytecode, .method = method});
}

static enum nsp_unwound step_interpreter(struct nsp_jvm_frames *frames, struct nsp_jvm_site **site,
                                         struct nsp_unwind_cursor *cursor)
{
    const struct nsp_jvm_blob *blob = (*site)->blob;
    struct nsp_future future;
    nsp_future_init(&future, cursor);
    uint64_t live = 0, frame = 0;
    /* Where a Java method has been called, the frame is whole. Elsewhere it may be in the making.
     */
    bool is_busy = nsp_future_register(&future, R13, &live) || !cursor->is_return;
    if (is_busy) {
        const struct nsp_way *way = run_ahead(frames, *site, &future);
        bool has_left = way->end == NSP_WAY_RETURN
                            ? nsp_future_return(&future, 0)
                            : jump(&future, passes_exception(way) ? RDX : way->jump_register);
        if (has_left && accept(frames, blob, cursor, future.cursor)) {
            *site = NULL;
            return NSP_STEP_DONE;
        }
        if (has_left || passes_exception(way))
            return NSP_STEP_STUCK;
    }
    if (!nsp_future_register(&future, NSP_REG_RBP, &frame))
        return NSP_STEP_STUCK;
    struct nsp_jvm_site *found = bytecode_site(frames, &future, frame, live, is_busy);
    if (!found)
        return NSP_STEP_STUCK;
    *site = found;
    struct nsp_unwind_cursor caller = {.stack = cursor->stack, .known = KEPT};
    bool left = nsp_future_read(&future, frame, &caller.registers[NSP_DWARF_RBP]) &&
                nsp_future_read(&future, frame + 8, &caller.registers[NSP_DWARF_RIP]) &&
                nsp_future_read(&future, frame + (uint64_t)CALLER_STACK_AT,
                                &caller.registers[NSP_DWARF_RSP]);
    return left && accept(frames, blob, cursor, caller) ? NSP_STEP_DONE : NSP_STEP_STUCK;
}

/* A compiled method calls an interpreted one through a stub at its own end, which is no frame. */
static bool is_own_stub(const struct nsp_jvm_site *site, const struct nsp_unwind_cursor *caller)
{
    return site->blob->method && site->has_way && site->way.end == NSP_WAY_EXIT &&
           nsp_range_holds(site->blob->code, caller->registers[NSP_DWARF_RIP]);
}

void nsp_jvm_frames_begin_round(struct nsp_jvm_frames *frames)
{
    const struct nsp_jvm_layout *layout = &frames->cache.layout;
    frames->cache.round++;
    frames->cache.doubtful.count = 0;
    if (!frames->call_stub_return)
        frames->call_stub_return = nsp_jvm_peek(layout->memory, layout->call_stub, 8);
}

enum nsp_unwound nsp_jvm_step(struct nsp_jvm_frames *frames, struct nsp_unwind_cursor *cursor,
                              struct nsp_jvm_site **site)
{
    uint64_t pc = cursor->registers[NSP_DWARF_RIP];
    *site = NULL;
    if (!nsp_range_holds(frames->cache.layout.code, pc))
        return NSP_STEP_UNKNOWN;
    *site = code_site(frames, pc, cursor->is_return);
    if (*site && cursor->is_return && awaits_deoptimization((*site)->blob, pc)) {
        uint64_t slot = cursor->registers[NSP_DWARF_RSP] + (*site)->blob->original_pc_at;
        bool is_own =
            nsp_unwind_read(cursor, slot, &pc) && nsp_range_holds((*site)->blob->code, pc);
        *site = is_own ? code_site(frames, pc, true) : NULL;
    }
    if (!*site)
        return NSP_STEP_STUCK;
    if (is_interpreter((*site)->blob))
        return step_interpreter(frames, site, cursor);
    /* No call led here: a stub is to run first, as when a virtual thread's callers are parked. */
    if (cursor->is_return && !(*site)->is_call && !(*site)->blob->method) {
        *site = NULL;
        return NSP_STEP_STUCK;
    }
    enum nsp_unwound step = step_code(frames, *site, cursor);
    if (pc == frames->call_stub_return || (step == NSP_STEP_DONE && is_own_stub(*site, cursor)))
        *site = NULL;
    return step;
}

struct nsp_jvm_site *nsp_jvm_site_at(struct nsp_jvm_frames *frames, uint64_t address)
{
    return code_site(frames, address, false);
}

void nsp_jvm_frames_deinit(struct nsp_jvm_frames *frames)
{
    NSP_EACH_ENTRY (entry, &frames->sites)
        free(((struct nsp_jvm_site *)nsp_entry_pointer(entry))->way.moves);
    nsp_map_free_values(&frames->sites);
    nsp_jvm_code_cache_deinit(&frames->cache);
}
