/* Runs the real hooks in the recorder, around an empty function. */
#include "record/overhead.h"

#include <errno.h>
#include <immintrin.h>
#include <sys/mman.h>

#include "patch/plan.h"

enum {
    CALLS = 250,
    ROUNDS = 15,
    ROOM = 2 * CALLS
};

enum variant {
    BARE,
    COUNTED,
    TIMED,
    VARIANTS
};

static uint32_t emit_function(struct nsp_code *code, enum variant variant)
{
    uint32_t start = nsp_code_size(code);
    if (variant != BARE) {
        nsp_code_aim(code, nsp_emit_jump(code), start + NSP_JUMP_SIZE);
        nsp_code_add_hook(code, variant == TIMED ? NSP_RT_TIMED : NSP_RT_UNTIMED, 1);
    }
    if (variant == TIMED)
        nsp_code_aim(code, nsp_emit_jump(code), nsp_runtime_routine(NSP_RT_EXIT_AND_RETURN));
    NSP_EMIT(code, 0xc3); /* ret */
    return start;
}

static int compare_ticks(const void *a, const void *b)
{
    return NSP_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* The median of the rounds, in ticks for each call. */
__attribute__((target("fsgsbase"))) static double time_calls(void (*function)(void))
{
    uint64_t rounds[ROUNDS];
    volatile struct nsp_rt_slot slot = {.owner = ~_readfsbase_u64()};
    uint64_t own_base = _readgsbase_u64();
    _writegsbase_u64((uintptr_t)&slot);
    for (size_t round = 0; round < ROUNDS; round++) {
        slot.cursor = (uint64_t)ROOM << NSP_CURSOR_ROOM_SHIFT;
        uint64_t start = __builtin_ia32_rdtsc();
        for (int call = 0; call < CALLS; call++)
            function();
        rounds[round] = __builtin_ia32_rdtsc() - start;
    }
    _writegsbase_u64(own_base);
    qsort(rounds, ROUNDS, sizeof *rounds, compare_ticks);
    uint64_t median = rounds[ROUNDS / 2];
    return (double)median / CALLS;
}

struct nsp_error *nsp_overhead_measure(const struct nsp_tsc *tsc, struct nsp_overhead *overhead)
{
    NSP_AUTO_FREE struct nsp_rt_record *records = nsp_alloc(ROOM, sizeof *records);
    NSP_CLEANUP(nsp_code_deinit) struct nsp_code code = {0};
    nsp_code_add_runtime(&code);
    memcpy(code.bytes.items + offsetof(struct nsp_rt_header, pool), &records, sizeof(uint64_t));
    uint32_t starts[VARIANTS];
    for (int variant = 0; variant < VARIANTS; variant++)
        starts[variant] = emit_function(&code, variant);

    size_t size = code.bytes.count;
    uint8_t *text = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (text == MAP_FAILED)
        return nsp_error_system(errno, "timing the hooks");
    memcpy(text, code.bytes.items, size);
    int failure = mprotect(text, size, PROT_READ | PROT_EXEC) < 0 ? errno : 0;
    double ns[VARIANTS] = {0};
    for (int variant = 0; !failure && variant < VARIANTS; variant++)
        ns[variant] = time_calls((void (*)(void))(text + starts[variant])) / tsc->ticks_per_ns;
    munmap(text, size);
    if (failure)
        return nsp_error_system(failure, "timing the hooks");

    double timed = NSP_MAX(ns[TIMED] - ns[BARE], 0) / 2;
    double untimed = NSP_MAX(ns[COUNTED] - ns[BARE], 0);
    *overhead = (struct nsp_overhead){.timed_ns = timed,
                                      .timed_error_ns = timed / 3,
                                      .untimed_ns = untimed,
                                      .untimed_error_ns = untimed};
    return NULL;
}
