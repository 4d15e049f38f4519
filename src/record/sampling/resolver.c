#include "record/sampling/resolver.h"

#include "record/sampling/call_sites.h"
#include "record/sampling/kernel_frames.h"
#include "record/sampling/outer_stacks.h"
#include "record/sampling/skid.h"
#include "record/sampling/unruled.h"
#include "text/text.h"
#include "text/units.h"

#define UNCERTAIN_CALLERS "(uncertain callers)"

enum {
    DEEPEST = 16384, /* Frames. */
};

struct thread {
    uint32_t pid, number;
    struct nsp_outer_stack outer;
};

struct nsp_resolver {
    struct nsp_resolver_options options;
    struct NSP_VECTOR(struct nsp_code_source) sources;
    struct nsp_native_code native;
    struct nsp_kernel_frames kernel;
    struct nsp_map threads;                   /* By id. */
    uint64_t round;                           /* Counts the batches. */
    uint64_t completed;                       /* Stacks, from memory that was read late. */
    uint32_t unmapped_frame, uncertain_frame; /* Or 0. */
    struct nsp_stack_frames frames;
    struct NSP_VECTOR(uint32_t) numbers;
};

enum means {
    BY_RULE,
    BY_POINTER,
    BY_OTHER,
};

/* One sample's stack. */
struct walk {
    struct nsp_resolver *resolver;
    const struct nsp_raw_sample *raw;
    struct nsp_space *space;
    struct nsp_unwind_cursor cursor;
    struct nsp_stack_copy copy;
    struct nsp_outer_stack *outer;
    struct nsp_witnesses witnesses;
    size_t certain; /* How many frames are from the sample's own copy; SIZE_MAX for all. */
    enum means arrived_by, left_by; /* For the frame that the cursor is at. */
    bool skids;
    bool is_uncertain; /* It has reached the root through memory that was read late. */
};

struct nsp_resolver *nsp_resolver_create(const struct nsp_resolver_options *options)
{
    struct nsp_resolver *resolver = nsp_alloc(1, sizeof *resolver);
    resolver->options = *options;
    resolver->native.options = resolver->kernel.options = &resolver->options;
    resolver->round = 1;
    return resolver;
}

void nsp_resolver_add_source(struct nsp_resolver *resolver, struct nsp_code_source source)
{
    NSP_PUSH(&resolver->sources, source);
}

static struct thread *thread_of(struct nsp_resolver *resolver, uint32_t pid, uint32_t tid)
{
    struct thread *thread = nsp_map_get_pointer(&resolver->threads, tid);
    if (thread && thread->pid == pid)
        return thread;
    if (!thread) {
        thread = nsp_alloc(1, sizeof *thread);
        nsp_map_put(&resolver->threads, tid, (uintptr_t)thread);
    }
    thread->pid = pid;
    thread->number =
        nsp_samples_add_thread(resolver->options.writer, pid, tid,
                               nsp_machine_thread_name(resolver->options.machine, tid));
    return thread;
}

uint32_t nsp_resolver_thread(struct nsp_resolver *resolver, uint32_t pid, uint32_t tid)
{
    return thread_of(resolver, pid, tid)->number;
}

void nsp_resolver_change(struct nsp_resolver *resolver, const struct nsp_change *change)
{
    nsp_machine_apply(resolver->options.machine, change);
    struct thread *thread = nsp_map_get_pointer(&resolver->threads, change->tid);
    if (thread && change->kind != NSP_CHANGE_MAP && change->kind != NSP_CHANGE_NAME)
        nsp_outer_stack_deinit(&thread->outer);
    if (thread && change->kind == NSP_CHANGE_FORK) { /* Its id has been given out again. */
        nsp_map_remove(&resolver->threads, change->tid);
        free(thread);
    } else if (thread && (change->kind == NSP_CHANGE_NAME || change->kind == NSP_CHANGE_EXEC) &&
               change->name) {
        nsp_samples_rename_thread(resolver->options.writer, thread->number, change->name);
    }
    NSP_EACH (source, &resolver->sources)
        if (source->changed)
            source->changed(source->context, change);
}

void nsp_resolver_catch_up(struct nsp_resolver *resolver, uint64_t ns)
{
    resolver->round++;
    NSP_EACH (source, &resolver->sources)
        if (source->catch_up)
            source->catch_up(source->context, ns);
}

static enum nsp_unwound step_without_rules(struct walk *walk)
{
    struct nsp_resolver *resolver = walk->resolver;
    struct nsp_unwind_cursor *cursor = &walk->cursor;
    walk->left_by = BY_OTHER;
    enum nsp_unwound step = NSP_STEP_UNKNOWN;
    NSP_EACH (source, &resolver->sources)
        if (step == NSP_STEP_UNKNOWN && source->step)
            step = source->step(source->context, walk->raw, cursor, &resolver->frames);
    if (step != NSP_STEP_UNKNOWN)
        return step;
    if (nsp_is_signal_return(&resolver->native, walk->space, cursor->registers[NSP_DWARF_RIP]))
        return nsp_step_out_of_signal(cursor);
    if (walk->arrived_by == BY_POINTER && !cursor->registers[NSP_DWARF_RBP])
        return NSP_STEP_ROOT;
    /* The frame pointer is then whatever the coroutine's creator had. */
    if (walk->arrived_by == BY_RULE && cursor->is_return &&
        nsp_is_planted(&resolver->native, walk->space, cursor->registers[NSP_DWARF_RIP]))
        return NSP_STEP_STUCK;
    step = nsp_step_without_rules(&resolver->native, walk->space, cursor);
    walk->left_by = nsp_unwind_knows(cursor, NSP_DWARF_RBP) ? BY_POINTER : BY_OTHER;
    return step;
}

/* If more of the stack would have helped, nothing has changed. */
static enum nsp_unwound step_with_care(struct walk *walk, const struct nsp_native_site *site)
{
    struct nsp_stack_frames *frames = &walk->resolver->frames;
    const struct nsp_unwind_cursor before = walk->cursor;
    const struct nsp_stack_frame frame = NSP_LAST(frames);
    const size_t count = frames->count;
    enum nsp_unwound step = NSP_STEP_STUCK;
    if (site->rule.form == NSP_UNWIND_UNKNOWN)
        step = step_without_rules(walk);
    else if (nsp_recover_frame_pointer(&walk->resolver->native, walk->space, site, &walk->cursor))
        step = nsp_unwind_by_rule(&walk->cursor, &site->rule);
    if (step == NSP_STEP_STUCK && walk->copy.was_short) {
        walk->cursor = before;
        frames->count = count;
        NSP_LAST(frames) = frame;
    }
    return step;
}

/* NULL if the cursor is in no code. */
static struct nsp_native_site *enter_frame(struct walk *walk)
{
    struct nsp_resolver *resolver = walk->resolver;
    struct nsp_unwind_cursor *cursor = &walk->cursor;
    if (!cursor->is_return)
        NSP_EACH (source, &resolver->sources)
            if (source->adjust)
                source->adjust(source->context, walk->raw, cursor);
    enum nsp_site_kind kind = NSP_SITE_EXACT;
    if (resolver->frames.count && cursor->is_return)
        kind = NSP_SITE_CALLER;
    else if (!resolver->frames.count && !cursor->is_return && walk->skids)
        kind = NSP_SITE_SKIDDED;
    struct nsp_native_site *site =
        nsp_native_site_of(&resolver->native, walk->space, nsp_unwind_address(cursor), kind);
    if (site || !resolver->frames.count)
        NSP_PUSH(&resolver->frames, {site ? site->frame : 0, cursor->is_return,
                                     .address = cursor->registers[NSP_DWARF_RIP]});
    return site;
}

static enum nsp_unwound leave_frame(struct walk *walk, const struct nsp_native_site *site)
{
    struct nsp_resolver *resolver = walk->resolver;
    for (;;) {
        walk->copy.was_short = false;
        walk->left_by = BY_RULE;
        enum nsp_unwound step = nsp_unwind_by_rule(&walk->cursor, &site->rule);
        if (NSP_UNLIKELY(step == NSP_STEP_STUCK || step == NSP_STEP_UNKNOWN))
            step = step_with_care(walk, site);
        /* Beneath a signal handler there may be another stack altogether. */
        uint64_t depth = walk->cursor.registers[NSP_DWARF_RSP] - walk->copy.start;
        if (step != NSP_STEP_STUCK || !walk->copy.was_short || !resolver->options.is_live ||
            depth > walk->copy.size ||
            !nsp_outer_stack_extend(walk->outer, walk->raw->tid, resolver->round, &walk->witnesses,
                                    &walk->copy))
            return step;
        walk->certain = NSP_MIN(walk->certain, resolver->frames.count);
    }
}

/* For a walk that has found no caller for its last frame, which an exact rule led to. */
static bool ends_at_coroutine(struct walk *walk)
{
    struct nsp_resolver *resolver = walk->resolver;
    struct nsp_stack_frame *last = &NSP_LAST(&resolver->frames);
    if (!last->is_return || !nsp_is_planted(&resolver->native, walk->space, last->address))
        return false;
    const struct nsp_native_site *site =
        nsp_native_site_at(&resolver->native, walk->space, last->address);
    /* A handler on a stack of its own has callers, though they are out of reach. */
    if (!site || nsp_is_signal_return(&resolver->native, walk->space, last->address))
        return false;
    *last = (struct nsp_stack_frame){site->frame, .address = last->address};
    return true;
}

/* Returns whether it has reached the root. */
static bool walk_stack(struct walk *walk)
{
    struct nsp_resolver *resolver = walk->resolver;
    const struct nsp_native_site *callee = NULL;
    enum nsp_unwound step = NSP_STEP_DONE;
    for (size_t steps = 0; step == NSP_STEP_DONE; steps++) {
        struct nsp_native_site *site = steps < DEEPEST ? enter_frame(walk) : NULL;
        if (!site)
            break;
        walk->arrived_by = walk->left_by;
        bool is_call = callee && walk->arrived_by == BY_RULE && walk->cursor.is_return;
        if (is_call && walk->certain == SIZE_MAX) {
            nsp_note_call(&resolver->native, site, callee);
        } else if (is_call && !nsp_could_call(&resolver->native, site, callee)) {
            /* The thread had moved on, and its new frames end where the stale ones begin. */
            walk->arrived_by = BY_OTHER;
            break;
        }
        step = leave_frame(walk, site);
        nsp_witnesses_add(&walk->witnesses, walk->cursor.registers[NSP_DWARF_RSP]);
        callee = site;
    }
    bool is_whole = step == NSP_STEP_ROOT ||
                    (walk->arrived_by == BY_RULE && resolver->frames.count <= walk->certain &&
                     ends_at_coroutine(walk));
    walk->is_uncertain = step == NSP_STEP_ROOT && resolver->frames.count > walk->certain;
    if (!is_whole) /* Memory that was read late may have changed, unless it leads all the way. */
        resolver->frames.count = NSP_MIN(resolver->frames.count, walk->certain);
    return is_whole;
}

static bool unwind(struct walk *walk)
{
    const struct nsp_raw_sample *raw = walk->raw;
    for (int attempt = 0;; attempt++) {
        walk->copy = (struct nsp_stack_copy){raw->registers[NSP_DWARF_RSP], raw->stack.data,
                                             raw->stack.size, false};
        walk->cursor = (struct nsp_unwind_cursor){.known = raw->known, .stack = &walk->copy};
        memcpy(walk->cursor.registers, raw->registers, sizeof raw->registers);
        walk->witnesses.count = walk->resolver->frames.count = 0;
        walk->certain = SIZE_MAX;
        walk->arrived_by = walk->left_by = BY_OTHER;
        bool is_whole = walk_stack(walk);
        if (walk->certain == SIZE_MAX ||
            !nsp_outer_stack_judge(walk->outer, &walk->copy, is_whole) || attempt)
            return is_whole;
    }
}

/* The kernel has followed the frame pointers, and goes on where there are none. */
static bool follow_chain(struct walk *walk, struct nsp_reader chain)
{
    const struct nsp_native_site *site = NULL;
    while (nsp_reader_left(&chain)) {
        walk->cursor.registers[NSP_DWARF_RIP] = nsp_read_fixed(&chain, 8);
        const struct nsp_native_site *next = enter_frame(walk);
        if (!next)
            break;
        site = next;
        walk->cursor.is_return = true;
    }
    return site && site->rule.form == NSP_UNWIND_ROOT;
}

static bool find_frames(struct walk *walk)
{
    const struct nsp_raw_sample *raw = walk->raw;
    const uint32_t pointers = 1U << NSP_DWARF_RSP | 1U << NSP_DWARF_RIP;
    /* Amid an exec, the registers are still those of a program that has gone. */
    if (raw->in_kernel && raw->kernel_chain.size && raw->known &&
        !nsp_native_site_at(&walk->resolver->native, walk->space, raw->registers[NSP_DWARF_RIP]))
        return true;
    if ((raw->known & pointers) == pointers && (raw->stack.size || !raw->user_chain.size))
        return unwind(walk);
    if (raw->user_chain.size)
        return follow_chain(walk, raw->user_chain);
    bool has_register = raw->known >> NSP_DWARF_RIP & 1;
    if (raw->in_kernel && !has_register) /* A thread that is ending has no memory left. */
        return raw->kernel_chain.size;
    follow_chain(walk, nsp_reader_over(has_register ? &raw->registers[NSP_DWARF_RIP] : &raw->ip,
                                       sizeof raw->ip));
    return false;
}

/* Adds it at the first call. `symbol` may be NULL. */
static uint32_t stand_in(struct nsp_sample_writer *writer, uint32_t *frame, const char *symbol)
{
    if (*frame)
        return *frame;
    *frame = nsp_samples_add_frame(writer);
    nsp_samples_describe(
        writer, *frame,
        &(struct nsp_frame_description){.module = nsp_samples_module(writer, "[unknown]", NULL),
                                        .levels = &(struct nsp_frame_level){.symbol = symbol},
                                        .level_count = symbol != NULL});
    return *frame;
}

static uint32_t locate(struct walk *walk, struct nsp_stack_frame frame)
{
    struct nsp_resolver *resolver = walk->resolver;
    NSP_EACH (source, &resolver->sources) {
        uint32_t found = source->locate
                             ? source->locate(source->context, walk->raw->pid, walk->raw->ns,
                                              frame.address, frame.is_return)
                             : 0;
        if (found)
            return found;
    }
    const struct nsp_native_site *site =
        nsp_native_site_at(&resolver->native, walk->space, frame.address - frame.is_return);
    if (site)
        return site->frame ? site->frame : nsp_native_unknown_frame(&resolver->native, site);
    return stand_in(resolver->options.writer, &resolver->unmapped_frame, NULL);
}

static void add_kernel_frames(struct nsp_resolver *resolver, const struct nsp_raw_sample *raw)
{
    struct nsp_reader chain = raw->kernel_chain;
    if (!chain.size && raw->in_kernel)
        chain = nsp_reader_over(&raw->ip, sizeof raw->ip);
    for (bool is_return = false; nsp_reader_left(&chain); is_return = true)
        NSP_PUSH(&resolver->numbers,
                 nsp_kernel_frame(&resolver->kernel, nsp_read_fixed(&chain, 8) - is_return));
}

void nsp_resolver_unwind(struct nsp_resolver *resolver, const struct nsp_raw_sample *raw,
                         struct nsp_sample *sample)
{
    struct thread *thread = thread_of(resolver, raw->pid, raw->tid);
    struct walk walk = {resolver,
                        raw,
                        nsp_machine_space(resolver->options.machine, raw->pid, true),
                        .cursor.stack = &walk.copy,
                        .outer = &thread->outer,
                        .skids = !resolver->options.has_exact_addresses && nsp_sample_skids(raw)};
    resolver->frames.count = resolver->numbers.count = 0;
    add_kernel_frames(resolver, raw);
    sample->truncated = !find_frames(&walk);
    NSP_EACH (frame, &resolver->frames)
        if (frame == &NSP_LAST(&resolver->frames) || !frame[1].replaces_callee)
            NSP_PUSH(&resolver->numbers, frame->frame ? frame->frame : locate(&walk, *frame));
    if (walk.is_uncertain) {
        resolver->completed++;
        NSP_PUSH(&resolver->numbers,
                 stand_in(resolver->options.writer, &resolver->uncertain_frame, UNCERTAIN_CALLERS));
    }
    sample->thread = thread->number;
    sample->frames = resolver->numbers.items;
    sample->depth = resolver->numbers.count;
}

void nsp_resolver_add(struct nsp_resolver *resolver, const struct nsp_raw_sample *raw,
                      struct nsp_sample sample)
{
    nsp_resolver_unwind(resolver, raw, &sample);
    nsp_samples_add(resolver->options.writer, &sample);
}

void nsp_resolver_name_functions(struct nsp_resolver *resolver)
{
    nsp_native_code_name_functions(&resolver->native);
    nsp_kernel_frames_name(&resolver->kernel);
}

static void finish_sources(void *context)
{
    struct nsp_resolver *resolver = context;
    NSP_EACH (source, &resolver->sources)
        if (source->finish)
            source->finish(source->context);
}

void nsp_resolver_finish(struct nsp_resolver *resolver)
{
    nsp_resolver_catch_up(resolver, UINT64_MAX);
    nsp_kernel_frames_name(&resolver->kernel);
    nsp_native_code_name_fully(&resolver->native, finish_sources, resolver);
    if (resolver->completed) {
        NSP_AUTO_FREE char *note =
            nsp_format("%s stack%s outgrew the kernel's copy: see " UNCERTAIN_CALLERS
                       ". The outermost callers there "
                       "were read some milliseconds off, so they may be those of another call.",
                       nsp_format_count(resolver->completed).text, nsp_plural(resolver->completed));
        nsp_recording_add_note(resolver->options.recording, note);
    }
    NSP_EACH_ENTRY (entry, &resolver->threads)
        nsp_outer_stack_deinit(&((struct thread *)nsp_entry_pointer(entry))->outer);
    nsp_map_free_values(&resolver->threads);
    nsp_native_code_deinit(&resolver->native);
    nsp_kernel_frames_deinit(&resolver->kernel);
    NSP_RELEASE(&resolver->sources);
    NSP_RELEASE(&resolver->frames);
    NSP_RELEASE(&resolver->numbers);
    free(resolver);
}
