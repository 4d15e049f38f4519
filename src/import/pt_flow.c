/* The rules are in the chapter on Processor Trace in volume 3 of Intel's manual. */
#include "import/pt_flow.h"

#include <inttypes.h>

/* In place of an event: the address that the next block starts at. */
#define NEXT_BLOCK ptev_tick

static void lose(struct nsp_pt_flow *flow, const char *why)
{
    if (flow->builder)
        nsp_builder_gap(flow->builder, "%s", why);
    flow->lost = true;
}

static void give_up_block(struct nsp_pt_flow *flow, const char *why)
{
    if (flow->state != NSP_PT_SKIPPING)
        lose(flow, why);
    flow->state = NSP_PT_SKIPPING;
}

/* For an error of libipt's. */
static void fail(struct nsp_pt_flow *flow, int status)
{
    const char *why = status == -pte_eos         ? "the trace data is cut off"
                      : status == -pte_bad_query ? "the trace does not match the code"
                                                 : flow->decoding->ipt.errstr(pt_errcode(status));
    NSP_AUTO_FREE char *text = flow->state == NSP_PT_ON
                                   ? nsp_format("%s, near 0x%016" PRIx64, why, flow->ip)
                                   : nsp_strdup(why);
    give_up_block(flow, text);
}

/* The packets are sound, but cannot be followed from here. Consumes `why`. */
static void leave_code(struct nsp_pt_flow *flow, char *why)
{
    nsp_builder_gap(flow->builder, "%s", why);
    free(why);
    flow->state = flow->decoding->source->is_bundle ? NSP_PT_SKIPPING : NSP_PT_SEEKING;
    flow->return_count = 0;
}

static void note(struct nsp_pt_flow *flow, enum nsp_note_kind kind, uint64_t value)
{
    if (flow->builder)
        nsp_builder_note(flow->builder, kind, value);
}

static void note_time(struct nsp_pt_flow *flow)
{
    if (!flow->has_tsc || !flow->builder)
        return;
    int64_t tick = nsp_pt_tick(flow->decoding, flow->tsc);
    if (!flow->decoding->source->conversion.mult)
        flow->decoding->has_unused_times = true;
    else if (tick <= flow->last_tick)
        nsp_builder_time(flow->builder, tick);
    else
        give_up_block(flow, "decoding truncated: the thread left its CPU before the rest of the "
                            "block was written");
}

static void take_event_time(struct nsp_pt_flow *flow)
{
    flow->has_tsc |= flow->event.has_tsc;
    flow->tsc = flow->event.has_tsc ? flow->event.tsc : flow->tsc;
}

static void take_query_time(struct nsp_pt_flow *flow)
{
    uint64_t tsc = 0;
    if (flow->decoding->ipt.qry_time(flow->query, &tsc, NULL, NULL) < 0 || tsc == flow->tsc)
        return;
    flow->has_tsc = true;
    flow->tsc = tsc;
    if (flow->state == NSP_PT_ON)
        note_time(flow);
}

/* Takes the result of a query. */
static bool answered(struct nsp_pt_flow *flow, int status)
{
    if (NSP_UNLIKELY(status < 0))
        fail(flow, status);
    else
        flow->status = status & (pts_event_pending | pts_eos);
    return status >= 0;
}

static void push_return(struct nsp_pt_flow *flow, uint64_t address)
{
    flow->returns[++flow->return_top % NSP_PT_RETURNS] = address;
    flow->return_count += flow->return_count < NSP_PT_RETURNS;
}

static bool pop_return(struct nsp_pt_flow *flow, uint64_t *address)
{
    if (!flow->return_count)
        return false;
    flow->return_count--;
    *address = flow->returns[flow->return_top-- % NSP_PT_RETURNS];
    return true;
}

static bool ask_target(struct nsp_pt_flow *flow)
{
    int status = flow->decoding->ipt.qry_indirect_branch(flow->query, &flow->ip);
    flow->is_64_bit = flow->will_be_64_bit;
    return answered(flow, status >= 0 && (status & pts_ip_suppressed) ? -pte_noip : status);
}

/* A return to where its call would have it is compressed to a taken branch. */
static bool ask_return(struct nsp_pt_flow *flow)
{
    uint64_t expected = 0;
    bool has_call = pop_return(flow, &expected);
    int taken = 0, status = flow->decoding->source->returns_are_whole
                                ? -pte_bad_query
                                : flow->decoding->ipt.qry_cond_branch(flow->query, &taken);
    if (status == -pte_bad_query)
        return ask_target(flow);
    if (!answered(flow, status >= 0 && !taken ? -pte_bad_query : status))
        return false;
    if (has_call)
        flow->ip = expected;
    return has_call;
}

/* Where the held event happens, if that is before an instruction. */
static bool event_address(const struct pt_event *event, uint64_t *address)
{
    *address = event->type == ptev_async_disabled ? event->variant.async_disabled.at
               : event->type == ptev_async_branch ? event->variant.async_branch.from
                                                  : event->variant.tick.ip;
    return event->type == ptev_async_disabled || event->type == ptev_async_branch ||
           event->type == NEXT_BLOCK;
}

/* Whether the run's last instruction is what turned tracing off. */
static bool disables(const struct nsp_pt_run *run, const struct pt_event *event)
{
    if (event->type != ptev_disabled)
        return false;
    if (event->ip_suppressed)
        return run->kind == NSP_PT_FAR || run->kind == NSP_PT_PAGING;
    if (run->kind == NSP_PT_JUMP || run->kind == NSP_PT_CALL)
        return run->target == event->variant.disabled.ip;
    return run->kind >= NSP_PT_BRANCH;
}

/* Follows the run's last instruction, and returns the link to use, or -1 if it has none. If that
 * fails, the state changes. */
__attribute__((always_inline)) static inline int take_branch(struct nsp_pt_flow *flow,
                                                             const struct nsp_pt_run *run)
{
    struct nsp_piece_builder *builder = flow->builder;
    int taken = 1;
    switch (run->kind) {
    case NSP_PT_BRANCH:
        if (!answered(flow, flow->decoding->ipt.qry_cond_branch(flow->query, &taken)))
            return -1;
        nsp_builder_put_outcome(builder, taken);
        break;
    case NSP_PT_TRANSACTION: /* An abort comes as an event. */
        taken = 0;
        nsp_builder_put_outcome(builder, false);
        break;
    case NSP_PT_CALL:
        push_return(flow, run->end);
        break;
    case NSP_PT_RETURN:
    case NSP_PT_CALL_INDIRECT:
    case NSP_PT_JUMP_INDIRECT:
    case NSP_PT_FAR:
        if (run->kind == NSP_PT_CALL_INDIRECT)
            push_return(flow, run->end);
        nsp_builder_leave(builder, run, false);
        if (!(run->kind == NSP_PT_RETURN ? ask_return(flow) : ask_target(flow)) &&
            flow->state == NSP_PT_ON)
            leave_code(flow, nsp_strdup("a return's call is not in the trace"));
        return -1;
    default:
        break;
    }
    nsp_builder_leave(builder, run, taken);
    flow->ip = taken ? run->target : run->end;
    return taken;
}

/* Notices a cycle of runs that takes no packet, by Brent's method. */
struct cycle_watch {
    const struct nsp_pt_run *mark;
    uint64_t steps;
};

static bool closes_cycle(struct cycle_watch *watch, const struct nsp_pt_run *run)
{
    if (run->kind >= NSP_PT_BRANCH) {
        *watch = (struct cycle_watch){0};
        return false;
    }
    if (run == watch->mark)
        return true;
    watch->steps++;
    if (!(watch->steps & (watch->steps - 1)))
        watch->mark = run;
    return false;
}

static struct nsp_pt_run *run_at_ip(struct nsp_pt_flow *flow)
{
    struct nsp_pt_runs *runs = &flow->decoding->runs;
    struct nsp_pt_run *run = flow->is_64_bit ? nsp_pt_runs_at(runs, flow->space, flow->ip) : NULL;
    if (NSP_UNLIKELY(!run))
        leave_code(flow, flow->is_64_bit
                             ? nsp_pt_runs_explain(runs, flow->space, flow->ip)
                             : nsp_format("the code at 0x%016" PRIx64 " is not 64-bit", flow->ip));
    return run;
}

/* Goes as far into the run as the held event allows. False if it is not in the way. */
static bool stops_in_run(struct nsp_pt_flow *flow, const struct nsp_pt_run *run)
{
    struct nsp_piece_builder *builder = flow->builder;
    uint64_t address = 0;
    unsigned before = event_address(&flow->event, &address) && address < run->end
                          ? nsp_pt_run_count_before(run, address)
                          : 0;
    if (before) {
        builder->instructions += before;
        nsp_builder_expect(builder, run->object, flow->ip = address);
    } else if (disables(run, &flow->event)) {
        builder->instructions += run->instructions;
        if (run->kind == NSP_PT_BRANCH)
            nsp_builder_break(builder);
        else
            nsp_builder_leave(builder, run, true);
        flow->state = NSP_PT_OFF;
    } else if (run->kind >= NSP_PT_BRANCH) {
        fail(flow, -pte_bad_query);
    } else {
        return false;
    }
    return true;
}

static bool is_at_event(const struct nsp_pt_flow *flow)
{
    uint64_t address = 0;
    return event_address(&flow->event, &address) ? address == flow->ip
                                                 : flow->event.type != ptev_disabled;
}

/* Goes on until the held event is due, or with none, until the next packet is not a branch's. */
static void follow_code(struct nsp_pt_flow *flow)
{
    struct nsp_piece_builder *builder = flow->builder;
    bool holds_event = flow->holds_event, has_fine_times = flow->decoding->source->has_fine_times;
    struct cycle_watch watch = {0};
    struct nsp_pt_run *run = NULL;
    for (int link = -1; holds_event ? !is_at_event(flow) : !flow->status;) {
        struct nsp_pt_run *last = run;
        run = link < 0 ? NULL : last->links[link];
        if (!run) {
            if (!(run = run_at_ip(flow)))
                return;
            if (link >= 0 && last->object == run->object)
                last->links[link] = run;
        }
        if (NSP_UNLIKELY(closes_cycle(&watch, run))) {
            NSP_AUTO_FREE char *why = nsp_format(
                "the code at 0x%016" PRIx64 " is an endless loop that the trace leaves", flow->ip);
            give_up_block(flow, why);
            return;
        }
        nsp_builder_enter(builder, run);
        if (holds_event && stops_in_run(flow, run))
            return;
        builder->instructions += run->instructions;
        link = take_branch(flow, run);
        if (has_fine_times && run->kind >= NSP_PT_BRANCH)
            take_query_time(flow);
        if (NSP_UNLIKELY(flow->state != NSP_PT_ON))
            return;
    }
}

/* Tracing goes on at `address`. True if the caller must first say whose it is. */
static bool resume_at(struct nsp_pt_flow *flow, uint64_t address, bool after_kernel)
{
    flow->ip = address;
    flow->is_64_bit = flow->will_be_64_bit;
    flow->state = NSP_PT_ON;
    return after_kernel && !flow->decoding->source->is_bundle;
}

static bool leaves_kernel(uint64_t from, uint64_t to)
{
    return nsp_is_kernel_address(from) && !nsp_is_kernel_address(to);
}

/* An address came by while seeking. Returns as resume_at does. */
static bool consider(struct nsp_pt_flow *flow, uint64_t address)
{
    bool after_kernel = leaves_kernel(flow->ip, address);
    flow->ip = address;
    if (!after_kernel && !(flow->builder && flow->will_be_64_bit &&
                           nsp_pt_runs_at(&flow->decoding->runs, flow->space, address)))
        return false;
    take_query_time(flow);
    bool stops = resume_at(flow, address, after_kernel);
    if (!stops)
        note_time(flow);
    return stops;
}

/* Passes one branch's packet. */
static bool seek(struct nsp_pt_flow *flow)
{
    const struct nsp_ipt *ipt = &flow->decoding->ipt;
    int taken = 0, status = ipt->qry_cond_branch(flow->query, &taken);
    if (status != -pte_bad_query) {
        answered(flow, status);
        return false;
    }
    uint64_t address = 0;
    status = ipt->qry_indirect_branch(flow->query, &address);
    return answered(flow, status) && !(status & pts_ip_suppressed) && consider(flow, address);
}

/* Returns as resume_at does. */
static bool apply_event(struct nsp_pt_flow *flow)
{
    const struct pt_event *event = &flow->event;
    flow->holds_event = false;
    take_event_time(flow);
    /* While tracing is off, the CPU may have gone on to another thread. */
    if (flow->decoding->source->is_bundle || flow->state != NSP_PT_OFF ||
        event->type == ptev_disabled)
        note_time(flow);
    if (flow->state == NSP_PT_SKIPPING)
        return false;
    switch (event->type) {
    case ptev_enabled:
        if (flow->state == NSP_PT_ON && flow->ip != event->variant.enabled.ip)
            lose(flow, "tracing was turned on while it was on");
        return resume_at(flow, event->variant.enabled.ip, true);
    case ptev_disabled:
    case ptev_async_disabled:
        if (flow->builder && flow->decoding->source->has_fine_times)
            nsp_builder_stop_time(flow->builder);
        note(flow, event->type == ptev_disabled ? NSP_NOTE_FILTERED : NSP_NOTE_INTERRUPTED, 0);
        flow->state = NSP_PT_OFF;
        return false;
    case ptev_async_branch:
        if (event->ip_suppressed || flow->state == NSP_PT_OFF) {
            fail(flow, -pte_bad_context);
            return false;
        }
        if (flow->state == NSP_PT_SEEKING)
            return consider(flow, event->variant.async_branch.to);
        note(flow, NSP_NOTE_INTERRUPTED, 0);
        return resume_at(flow, event->variant.async_branch.to, false);
    case ptev_overflow:
        lose(flow, "overflow: the processor dropped trace data");
        flow->return_count = 0;
        flow->state = NSP_PT_OFF;
        return !event->ip_suppressed && resume_at(flow, event->variant.overflow.ip, true);
    case ptev_exec_mode:
        flow->will_be_64_bit = event->variant.exec_mode.mode == ptem_64bit;
        if (!event->ip_suppressed && event->variant.exec_mode.ip == flow->ip)
            flow->is_64_bit = flow->will_be_64_bit;
        return false;
    default:
        return false;
    }
}

static void read_event(struct nsp_pt_flow *flow)
{
    flow->holds_event = answered(
        flow, flow->decoding->ipt.qry_event(flow->query, &flow->event, sizeof flow->event));
}

/* True if it stopped before the block's end. */
static bool follow_block(struct nsp_pt_flow *flow)
{
    while (flow->state != NSP_PT_SKIPPING) {
        if (flow->holds_event) {
            if (flow->state == NSP_PT_ON)
                follow_code(flow);
            if (flow->state != NSP_PT_SKIPPING && apply_event(flow))
                return true;
        } else if (flow->status & pts_event_pending) {
            read_event(flow);
        } else if (flow->status & pts_eos) {
            return false;
        } else if (flow->state == NSP_PT_ON) {
            flow->is_idle = false;
            follow_code(flow);
        } else if (flow->state == NSP_PT_OFF) {
            fail(flow, -pte_no_enable);
        } else if (seek(flow)) {
            return true;
        }
    }
    flow->is_idle = false;
    return false;
}

/* The last block's final instructions have no packet: they lead to where the next one starts. */
static void join_blocks(struct nsp_pt_flow *flow, bool next_is_on, uint64_t next_ip)
{
    if (flow->state != NSP_PT_ON)
        return;
    if (!next_is_on) {
        lose(flow, "the trace data stops while the thread is running");
        return;
    }
    flow->event = (struct pt_event){.type = NEXT_BLOCK, .variant.tick.ip = next_ip};
    flow->holds_event = true;
    follow_code(flow);
}

/* False at the end. A block that cannot be read is left to be skipped. */
static bool open_block(struct nsp_pt_flow *flow)
{
    const struct nsp_ipt *ipt = &flow->decoding->ipt;
    ipt->qry_free_decoder(flow->query);
    flow->query = NULL;
    flow->block = nsp_pt_blocks_next(&flow->blocks);
    if (flow->block.loss) {
        lose(flow, flow->block.loss);
        flow->state = NSP_PT_OFF;
    }
    if (!flow->block.data) {
        join_blocks(flow, false, 0);
        return false;
    }
    struct pt_config config = flow->decoding->config;
    config.begin = flow->block.data;
    config.end = config.begin + flow->block.size;
    flow->query = ipt->qry_alloc_decoder(&config);
    if (!flow->query)
        nsp_out_of_memory();
    uint64_t ip = 0;
    int status = ipt->qry_sync_set(flow->query, &ip, 0);
    bool is_on = status >= 0 && !(status & pts_ip_suppressed);
    if (status >= 0 || status == -pte_eos)
        join_blocks(flow, is_on, ip);

    bool seeks_on = is_on && flow->state == NSP_PT_SEEKING && flow->builder &&
                    !nsp_pt_runs_at(&flow->decoding->runs, flow->space, ip);
    flow->state = seeks_on ? NSP_PT_SEEKING : is_on ? NSP_PT_ON : NSP_PT_OFF;
    flow->ip = ip;
    flow->is_64_bit = flow->will_be_64_bit = true;
    flow->return_count = 0;
    flow->holds_event = false;
    if (answered(flow, status == -pte_eos ? pts_eos : status) && (flow->status & pts_event_pending))
        read_event(flow); /* Only an event tells the block's time. */
    if (flow->holds_event)
        take_event_time(flow);
    return true;
}

bool nsp_pt_flow_advance(struct nsp_pt_flow *flow)
{
    if (flow->query) {
        if (!flow->builder && flow->state == NSP_PT_ON)
            flow->state = NSP_PT_SEEKING;
        if (!flow->builder && flow->decoding->source->is_bundle)
            flow->state = NSP_PT_SKIPPING;
        note_time(flow);
        /* As in LLDB, a block with no time joins one before it that had no branches. */
        if (flow->at_block_start && (flow->has_tsc || !flow->is_idle))
            note(flow, NSP_NOTE_SYNC, flow->block.offset);
        flow->is_idle |= flow->at_block_start;
        flow->at_block_start = false;
        if (follow_block(flow))
            return true;
    }
    do {
        if (!open_block(flow))
            return false;
    } while (flow->state == NSP_PT_SKIPPING);
    flow->at_block_start = true;
    return true;
}

void nsp_pt_flow_deinit(struct nsp_pt_flow *flow)
{
    if (flow->query)
        flow->decoding->ipt.qry_free_decoder(flow->query);
    flow->query = NULL;
    nsp_pt_blocks_deinit(&flow->blocks);
}
