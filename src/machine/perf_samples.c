/* The layout is in the comment on PERF_RECORD_SAMPLE in <linux/perf_event.h>. */
#include "machine/perf_samples.h"

#include <asm/perf_regs.h>

/* Newer than some systems' headers. */
#define FORMAT_LOST (1U << 4)
#define BRANCH_HW_INDEX (1U << 17)
#define BRANCH_COUNTERS (1U << 19)

static struct nsp_reader read_array(struct nsp_reader *body, uint64_t count, size_t size)
{
    body->failed |= count > nsp_reader_left(body) / size;
    const uint8_t *bytes = nsp_read_bytes(body, count * size);
    return nsp_reader_over(bytes, bytes ? count * size : 0);
}

static void skip_words(struct nsp_reader *body, uint64_t fields)
{
    read_array(body, (uint64_t)__builtin_popcountll(fields), 8);
}

static void skip_counts(struct nsp_reader *body, uint64_t format)
{
    uint64_t count = format & PERF_FORMAT_GROUP ? nsp_read_fixed(body, 8) : 1;
    skip_words(body, format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
    size_t words = 1 + (size_t)__builtin_popcountll(format & (PERF_FORMAT_ID | FORMAT_LOST));
    read_array(body, count, 8 * words);
}

static void skip_branches(struct nsp_reader *body, uint64_t kinds)
{
    uint64_t count = nsp_read_fixed(body, 8);
    skip_words(body, kinds & BRANCH_HW_INDEX);
    read_array(body, count, kinds & BRANCH_COUNTERS ? 32 : 24);
}

/* A marker opens each context's part. */
static void split_chain(struct nsp_reader chain, struct nsp_raw_sample *sample)
{
    struct nsp_reader *part = sample->in_kernel ? &sample->kernel_chain : &sample->user_chain;
    *part = nsp_reader_over(chain.data, 0);
    while (nsp_reader_left(&chain)) {
        uint64_t entry = nsp_read_fixed(&chain, 8);
        if (entry < PERF_CONTEXT_MAX) {
            if (part)
                part->size += 8;
            continue;
        }
        part = entry == PERF_CONTEXT_USER ? &sample->user_chain : NULL;
        part = entry == PERF_CONTEXT_KERNEL ? &sample->kernel_chain : part;
        if (part)
            *part = nsp_reader_over(chain.data + chain.offset, 0);
    }
}

/* NSP_DWARF_REGISTERS for a register that unwinding has no use for. */
static unsigned dwarf_number(unsigned perf_number)
{
    static const uint8_t first[] = {NSP_DWARF_RAX, NSP_DWARF_RBX, NSP_DWARF_RCX,
                                    NSP_DWARF_RDX, NSP_DWARF_RSI, NSP_DWARF_RDI,
                                    NSP_DWARF_RBP, NSP_DWARF_RSP, NSP_DWARF_RIP};
    if (perf_number < sizeof first)
        return first[perf_number];
    return perf_number >= PERF_REG_X86_R8 && perf_number <= PERF_REG_X86_R15
               ? perf_number - PERF_REG_X86_R8 + 8
               : NSP_DWARF_REGISTERS;
}

static void read_registers(struct nsp_reader *body, uint64_t mask, struct nsp_raw_sample *sample)
{
    uint64_t abi = nsp_read_fixed(body, 8);
    for (; abi != PERF_SAMPLE_REGS_ABI_NONE && mask; mask &= mask - 1) {
        uint64_t value = nsp_read_fixed(body, 8);
        unsigned number = dwarf_number((unsigned)__builtin_ctzll(mask));
        /* A 32-bit program's stack cannot be read by our rules. */
        if (number == NSP_DWARF_RIP ||
            (number < NSP_DWARF_REGISTERS && abi == PERF_SAMPLE_REGS_ABI_64)) {
            sample->registers[number] = value;
            sample->known |= 1U << number;
        }
    }
}

static void read_stack(struct nsp_reader *body, struct nsp_raw_sample *sample)
{
    sample->stack = read_array(body, nsp_read_fixed(body, 8), 1);
    uint64_t copied = sample->stack.size ? nsp_read_fixed(body, 8) : 0;
    sample->stack.size = NSP_MIN(sample->stack.size, copied);
}

bool nsp_perf_read_sample(const struct perf_event_attr *event, const struct nsp_perf_record *record,
                          struct nsp_raw_sample *sample)
{
    struct nsp_reader body = record->body;
    uint64_t fields = event->sample_type;
    unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    *sample = (struct nsp_raw_sample){.pid = NSP_PERF_NONE,
                                      .tid = NSP_PERF_NONE,
                                      .period = event->freq ? 1 : event->sample_period,
                                      .in_kernel = mode == PERF_RECORD_MISC_KERNEL};
    skip_words(&body, fields & PERF_SAMPLE_IDENTIFIER);
    if (fields & PERF_SAMPLE_IP)
        sample->ip = nsp_read_fixed(&body, 8);
    if (fields & PERF_SAMPLE_TID) {
        sample->pid = (uint32_t)nsp_read_fixed(&body, 4);
        sample->tid = (uint32_t)nsp_read_fixed(&body, 4);
    }
    if (fields & PERF_SAMPLE_TIME)
        sample->ns = nsp_read_fixed(&body, 8);
    skip_words(&body, fields & (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                                PERF_SAMPLE_CPU));
    if (fields & PERF_SAMPLE_PERIOD)
        sample->period = nsp_read_fixed(&body, 8);
    if (fields & PERF_SAMPLE_READ)
        skip_counts(&body, event->read_format);
    if (fields & PERF_SAMPLE_CALLCHAIN)
        split_chain(read_array(&body, nsp_read_fixed(&body, 8), 8), sample);
    if (fields & PERF_SAMPLE_RAW)
        read_array(&body, nsp_read_fixed(&body, 4), 1);
    if (fields & PERF_SAMPLE_BRANCH_STACK)
        skip_branches(&body, event->branch_sample_type);
    if (fields & PERF_SAMPLE_REGS_USER)
        read_registers(&body, event->sample_regs_user, sample);
    if (fields & PERF_SAMPLE_STACK_USER)
        read_stack(&body, sample);
    return !body.failed;
}
