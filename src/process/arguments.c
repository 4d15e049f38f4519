#include "process/arguments.h"

#include "process/memory.h"

struct words NSP_VECTOR(uint64_t);

static struct nsp_error *read_through(const struct nsp_tracee *tracee, struct words *words,
                                      size_t index)
{
    while (words->count <= index) {
        uint64_t at = tracee->registers.rsp + words->count * sizeof(uint64_t);
        size_t count = (PAGE_SIZE - at % PAGE_SIZE) / sizeof(uint64_t);
        NSP_RESERVE(words, count);
        NSP_TRY(nsp_memory_read(tracee->memory, at, words->items + words->count,
                                count * sizeof(uint64_t)));
        words->count += count;
    }
    return NULL;
}

/* The stack starts with a count, two lists of pointers and one of pairs, each ended by a zero. */
static struct nsp_error *read_start(const struct nsp_tracee *tracee, struct words *words)
{
    static const size_t strides[] = {1, 1, 2};
    size_t at = 1;
    for (size_t list = 0; list < NSP_LENGTH(strides); list++) {
        do {
            at += strides[list];
            NSP_TRY(read_through(tracee, words, at - 1));
        } while (words->items[at - strides[list]]);
    }
    words->count = at;
    return NULL;
}

struct nsp_error *nsp_tracee_insert_argument(struct nsp_tracee *tracee, const char *argument)
{
    NSP_AUTO_VECTOR struct words words = {0};
    NSP_TRY(read_start(tracee, &words));
    if (!words.items[0])
        return nsp_error_create("it was given no name");
    /* The lists move down, to make room for one more pointer and for the text above them. */
    size_t size = strlen(argument) + 1;
    uint64_t end = tracee->registers.rsp + words.count * sizeof(uint64_t), text = end - size;
    NSP_RESERVE(&words, 1);
    memmove(words.items + 3, words.items + 2, (words.count++ - 2) * sizeof(uint64_t));
    words.items[0]++;
    words.items[2] = text;
    uint64_t start = (text - words.count * sizeof(uint64_t)) & ~UINT64_C(15);
    NSP_AUTO_FREE uint8_t *bytes = nsp_alloc(end - start, 1);
    memcpy(bytes, words.items, words.count * sizeof(uint64_t));
    memcpy(bytes + (text - start), argument, size);
    NSP_TRY(nsp_memory_write(tracee->memory, start, bytes, end - start));
    tracee->registers.rsp = start;
    return NULL;
}
