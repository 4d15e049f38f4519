/* Shared by the runtime's own files. This code runs inside the traced program, on its stack,
 * perhaps in a signal handler that interrupted this same code. It has no libc, no locks and no
 * globals. */
#pragma once

#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <sys/syscall.h>

#include "runtime/layout.h"

#pragma GCC visibility push(hidden)

extern const struct nsp_rt_header nsp_rt_header;

extern const uint64_t nsp_rt_iterations_offset; /* From the GS base, for hooks.S. */

/* Called by hooks.S. */
bool nsp_rt_make_room(void); /* False if the event is to be dropped. */
void nsp_rt_jump_has_ended(void);
void nsp_rt_read_counters(void);
void nsp_rt_before_syscall(struct nsp_rt_registers *registers);
void nsp_rt_after_syscall(struct nsp_rt_registers *registers);
void nsp_rt_modules_changed(void);
void nsp_rt_enter_cache(const struct nsp_rt_state *state);
void nsp_rt_stand_in(struct nsp_rt_registers *registers);
void nsp_rt_find_fde(struct nsp_rt_registers *registers);
void nsp_rt_capture(const struct nsp_rt_registers *registers, const struct nsp_rt_recipe *recipe,
                    uint64_t frame);

/* The calling thread's number, or 0 if it has not started. */
uint32_t nsp_rt_current_thread(void);

/* The calling thread's number, after starting it if need be; 0 if it cannot be traced. `parent` is
 * the thread that has just forked it, or 0. */
uint32_t nsp_rt_start_thread(uint32_t parent);

/* Writes a timed record for the calling thread. NSP_HOOK_END gives up its slot too. */
void nsp_rt_emit(uint32_t thread, uint32_t kind, uint32_t id, uint64_t frame);

/* A record for the calling thread to fill in, its site last; NULL if there is no room. */
struct nsp_rt_record *nsp_rt_reserve(uint32_t thread);

/* For the calling thread, as it starts. If they cannot be opened, its readings say so. */
void nsp_rt_open_counters(uint32_t thread, bool is_guest);

void nsp_rt_read_name(uint32_t thread);

/* Takes a bit from one of the pool's sets of buffers. UINT32_MAX if none will come. */
uint32_t nsp_rt_await_bit(uint64_t *set, uint32_t bits);

/* Waits until the recorder has dealt with `request`. False if it has gone. No signal handler may
 * run meanwhile. */
bool nsp_rt_ask(uint32_t thread, enum nsp_rt_request request, uint64_t address);

/* Programs test for clone3 with invalid arguments. */
static inline bool nsp_rt_has_clone_arguments(uint64_t address, uint64_t size)
{
    const uint64_t least_size = 64;
    return address >= NSP_PAGE && (int64_t)address > 0 && size >= least_size;
}

/* The mode that a call of prctl or seccomp would enter, or SECCOMP_MODE_DISABLED. libseccomp tests
 * for the second with invalid arguments. */
static inline int nsp_rt_seccomp_mode(uint32_t number, uint32_t first, uint64_t second,
                                      uint64_t third)
{
    if (number == SYS_prctl && first == PR_SET_SECCOMP)
        return second == SECCOMP_MODE_STRICT ? SECCOMP_MODE_STRICT
               : third                       ? SECCOMP_MODE_FILTER
                                             : SECCOMP_MODE_DISABLED;
    if (number == SYS_seccomp && first == SECCOMP_SET_MODE_STRICT && !(uint32_t)second && !third)
        return SECCOMP_MODE_STRICT;
    if (number == SYS_seccomp && first == SECCOMP_SET_MODE_FILTER && third)
        return SECCOMP_MODE_FILTER;
    return SECCOMP_MODE_DISABLED;
}

/* Sleeps a little, or until *word is no longer `value`. False if the recorder has gone. */
bool nsp_rt_wait(uint32_t *word, uint32_t value);
void nsp_rt_wake(uint32_t *word);

/* faults.c: makes the system call in the registers if it is an rt_sigaction for a fault, and sets
 * rcx to whether it did. */
void nsp_rt_sigaction(struct nsp_rt_registers *registers);

/* forks.c */

/* Before a fork, and in its child before that takes any block. */
void nsp_rt_find_torn_blocks(uint32_t thread);
void nsp_rt_cover_torn_blocks(void);

/* Until the end of the scope, for rare work that a forked child must not finish. Under seccomp it
 * does nothing. */
#define NSP_DEFER_SIGNALS()                                                                        \
    __attribute__((cleanup(nsp_rt_allow_signals), unused)) uint64_t signal_mask =                  \
        nsp_rt_defer_signals()
uint64_t nsp_rt_defer_signals(void);
void nsp_rt_allow_signals(const uint64_t *before);

#pragma GCC visibility pop

static inline struct nsp_rt_arena *nsp_rt_arena(void)
{
    return (struct nsp_rt_arena *)(nsp_rt_header.pool - NSP_IN_ARENA(pool));
}

static inline long nsp_rt_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static inline void nsp_rt_ring(uint32_t *bell)
{
    __atomic_fetch_add(bell, 1, __ATOMIC_SEQ_CST);
    nsp_rt_wake(bell);
}

static inline int64_t nsp_rt_room_of(uint64_t cursor)
{
    return (int64_t)cursor >> NSP_CURSOR_ROOM_SHIFT;
}

/* The link in the cursor's block. Reservations, even failed ones, do not change it. */
static inline uint64_t *nsp_rt_link_of(uint64_t cursor)
{
    int64_t end = (uint32_t)cursor + nsp_rt_room_of(cursor) * (int64_t)sizeof(struct nsp_rt_record);
    return (uint64_t *)(nsp_rt_header.pool +
                        ((uint32_t)end - (uint32_t)sizeof(struct nsp_rt_block)));
}

/* The slot that GS points to, which may be another thread's. */
static inline uint32_t nsp_rt_slot_number(void)
{
    uint64_t slots = (uint64_t)nsp_rt_arena()->local.slots;
    uint64_t number = (__builtin_ia32_rdgsbase64() - slots) / sizeof(struct nsp_rt_slot);
    return number < NSP_RT_THREADS ? (uint32_t)number : 0;
}

static inline void nsp_rt_use_slot(uint32_t thread)
{
    __builtin_ia32_wrgsbase64((uint64_t)&nsp_rt_arena()->local.slots[thread]);
}
