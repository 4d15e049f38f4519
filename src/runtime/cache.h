/* Shared by the files that serve translated code. They run on the thread's own small stack, with
 * all signals blocked, and with the GS base at its slot as the rest of the runtime expects. */
#pragma once

#include "runtime/cache_layout.h"
#include "runtime/runtime.h"

enum {
    RAX,
    RCX,
    RDX,
    RSP = 4,
    RSI = 6,
    RDI,
    R8,
    R9,
    R10,
    R11
};

enum {
    TRAP_FLAG = 0x100
};

#pragma GCC visibility push(hidden)

/* One of the ways back to the program. */
typedef const char *nsp_cache_way;

/* cache_routines.S */

extern char nsp_cache_header[];
extern uint64_t nsp_cache_scaled_doors, nsp_cache_first_thread[2];
extern const struct nsp_cache_row nsp_cache_rows[], nsp_cache_rows_end[];
extern const char nsp_cache_miss[], nsp_cache_call_miss[], nsp_cache_look_up[];
extern const char nsp_cache_catch[], nsp_cache_caught[];
extern const char nsp_cache_go_on[];        /* At the target, in translated code. */
extern const char nsp_cache_go_native[];    /* At the target itself. */
extern const char nsp_cache_go_to_kernel[]; /* With the system call at the target. */
extern const char nsp_cache_go_back[];      /* From a signal's handler. */

uint64_t nsp_cache_swap_trap_flag(uint64_t flag);
long nsp_cache_clone(const uint64_t registers[16], struct nsp_cache_thread *child);
_Noreturn void nsp_cache_exit(long status, uint64_t *word, uint64_t kept);
_Noreturn void nsp_cache_switch(struct nsp_cache_thread *self, nsp_cache_way way);
_Noreturn void nsp_cache_leave(const struct nsp_rt_state *state, uint64_t *word, uint64_t kept);

/* cache_log.c */

void nsp_cache_mark(struct nsp_cache_thread *self, uint8_t kind, uint16_t value, uint8_t done);

/* Between two pieces: takes a new log if it has none or a full one. False if none will come. */
bool nsp_cache_ready_log(struct nsp_cache_thread *self);

/* Goes on with the log that its slot's last call left, if any. */
void nsp_cache_reopen_log(struct nsp_cache_thread *self);

/* Hands its last log to the recorder. */
void nsp_cache_close_log(struct nsp_cache_thread *self);

/* cache_visits.c */

nsp_cache_way nsp_cache_visit(struct nsp_cache_thread *self);

/* Between two pieces. The second has the whole process run natively from now on. */
nsp_cache_way nsp_cache_resume(struct nsp_cache_thread *self);
nsp_cache_way nsp_cache_give_up(struct nsp_cache_thread *self, enum nsp_cache_gap gap);

/* As the last, for a caller that has its own way back. */
void nsp_cache_stop(struct nsp_cache_thread *self, enum nsp_cache_gap gap);

/* Points the GS base back to the thread's struct, and returns `way`. */
nsp_cache_way nsp_cache_take(struct nsp_cache_thread *self, nsp_cache_way way);

enum nsp_cache_gap nsp_cache_ask(uint32_t thread, struct nsp_cache_request request);

/* Has each thread make a visit at its next check, and so leave the code that it is in. */
void nsp_cache_recall_threads(void);

/* Forgets all translated code, in a process that is new. */
void nsp_cache_empty(void);

/* Fails, and sets the gap, only for a process in another's memory that has waited long. It may have
 * stopped the holder, as a leak checker does. */
bool nsp_cache_lock(void);
void nsp_cache_unlock(void);

/* cache_syscalls.c */

void nsp_cache_watch_syscalls(void);

/* After these, translated code could not run, or could not ask for more. */
enum nsp_cache_gap nsp_cache_find_obstacle(const uint64_t *registers);

/* For those that change handlers, mappings or sequences. The second sets `*waited` if it did. */
bool nsp_cache_must_make(const uint64_t *registers);
long nsp_cache_make(const uint64_t *registers, bool *waited);

/* Returns whether the rest of the runtime must hear how it ends. */
bool nsp_cache_announce(const uint64_t *registers);

/* NULL if all are in use. The second returns its word in the set of used ones. */
struct nsp_cache_thread *nsp_cache_take_thread(void);
uint64_t *nsp_cache_word_of(const struct nsp_cache_thread *thread, uint64_t *bit);

nsp_cache_way nsp_cache_syscall(struct nsp_cache_thread *self);
nsp_cache_way nsp_cache_start_child(struct nsp_cache_thread *self, uint64_t stack);

/* cache_signals.c */

struct nsp_signal_frame;
nsp_cache_way nsp_cache_signal(struct nsp_cache_thread *self, int number,
                               struct nsp_signal_frame *frame, uint64_t handler);

void nsp_cache_die_natively(int number, const struct nsp_signal_frame *frame);

/* Stand in for the system calls of those names. The first needs room for a new handler. */
bool nsp_cache_can_catch(void);
long nsp_cache_sigaction(const uint64_t *registers);
nsp_cache_way nsp_cache_sigreturn(struct nsp_cache_thread *self);

/* So that a crash is logged up to its very instruction. */
void nsp_cache_catch_faults(void);

/* Gives the kernel the program's own handlers. */
void nsp_cache_restore_handlers(void);

/* cache_native.c */

/* For the hooks of those names. */
void nsp_cache_enter(const struct nsp_rt_state *state);
void nsp_cache_stand_in(struct nsp_rt_registers *theirs);

/* From the call that --under names. The second has doors watch for that, from this rsp on. */
bool nsp_cache_has_returned(const struct nsp_cache_thread *self);
void nsp_cache_watch_stack(struct nsp_cache_thread *self, uint64_t rsp);

/* Where the program's instruction at `address` runs. */
uint64_t nsp_cache_native_address(uint64_t address);

/* Goes on at the target, and gives up the struct. */
_Noreturn void nsp_cache_run_natively(struct nsp_cache_thread *self);

#pragma GCC visibility pop

static inline struct nsp_cache *nsp_cache(void)
{
    struct nsp_cache *cache = (struct nsp_cache *)nsp_cache_header;
    __asm__("" : "+r"(cache)); /* It is far larger than the header that the compiler knows of. */
    return cache;
}
