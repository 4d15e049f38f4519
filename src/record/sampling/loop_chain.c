#include "record/sampling/loop_chain.h"

#include "x86/registers.h"

enum {
    REGISTERS = 64,
    TURNS_AROUND = 3, /* Played before and after the one that is judged. */
    RETIRED_AT_ONCE = 8,
    /* Every CPU does at least this many a cycle, so a chain that takes longer sets the pace. */
    LEAST_WIDTH = 3,
};

struct step {
    struct nsp_data_flow flow;
    unsigned finished; /* Cycles from the first turn's start, to its end in the judged turn. */
    unsigned to_end;   /* From then to the last turn's end, by what waits for it. */
    bool is_loaded;    /* It depends on memory. */
    bool is_choice;    /* It leads to another place in the loop, so it may be mispredicted. */
    bool is_join;
};

struct loop {
    const struct nsp_line *lines;
    size_t count;
    struct step steps[NSP_LONGEST_CHAINED_LOOP];
    unsigned turn, whole; /* The cycles of one, and of all that are played. */
    bool stores;
};

static void read_steps(struct loop *loop)
{
    const struct nsp_line *lines = loop->lines, *last = &lines[loop->count - 1];
    uint64_t skipped_until = 0;
    for (size_t i = 0; i < loop->count; i++) {
        struct step *step = &loop->steps[i];
        step->flow = nsp_data_flow_of(&lines[i]);
        loop->stores |= step->flow.stores;
        if (lines[i].address < skipped_until) /* The old values may live on. */
            step->flow.read |= step->flow.written;
        uint64_t target = nsp_insn_is_relative(&lines[i].insn) ? nsp_line_target(&lines[i]) : 0;
        step->is_choice = target > lines[i].address && target <= last->address;
        if (!step->is_choice)
            continue;
        skipped_until = NSP_MAX(skipped_until, target);
        loop->steps[nsp_lines_find(lines, loop->count, target)].is_join = true;
    }
}

static unsigned latest_of(const unsigned *times, uint64_t registers)
{
    unsigned latest = 0;
    for (; registers; registers &= registers - 1)
        latest = NSP_MAX(latest, times[__builtin_ctzll(registers)]);
    return latest;
}

static void set_times(unsigned *times, uint64_t registers, unsigned time)
{
    for (; registers; registers &= registers - 1)
        times[__builtin_ctzll(registers)] = time;
}

/* As a CPU would that is as wide as it needs to be. */
static void play_forward(struct loop *loop)
{
    unsigned ready[REGISTERS] = {0};
    uint64_t loaded = 0;
    for (int turn = -TURNS_AROUND; turn <= TURNS_AROUND; turn++) {
        unsigned before = loop->whole;
        for (struct step *step = loop->steps; step < loop->steps + loop->count; step++) {
            unsigned finished = latest_of(ready, step->flow.read) + step->flow.cycles;
            set_times(ready, step->flow.written, finished);
            step->finished = turn ? step->finished : finished;
            step->is_loaded = step->flow.loads || loaded & step->flow.read;
            loaded = step->is_loaded ? loaded | step->flow.written : loaded & ~step->flow.written;
            loop->whole = NSP_MAX(loop->whole, finished);
        }
        loop->turn = loop->whole - before;
    }
}

static void play_backward(struct loop *loop)
{
    unsigned awaited[REGISTERS] = {0};
    for (int turn = TURNS_AROUND; turn >= 0; turn--) {
        for (struct step *step = loop->steps + loop->count; step-- > loop->steps;) {
            step->to_end = latest_of(awaited, step->flow.written);
            set_times(awaited, step->flow.written, 0);
            for (uint64_t read = step->flow.read; read; read &= read - 1) {
                unsigned *time = &awaited[__builtin_ctzll(read)];
                *time = NSP_MAX(*time, step->to_end + step->flow.cycles);
            }
        }
    }
}

/* It could be a whole turn late and delay nothing. */
static bool has_slack(const struct loop *loop, const struct step *step)
{
    return step->finished + step->to_end + loop->turn <= loop->whole;
}

static size_t holder_of(const struct loop *loop, size_t own)
{
    /* It may be on a chain that goes through memory, and is not seen. */
    if (loop->stores && loop->steps[own].is_loaded)
        return own;
    for (size_t at = own, back = 0; back <= RETIRED_AT_ONCE; back++) {
        const struct step *step = &loop->steps[at];
        if (step->flow.cycles && !has_slack(loop, step))
            return at;
        size_t before = (at ? at : loop->count) - 1;
        const struct nsp_line *line = &loop->lines[before];
        if (step->flow.is_slow || step->is_choice ||
            (step->is_join && !nsp_insn_is_division(&line->insn, line->code)))
            break;
        at = before;
    }
    return own;
}

bool nsp_loop_find_holders(const struct nsp_line *lines, size_t count, size_t *holders)
{
    if (count > NSP_LONGEST_CHAINED_LOOP)
        return false;
    struct loop loop = {.lines = lines, .count = count};
    read_steps(&loop);
    play_forward(&loop);
    if ((size_t)loop.turn * LEAST_WIDTH < count)
        return false;
    play_backward(&loop);
    for (size_t i = 0; i < count; i++)
        holders[i] = holder_of(&loop, i);
    return true;
}
