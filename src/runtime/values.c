/* Follows a recipe: copies a call's arguments or result into records. */
#include <linux/uio.h>
#include <sys/syscall.h>

#include "runtime/runtime.h"

struct writer {
    uint32_t frame; /* Its low half. */
    uint32_t count;
};

static void put(struct writer *writer, uint64_t word)
{
    struct nsp_rt_record *record = nsp_rt_reserve(nsp_rt_slot_number());
    writer->count++;
    if (!record)
        return;
    record->frame = word;
    record->time = writer->frame;
    NSP_STORE(record->site, NSP_HOOK_WORD << NSP_HOOK_SHIFT | writer->count);
}

static uint64_t low_bytes(uint64_t word, uint64_t size)
{
    return size < sizeof word ? word & ((UINT64_C(1) << 8 * size) - 1) : word;
}

/* The runtime's own code leaves these registers as the program had them. */
static uint64_t read_vector(uint64_t number)
{
    uint64_t word = 0;
#define READ_IF(n)                                                                                 \
    if (number == (n))                                                                             \
    __asm__ volatile("movq %%xmm" #n ", %0" : "=r"(word))
    READ_IF(0);
    READ_IF(1);
    READ_IF(2);
    READ_IF(3);
    READ_IF(4);
    READ_IF(5);
    READ_IF(6);
    READ_IF(7);
#undef READ_IF
    return word;
}

/* Popping an empty stack would raise an exception. An 80-bit store and load raise none. */
static void put_x87(struct writer *writer)
{
    enum {
        CLASS = 0x4500,
        EMPTY = 0x4100
    };
    uint16_t status = 0;
    __asm__ volatile("fxam; fnstsw %0" : "=a"(status));
    if ((status & CLASS) == EMPTY)
        return;
    uint64_t words[2] = {0, 0};
    __asm__ volatile("fstpt %0; fldt %0" : "+m"(words));
    put(writer, words[0]);
    put(writer, words[1]);
}

/* Has the kernel copy part of one page, since it reports a bad address where a load would fault. */
static bool copy_safely(void *to, uint64_t from, uint64_t size)
{
    const struct nsp_rt_arena *arena = nsp_rt_arena();
    if (arena->image.settings.confined || !arena->image.settings.reads_strings)
        return false;
    /* A missing page might wait for a handler of the program's, which this thread may be. */
    uint8_t resident = !arena->image.settings.handles_faults;
    if (!resident)
        nsp_rt_syscall(SYS_mincore, (long)(from & -(uint64_t)NSP_PAGE), 1, (long)&resident, 0, 0,
                       0);
    struct iovec local = {to, size};
    struct iovec remote = {(void *)from, size};
    return (resident & 1) &&
           nsp_rt_syscall(SYS_process_vm_readv, arena->local.slots[nsp_rt_slot_number()].tid,
                          (long)&local, 1, (long)&remote, 1, 0) == (long)size;
}

/* Never touches the page after the one in which the string ends. */
static void put_string(struct writer *writer, uint64_t address)
{
    enum {
        WITH_NUL = NSP_RT_LONGEST_STRING + 1
    };
    union {
        char bytes[WITH_NUL];
        uint64_t words[NSP_RT_LONGEST_STRING / 8];
    } text;
    uint64_t length = 0;
    bool whole = false;
    while (address && !whole && length < WITH_NUL) {
        uint64_t end = length + NSP_PAGE - (address + length) % NSP_PAGE;
        end = end < WITH_NUL ? end : WITH_NUL;
        if (!copy_safely(text.bytes + length, address + length, end - length))
            break;
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Branch): the kernel has filled it. */
        while (length < end && text.bytes[length])
            length++;
        whole = length < end;
    }
    length -= length == WITH_NUL;
    put(writer, length | (whole ? NSP_RT_WHOLE_STRING : 0));
    for (uint64_t done = 0; done < length; done += 8)
        put(writer, low_bytes(text.words[done / 8], length - done));
}

void nsp_rt_capture(const struct nsp_rt_registers *registers, const struct nsp_rt_recipe *recipe,
                    uint64_t frame)
{
    struct writer writer = {(uint32_t)frame, 0};
    for (const struct nsp_rt_fetch *fetch = recipe->fetches;
         fetch < recipe->fetches + recipe->count; fetch++) {
        uint64_t word = fetch->operand;
        if (fetch->source == NSP_FROM_X87) {
            put_x87(&writer);
            continue;
        }
        if (fetch->source == NSP_FROM_REGISTER)
            word = *(const uint64_t *)((const char *)registers + word);
        else if (fetch->source == NSP_FROM_VECTOR)
            word = read_vector(word);
        else if (fetch->source == NSP_FROM_STACK)
            word = *(const uint64_t *)(frame + word);
        put(&writer, low_bytes(word, fetch->size));
        if (fetch->is_string)
            put_string(&writer, word);
    }
}
