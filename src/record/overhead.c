/* Runs the real hooks in the recorder, around three small functions. */
#include "record/overhead.h"

#include <errno.h>
#include <immintrin.h>
#include <sys/mman.h>

#include "patch/plan.h"

enum {
    MOST_CALLS = 250,
    ROUNDS = 11,
    ROOM = 2 * MOST_CALLS
};

enum hooks {
    NO_HOOKS,
    COUNTED,
    TIMED
};

enum body {
    EMPTY,
    WAITING, /* About 100 ns of multiplications that wait for one another, */
    BUSY,    /* and of instructions that do not. */
};

enum {
    BARE,
    BARE_COUNTED,
    BARE_TIMED,
    WAITS,
    WAITS_TIMED,
    WORKS,
    WORKS_TIMED,
    SPECIMENS
};

static const struct {
    enum body body;
    enum hooks hooks;
} specimens[SPECIMENS] = {{EMPTY, NO_HOOKS}, {EMPTY, COUNTED}, {EMPTY, TIMED}, {WAITING, NO_HOOKS},
                          {WAITING, TIMED},  {BUSY, NO_HOOKS}, {BUSY, TIMED}};

static uint32_t emit_function(struct nsp_code *code, enum body body, enum hooks hooks)
{
    enum {
        ALIGNMENT = 64,
        STEPS = 120
    };
    while (nsp_code_size(code) % ALIGNMENT)
        NSP_EMIT(code, NSP_OPCODE_INT3);
    uint32_t start = nsp_code_size(code);
    if (hooks != NO_HOOKS) {
        nsp_code_aim(code, nsp_emit_jump(code), start + NSP_JUMP_SIZE);
        nsp_code_add_hook(code, hooks == TIMED ? NSP_RT_TIMED : NSP_RT_UNTIMED, 1);
    }
    for (int step = 0; body == WAITING && step < STEPS; step++)
        NSP_EMIT(code, 0x4d, 0x0f, 0xaf, 0xdb); /* imul %r11, %r11 */
    for (int step = 0; body == BUSY && step < 3 * STEPS; step++)
        NSP_EMIT(code, 0x48, 0x8d, 0x47, 1, 0x48, 0x8d, 0x4e, 1, 0x48, 0x8d, 0x57,
                 2); /* Three leas. */
    if (hooks == TIMED)
        nsp_code_aim(code, nsp_emit_jump(code), nsp_runtime_routine(NSP_RT_EXIT_AND_RETURN));
    NSP_EMIT(code, 0xc3); /* ret */
    return start;
}

static int compare_ticks(const void *a, const void *b)
{
    return NSP_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* The median of the rounds, in ticks for each call. */
__attribute__((target("fsgsbase"))) static double time_calls(void (*function)(void), int calls)
{
    uint64_t rounds[ROUNDS];
    volatile struct nsp_rt_slot slot = {.owner = ~_readfsbase_u64()};
    uint64_t own_base = _readgsbase_u64();
    _writegsbase_u64((uintptr_t)&slot);
    for (size_t round = 0; round < ROUNDS; round++) {
        slot.cursor = (uint64_t)ROOM << NSP_CURSOR_ROOM_SHIFT;
        uint64_t start = __builtin_ia32_rdtsc();
        for (int call = 0; call < calls; call++)
            function();
        rounds[round] = __builtin_ia32_rdtsc() - start;
    }
    _writegsbase_u64(own_base);
    qsort(rounds, ROUNDS, sizeof *rounds, compare_ticks);
    uint64_t median = rounds[ROUNDS / 2];
    return (double)median / calls;
}

/* The factors come from comparing traced and untraced runs of real programs: docs/performance.md.
 */
static struct nsp_overhead model(const double ns[SPECIMENS])
{
    double timed = NSP_MAX(ns[BARE_TIMED] - ns[BARE], 0) / 2;
    double untimed = NSP_MAX(ns[BARE_COUNTED] - ns[BARE], 0);
    double dense = 0.98 * timed; /* A little of a real program's work hides behind the clock. */
    /* Such a call has one long gap and one short. */
    double long_call = (ns[WAITS_TIMED] - ns[WAITS] + ns[WORKS_TIMED] - ns[WORKS]) / 2;
    return (struct nsp_overhead){.timed_ns = dense,
                                 .timed_error_ns = 0.1 * timed,
                                 .untimed_ns = untimed,
                                 .untimed_error_ns = untimed,
                                 .sparse_ns = NSP_MIN(NSP_MAX(long_call - dense, 0), dense),
                                 .sparse_error_ns = 12 * timed};
}

struct nsp_error *nsp_overhead_measure(const struct nsp_tsc *tsc, struct nsp_overhead *overhead)
{
    NSP_AUTO_FREE struct nsp_rt_record *records = nsp_alloc(ROOM, sizeof *records);
    NSP_CLEANUP(nsp_code_deinit) struct nsp_code code = {0};
    nsp_code_add_runtime(&code);
    memcpy(code.bytes.items + offsetof(struct nsp_rt_header, pool), &records, sizeof(uint64_t));
    uint32_t starts[SPECIMENS];
    for (int i = 0; i < SPECIMENS; i++)
        starts[i] = emit_function(&code, specimens[i].body, specimens[i].hooks);

    size_t size = code.bytes.count;
    uint8_t *text = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (text == MAP_FAILED)
        return nsp_error_system(errno, "timing the hooks");
    memcpy(text, code.bytes.items, size);
    int failure = mprotect(text, size, PROT_READ | PROT_EXEC) < 0 ? errno : 0;
    double ns[SPECIMENS] = {0};
    for (int i = 0; !failure && i < SPECIMENS; i++)
        ns[i] = time_calls((void (*)(void))(text + starts[i]),
                           specimens[i].body == EMPTY ? MOST_CALLS : MOST_CALLS / 5) /
                tsc->ticks_per_ns;
    munmap(text, size);
    if (failure)
        return nsp_error_system(failure, "timing the hooks");

    *overhead = model(ns);
    return NULL;
}
