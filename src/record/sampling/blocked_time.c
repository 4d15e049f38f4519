#include "record/sampling/blocked_time.h"

#include "text/units.h"

enum {
    LENGTHS = 8,         /* Classes of waits, each four times as long as the last. */
    SHORTEST_NS = 16000, /* The first ends here. */
};

struct stack {
    struct NSP_VECTOR(uint32_t) frames;
    bool truncated;
};

struct thread {
    uint32_t pid, tid;
    uint64_t since, step; /* Of the wait that it is in; the first is 0 if there is none. */
    struct stack seen;    /* In that wait, if it has frames. */
    struct length {
        struct stack stack; /* The latest of a wait that long. */
        uint64_t owed_ns, step;
    } lengths[LENGTHS];
};

static void add_sample(struct nsp_blocked_time *blocked, const struct thread *thread,
                       const struct stack *stack, uint64_t step, uint64_t ns)
{
    nsp_samples_add(blocked->writer,
                    &(struct nsp_sample){
                        .thread = nsp_resolver_thread(blocked->resolver, thread->pid, thread->tid),
                        .step = step,
                        .weight_ns = ns,
                        .off_cpu = true,
                        .truncated = stack->truncated || !stack->frames.count,
                        .frames = stack->frames.items,
                        .depth = stack->frames.count});
}

static void pay(struct nsp_blocked_time *blocked, const struct thread *thread,
                struct length *length)
{
    if (!length->owed_ns)
        return;
    add_sample(blocked, thread, &length->stack, length->step, length->owed_ns);
    *(length->stack.frames.count ? &blocked->estimated_ns : &blocked->unseen_ns) += length->owed_ns;
    length->owed_ns = 0;
}

static void end_wait(struct nsp_blocked_time *blocked, struct thread *thread, uint64_t ns)
{
    if (!thread->since || ns <= thread->since)
        return;
    uint64_t lasted = ns - thread->since;
    struct length *length = thread->lengths;
    for (uint64_t limit = SHORTEST_NS; lasted >= limit && length < &thread->lengths[LENGTHS - 1];
         limit *= 4)
        length++;
    blocked->total_ns += lasted;
    if (thread->seen.frames.count) {
        add_sample(blocked, thread, &thread->seen, thread->step, lasted);
        struct stack spare = length->stack;
        length->stack = thread->seen;
        thread->seen = spare;
    } else {
        length->step = length->owed_ns ? length->step : thread->step;
        length->owed_ns += lasted;
    }
    if (length->stack.frames.count && length->owed_ns >= blocked->period_ns)
        pay(blocked, thread, length);
}

static void end_thread(struct nsp_blocked_time *blocked, struct thread *thread)
{
    for (size_t i = 0; i < LENGTHS; i++) {
        pay(blocked, thread, &thread->lengths[i]);
        NSP_RELEASE(&thread->lengths[i].stack.frames);
    }
    NSP_RELEASE(&thread->seen.frames);
    free(thread);
}

static struct thread *add_thread(struct nsp_blocked_time *blocked, uint32_t pid, uint32_t tid)
{
    struct thread *thread = nsp_alloc(1, sizeof *thread);
    thread->pid = pid;
    thread->tid = tid;
    nsp_map_put(&blocked->threads, tid, (uintptr_t)thread);
    return thread;
}

static void see_stack(struct nsp_blocked_time *blocked, struct thread *thread,
                      const struct nsp_collected *item)
{
    if (!thread && !item->since) {
        thread = add_thread(blocked, blocked->root, item->record.tid);
        thread->since = blocked->start_ns;
        thread->step = blocked->start_step;
    } else if (!thread || !thread->since || thread->since != item->since) {
        return; /* It has run meanwhile. */
    }
    struct nsp_raw_sample raw = item->sample;
    raw.pid = thread->pid;
    struct nsp_sample sample = {0};
    nsp_resolver_unwind(blocked->resolver, &raw, &sample);
    /* It waits for the recorder, in a hook or at its program's first instruction. */
    if ((sample.depth == 1 && !sample.truncated) ||
        nsp_trampolines_is_in_hook(blocked->trampolines, raw.pid, raw.registers[NSP_DWARF_RIP])) {
        thread->since = 0;
        return;
    }
    thread->seen.truncated = sample.truncated;
    for (size_t i = 0; i < sample.depth; i++)
        NSP_PUSH(&thread->seen.frames, sample.frames[i]);
}

void nsp_blocked_time_follow(struct nsp_blocked_time *blocked, const struct nsp_collected *item,
                             uint64_t step)
{
    const struct nsp_perf_record *record = &item->record;
    struct thread *thread = nsp_map_get_pointer(&blocked->threads, record->tid);
    if (record->type == NSP_RECORD_BLOCKED_STACK) {
        see_stack(blocked, thread, item);
        return;
    }
    if (record->type == PERF_RECORD_EXIT && thread) {
        nsp_map_remove(&blocked->threads, record->tid);
        end_thread(blocked, thread);
        return;
    }
    if (!thread && record->type != PERF_RECORD_SWITCH)
        return;
    thread = thread ? thread : add_thread(blocked, record->pid, record->tid);
    /* After any other record of a thread that waits, the one of its return has been lost. */
    if (record->type == PERF_RECORD_SWITCH && !(record->misc & PERF_RECORD_MISC_SWITCH_OUT))
        end_wait(blocked, thread, record->ns);
    thread->since = nsp_record_blocks(record) ? record->ns : 0;
    thread->step = step;
    thread->seen.frames.count = 0;
}

void nsp_blocked_time_finish(struct nsp_blocked_time *blocked, uint64_t ns,
                             struct nsp_recording *recording)
{
    NSP_EACH_ENTRY (entry, &blocked->threads) {
        end_wait(blocked, nsp_entry_pointer(entry), ns);
        end_thread(blocked, nsp_entry_pointer(entry));
    }
    nsp_map_deinit(&blocked->threads);
    if (!blocked->estimated_ns && !blocked->unseen_ns)
        return;
    NSP_AUTO_FREE char *note =
        nsp_format("Of %s of blocked time, %s was in waits that ended before their stacks were "
                   "read: %s is shown under those of like waits, and %s under none.",
                   nsp_format_time((double)blocked->total_ns).text,
                   nsp_format_time((double)(blocked->estimated_ns + blocked->unseen_ns)).text,
                   nsp_format_time((double)blocked->estimated_ns).text,
                   nsp_format_time((double)blocked->unseen_ns).text);
    nsp_recording_add_note(recording, note);
}
