#include "query/flow/call_segments.h"

#include "query/flow/call_flow.h"

#define NO_LEVEL SIZE_MAX

enum progress {
    FRESH,
    IN_SEGMENT,
    AFTER_CALLEE, /* Another callee would have no segment to hang from. */
};

struct level {
    uint32_t function;
    enum progress progress;
    const struct nsp_source_frame *inlined; /* NULL for a real call. */
};

struct callers NSP_VECTOR(uint32_t);

/* Goes through one tree at a time. A call stays open in it until one further out runs again. */
struct follower {
    const struct nsp_instructions *instructions;
    const struct nsp_segment_visitor *visitor; /* NULL for the one that looks ahead. */
    struct nsp_call_flow flow;
    struct nsp_flow_stretch stretch; /* The next. */
    bool has_stretch, stopped;
    uint64_t cpu;

    struct NSP_VECTOR(struct level) levels;
    struct NSP_VECTOR(size_t) level_of; /* By frame of the shadow stack. */
    size_t callers_left;                /* The outermost levels, which have yet to run. */
    struct nsp_segment segment;         /* Of the innermost level, if that is IN_SEGMENT. */
    struct NSP_VECTOR(const struct nsp_source_frame *) chain;
};

static void advance(struct follower *follower)
{
    follower->flow.stack.events.count = 0;
    follower->has_stretch =
        !follower->stopped && nsp_call_flow_next(&follower->flow, &follower->stretch);
}

static void end_segment(struct follower *follower)
{
    const struct nsp_segment_visitor *visitor = follower->visitor;
    struct level *level = &NSP_LAST(&follower->levels);
    if (visitor && level->progress == IN_SEGMENT)
        follower->stopped |= !visitor->segment(visitor->context, &follower->segment);
    else if (visitor && level->progress == FRESH)
        visitor->untraced(visitor->context, level->function, level->inlined);
    level->progress = AFTER_CALLEE;
}

static void open_level(struct follower *follower, uint32_t function,
                       const struct nsp_source_frame *inlined)
{
    if (follower->levels.count)
        end_segment(follower);
    NSP_PUSH(&follower->levels, {function, FRESH, inlined});
    if (follower->visitor)
        follower->visitor->open(follower->visitor->context);
}

static void close_levels(struct follower *follower, size_t count)
{
    for (; follower->levels.count > count; follower->levels.count--) {
        end_segment(follower);
        if (follower->visitor)
            follower->visitor->close(follower->visitor->context);
    }
}

static void extend_segment(struct follower *follower, struct nsp_segment_end end, bool is_gap)
{
    if (NSP_LAST(&follower->levels).progress != IN_SEGMENT)
        follower->segment = (struct nsp_segment){.first = end, .is_gap = is_gap};
    NSP_LAST(&follower->levels).progress = IN_SEGMENT;
    follower->segment.last = end;
}

/* The level of the call that the stretch ran in. One that returns into a caller which this tree has
 * not shown makes that the root, and adds it to `callers`. */
static size_t find_level(struct follower *follower, struct callers *callers)
{
    struct nsp_shadow_stack *stack = &follower->flow.stack;
    const struct nsp_shadow_frame *frame = &NSP_LAST(&stack->frames);
    size_t top = stack->frames.count - 1;
    bool is_new = stack->kept <= top;
    follower->level_of.count = NSP_MIN(follower->level_of.count, stack->kept);
    stack->kept = stack->frames.count;
    while (follower->level_of.count <= top)
        NSP_PUSH(&follower->level_of, NO_LEVEL);

    size_t *level = &follower->level_of.items[top];
    if (is_new && frame->repeats)
        *level = *(level - frame->repeats);
    if (*level < follower->levels.count && !follower->levels.items[*level].inlined &&
        follower->levels.items[*level].function == frame->function)
        return *level;
    bool nests = *level != NO_LEVEL || (is_new && frame->link != NSP_LINK_UNSEEN);
    if (!nests && follower->levels.count > follower->callers_left) {
        close_levels(follower, follower->callers_left);
        if (follower->callers_left)
            return *level = --follower->callers_left;
        NSP_PUSH(callers, frame->function);
    }
    open_level(follower, frame->function, NULL);
    return *level = follower->levels.count - 1;
}

static bool is_same_copy(const struct nsp_source_frame *a, const struct nsp_source_frame *b)
{
    return a && a->symbol == b->symbol && a->call.file == b->call.file &&
           a->call.line == b->call.line && a->call.column == b->call.column;
}

/* Opens and closes the levels inside `base`, for an instruction of that row. False if the
 * instruction has to stand for its caller instead. */
static bool follow_inlining(struct follower *follower, size_t base,
                            const struct nsp_source_row *row)
{
    const struct nsp_source_frame *frames = follower->instructions->sources.frames.items;
    follower->chain.count = 0;
    for (uint32_t at = row ? row->frame : NSP_NO_SOURCE; at != NSP_NO_SOURCE;
         at = frames[at].parent)
        NSP_PUSH(&follower->chain, &frames[at]);
    size_t kept = base + 1;
    for (; follower->chain.count && kept < follower->levels.count &&
           is_same_copy(follower->levels.items[kept].inlined, NSP_LAST(&follower->chain));
         kept++)
        follower->chain.count--;
    close_levels(follower, kept);
    if (follower->chain.count && NSP_LAST(&follower->levels).progress == AFTER_CALLEE)
        return false;
    for (; follower->chain.count; follower->chain.count--)
        open_level(follower, follower->levels.items[base].function, NSP_LAST(&follower->chain));
    return true;
}

static void take_instructions(struct follower *follower, size_t base)
{
    const struct nsp_flow_stretch *stretch = &follower->stretch;
    uint64_t id = stretch->id, row_start = 0, row_size = 0;
    for (size_t i = 0; i < stretch->run_count; i++) {
        const struct nsp_code_run *run = stretch->runs[i];
        uint64_t address = run->address;
        for (size_t j = 0; j < run->count; address += run->lengths[j++]) {
            if (address - row_start >= row_size) {
                const struct nsp_source_row *row =
                    nsp_instructions_source(follower->instructions, run->object, address);
                bool settled = follow_inlining(follower, base, row) && row;
                uint64_t bias = follower->instructions->code.objects.items[run->object].bias;
                row_start = settled ? row->start + bias : 0;
                row_size = settled ? row->end - row->start : 0;
            }
            extend_segment(follower, (struct nsp_segment_end){id++, address, run->object}, false);
        }
    }
}

static bool is_gap(const struct nsp_flow_stretch *stretch)
{
    return stretch->damage || (stretch->note && stretch->note->kind == NSP_NOTE_GAP);
}

static bool changes_cpu(struct follower *follower)
{
    const struct nsp_note *note = follower->stretch.note;
    if (!note || note->kind != NSP_NOTE_CPU || note->value == follower->cpu)
        return false;
    follower->cpu = note->value;
    return true;
}

static void follow_gaps(struct follower *follower)
{
    open_level(follower, 0, NULL);
    for (; follower->has_stretch && !follower->stretch.run_count; advance(follower)) {
        const struct nsp_flow_stretch *stretch = &follower->stretch;
        changes_cpu(follower);
        if (!is_gap(stretch))
            continue;
        uint64_t last = stretch->id + NSP_MAX(stretch->instructions, 1) - 1;
        extend_segment(follower, (struct nsp_segment_end){.id = stretch->id}, true);
        extend_segment(follower, (struct nsp_segment_end){.id = last}, true);
    }
}

static void follow_calls(struct follower *follower, struct callers *callers)
{
    struct nsp_shadow_stack *stack = &follower->flow.stack;
    for (; callers->count; callers->count--, follower->callers_left++)
        open_level(follower, NSP_LAST(callers), NULL);
    stack->switched = false;
    follower->level_of.count = 0;
    for (; follower->has_stretch && !stack->switched && !changes_cpu(follower); advance(follower)) {
        if (!follower->stretch.run_count)
            continue;
        size_t base = find_level(follower, callers);
        if (follower->visitor)
            take_instructions(follower, base);
        else
            close_levels(follower, base + 1);
    }
}

/* Takes the tree's unseen callers, innermost first, or finds them if it is looking ahead. */
static void follow_tree(struct follower *follower, struct callers *callers)
{
    for (; follower->has_stretch && !follower->stretch.run_count && !is_gap(&follower->stretch);
         advance(follower))
        changes_cpu(follower);
    if (follower->has_stretch && is_gap(&follower->stretch))
        follow_gaps(follower);
    else
        follow_calls(follower, callers);
    close_levels(follower, 0);
    follower->callers_left = 0;
}

static void release_follower(struct follower *follower)
{
    nsp_call_flow_deinit(&follower->flow);
    NSP_RELEASE(&follower->levels);
    NSP_RELEASE(&follower->level_of);
    NSP_RELEASE(&follower->chain);
}

void nsp_visit_segments(const struct nsp_trace *trace, size_t thread,
                        const struct nsp_segment_visitor *visitor)
{
    struct follower followers[] = {{.visitor = NULL}, {.visitor = visitor}};
    for (size_t i = 0; i < NSP_LENGTH(followers); i++) {
        followers[i].instructions = trace->instructions;
        followers[i].cpu = NSP_NOT_KNOWN;
        nsp_call_flow_init(&followers[i].flow, trace, thread);
        followers[i].flow.looks_ahead = false;
        advance(&followers[i]);
    }
    NSP_AUTO_VECTOR struct callers callers = {0};
    while (followers[1].has_stretch) {
        follow_tree(&followers[0], &callers);
        follow_tree(&followers[1], &callers);
    }
    for (size_t i = 0; i < NSP_LENGTH(followers); i++)
        release_follower(&followers[i]);
}
