#include "record/sampling/blocked_threads.h"

#include "record/sampling/outer_stacks.h"

enum {
    COPY_SIZE = 64 << 10,
    FROM_THE_START = 1,
};

void nsp_blocked_threads_suspect(struct nsp_blocked_threads *threads, uint32_t tid)
{
    nsp_map_put(&threads->unread, tid, FROM_THE_START);
}

void nsp_blocked_threads_follow(struct nsp_blocked_threads *threads,
                                const struct nsp_perf_record *record)
{
    if (nsp_record_blocks(record))
        nsp_map_put(&threads->unread, record->tid, record->ns);
    else if (record->type == PERF_RECORD_SWITCH && nsp_map_get(&threads->unread, record->tid))
        nsp_map_remove(&threads->unread, record->tid);
}

/* The file says `running`, or has a call's number and arguments if there is one, and then the stack
 * and instruction pointers. The arguments are still in their registers. */
static bool read_registers(uint32_t tid, struct nsp_raw_sample *sample)
{
    static const uint8_t numbers[] = {NSP_DWARF_RDI, NSP_DWARF_RSI, NSP_DWARF_RDX, 10, 8, 9,
                                      NSP_DWARF_RSP, NSP_DWARF_RIP};
    size_t size = 0;
    NSP_AUTO_FREE char *text = nsp_proc_read((pid_t)tid, "syscall", &size);
    uint64_t words[sizeof numbers];
    size_t count = 0;
    for (char *at = text; at && count < sizeof numbers && (at = strchr(at, ' '));)
        words[count++] = strtoull(at + 1, &at, 16);
    for (size_t i = 0; i < count; i++) {
        unsigned number = numbers[sizeof numbers - count + i];
        sample->registers[number] = words[i];
        sample->known |= 1U << number;
    }
    return count >= 2 && sample->registers[NSP_DWARF_RSP];
}

static void read_thread(uint32_t tid, uint64_t since, struct nsp_batch *batch)
{
    struct nsp_raw_sample sample = {.tid = tid};
    if (!read_registers(tid, &sample))
        return;
    struct nsp_collected *item = nsp_collected_create(COPY_SIZE);
    size_t size = nsp_stack_read(tid, sample.registers[NSP_DWARF_RSP], item->bytes, COPY_SIZE);
    item = nsp_resize(item, 1, sizeof *item + size);
    item->size = size;
    sample.stack = nsp_reader_over(item->bytes, size);
    sample.ns = nsp_sample_clock();
    item->sample = sample;
    item->since = since == FROM_THE_START ? 0 : since;
    item->record = (struct nsp_perf_record){NSP_RECORD_BLOCKED_STACK, .tid = tid, .ns = sample.ns};
    NSP_PUSH(batch, item);
}

void nsp_blocked_threads_read(struct nsp_blocked_threads *threads, uint64_t deadline,
                              struct nsp_batch *batch)
{
    struct nsp_map *unread = &threads->unread;
    while (unread->count) {
        struct nsp_map_entry entry = unread->entries[threads->next++ % unread->capacity];
        if (!entry.value)
            continue;
        nsp_map_remove(unread, entry.key);
        read_thread((uint32_t)entry.key, entry.value, batch);
        if (nsp_sample_clock() >= deadline)
            return;
    }
}

void nsp_blocked_threads_deinit(struct nsp_blocked_threads *threads)
{
    nsp_map_deinit(&threads->unread);
}
