/* The memory in which a process runs translated code, for --instructions. It is private to the
 * process, and the recorder writes it through /proc.
 *
 * Translated code keeps the cursor of its thread's log in r11, and finds the rest of struct
 * nsp_cache_thread at the GS base. Each block adds one byte to the log as it begins. */
#pragma once

#include "runtime/layout.h"

/* A log byte holds the number of its block's instructions, and these. */
#define NSP_LOG_BRANCHES 0x80
#define NSP_LOG_TAKEN 0x40
#define NSP_LOG_COUNT 0x3f

/* Or it is this and six bits of the number of a place, which a door logs in four bytes, the lowest
 * first, or in eight if it must. */
#define NSP_LOG_PLACE 0x40

/* Offsets in struct nsp_cache_log, and how far each part fills before the next is taken. The slack
 * is for what can be added between two ticks. */
#define NSP_LOG_MARKS 0x1e000
#define NSP_LOG_SIZE 0x20000
#define NSP_LOG_BYTES_FULL (NSP_LOG_MARKS - 0x2800)
#define NSP_LOG_MARKS_FULL (NSP_LOG_SIZE - 0x100)
#define NSP_TICK_BYTES 2048

#define NSP_MARK_TIME 1
#define NSP_MARK_SYSCALL 2 /* As TIME, just before one. */
#define NSP_MARK_HELD 3   /* As TIME. Since the last mark the thread has waited for the recorder. */
#define NSP_MARK_BREAK 4  /* This and those after it end a piece. */
#define NSP_MARK_SIGNAL 5 /* `value` is its number. */
#define NSP_MARK_GAP 6    /* `value` is an enum nsp_cache_gap. */
#define NSP_MARK_RETURNED 7 /* The call that --under names has ended. */

/* Offsets in struct nsp_cache_thread. A register's slot is at 8 times its number. */
#define NSP_CACHE_TARGET 128
#define NSP_CACHE_CURSOR 136
#define NSP_CACHE_FLOOR 144
#define NSP_CACHE_MARKS 152
#define NSP_CACHE_LIMIT 160
#define NSP_CACHE_MINUS_LIMIT 168
#define NSP_CACHE_RESUME 176
#define NSP_CACHE_STATUS 184
#define NSP_CACHE_LOG 192
#define NSP_CACHE_MARKS_FULL 200
#define NSP_CACHE_SELF 208
#define NSP_CACHE_FLAGS 216
#define NSP_CACHE_MASK 224
#define NSP_CACHE_REASON 232
#define NSP_CACHE_SEQUENCE 240
#define NSP_CACHE_TOLD_LOADER 256
#define NSP_CACHE_THREAD_SIZE 8192

/* Why a thread leaves translated code for the runtime. */
#define NSP_VISIT_MISS 0      /* The table of jumps has no door for the target. */
#define NSP_VISIT_CALL_MISS 1 /* Nor has that of calls. */
#define NSP_VISIT_UNLINKED 2  /* A direct branch leads to code that was not translated. */
#define NSP_VISIT_STALE 3     /* The code at the target has changed. */
#define NSP_VISIT_FULL 4
#define NSP_VISIT_SYSCALL 5
#define NSP_VISIT_START 6
#define NSP_VISIT_LOADER 7 /* It is at the loader's notice of a new library. */
#define NSP_VISIT_REMAP 8  /* Only as a request: the mappings from `address` to `end` change. */

/* How a row says what the program's state is. The low 16 bits are the registers whose values are in
 * their slots. */
#define NSP_ROW_PC_IN_RAX (1 << 16) /* The row's address is added to this, or to the next. */
#define NSP_ROW_PC_IN_TARGET (1 << 17)
#define NSP_ROW_CURSOR_IN_SLOT (1 << 18)
#define NSP_ROW_UNLOG (1 << 19)          /* The last log byte is of a block that is not finished. */
#define NSP_ROW_STATUS_IN_SLOT (1 << 20) /* As lahf and seto leave the flags. */
#define NSP_ROW_PUSHED (1 << 21)         /* rsp is 8 lower than the program's. */
#define NSP_ROW_RCX_IS_PC (1 << 22)
#define NSP_ROW_AT_SYSCALL (1 << 23) /* If rcx is not 0, it has run and is to run again. */
#define NSP_ROW_DONE_SHIFT 24        /* Instructions that have run but are in no log byte. */

#define NSP_CACHE_SYSCALLS 512
#define NSP_CACHE_DOOR_SLOTS 0x10000 /* By the low 16 bits of an address. */

/* Offsets in struct nsp_cache, which the routines reach from their own address. */
#define NSP_CACHE_JUMP_DOORS 0x80000
#define NSP_CACHE_WATCHED 0x10000
#define NSP_CACHE_ALIGNMENT 0x80000

#ifndef __ASSEMBLER__

enum {
    NSP_CACHE_THREADS = 896, /* Live at once, in all processes. */
    /* Logs take the place of the pool's last blocks. */
    NSP_CACHE_LOGS = NSP_CACHE_THREADS + 64,
    NSP_CACHE_FIRST_LOG =
        NSP_RT_BLOCKS - NSP_CACHE_LOGS * (NSP_LOG_SIZE / sizeof(struct nsp_rt_block)),
    NSP_CACHE_HANDLERS = 1024,
    NSP_CACHE_RANGES = 1024,
    NSP_CACHE_STORES = 4096,
    NSP_CACHE_MOVES = 1 << 20,
    NSP_CACHE_CODE = 192 << 20,
    NSP_CACHE_ROWS = 16 << 20,
};

/* Why a process runs on natively. */
enum nsp_cache_gap {
    NSP_GAP_NONE,
    NSP_GAP_UNRECORDED,
    NSP_GAP_UNKNOWN_INSTRUCTION,
    NSP_GAP_TAKES_OVER, /* The clock, the GS base, the trap flag or a shadow stack. */
    NSP_GAP_SECCOMP,
    NSP_GAP_CACHE_FULL,
    NSP_GAP_THREADS,
    NSP_GAP_HANDLERS,
    NSP_GAP_UNREADABLE,
    NSP_GAP_UNSEEN_CHANGES,
    NSP_GAP_SEQUENCES,
    NSP_GAP_STOPPED,
    NSP_GAP_NOT_CODE, /* Only the one thread leaves, and only to fault. */
    NSP_GAPS
};

struct nsp_cache_mark {
    uint64_t ticks;
    uint32_t bytes; /* How many come before it. */
    uint16_t value;
    uint8_t done; /* Instructions after those bytes, if it ends a piece. */
    uint8_t kind; /* Written last. */
};

/* The recorder zeroes the bytes and marks, so that it can find their ends if the thread dies. */
struct nsp_cache_log {
    uint8_t bytes[NSP_LOG_MARKS];
    struct nsp_cache_mark marks[(NSP_LOG_SIZE - NSP_LOG_MARKS) / sizeof(struct nsp_cache_mark)];
};

static inline struct nsp_cache_log *nsp_cache_log(struct nsp_rt_pool *pool, uint32_t number)
{
    return (struct nsp_cache_log *)&pool->blocks[NSP_CACHE_FIRST_LOG] + number;
}

/* What the program's state is at each instruction from `offset` up to the next row's. */
struct nsp_cache_row {
    uint32_t offset; /* In struct nsp_cache. */
    uint32_t state;
    uint64_t address;
};

struct nsp_cache_range {
    uint64_t start, end;
};

/* Where an instruction runs that has made way for a hook. */
struct nsp_cache_move {
    uint64_t address, instead;
};

struct nsp_cache_thread {
    uint64_t registers[16];
    uint64_t target; /* The program's rip. */
    uint8_t *cursor;
    uint64_t floor; /* For doors to see that the call has ended. */
    struct nsp_cache_mark *marks;
    uint64_t limit, minus_limit; /* Of the cursor, for the next tick. */
    uint64_t resume, status;
    struct nsp_cache_log *log;
    uint64_t marks_full; /* An offset in the log; 0 to force a visit. */
    uint64_t self;
    uint64_t flags, mask; /* The program's, during a visit. */
    uint64_t reason;
    uint64_t *sequence;                 /* The rseq_cs of its restartable sequences, or else: */
    uint64_t unsequenced;               /* Never 0. */
    uint8_t told_loader;                /* Its last visit was an NSP_VISIT_LOADER. */
    uint32_t number;                    /* Of its slot. */
    uint8_t is_guest;                   /* A process of its own in its parent's memory. */
    uint8_t is_lent;                    /* Its parent waits, and gives this struct back. */
    uint64_t frame;                     /* Its rsp at the entry of the call that --under names. */
    struct nsp_cache_range other_stack; /* For handlers, as of its last signal. */
    _Alignas(16) uint8_t stack[NSP_CACHE_THREAD_SIZE - 304];
};

/* Opens the runtime's code. Each is an offset in it. */
struct nsp_cache_header {
    uint32_t hooks; /* The struct nsp_rt_header. */
    uint32_t visit, miss, call_miss, tick, syscall, enter, stand_in;
};

/* One thread at a time asks, and then makes the stores: the kernel's would not be atomic. */
struct nsp_cache_request {
    uint64_t address, end;
    uint64_t reason;
    uint64_t has_forked; /* Since the last one. */
};

struct nsp_cache_answer {
    uint32_t gap; /* enum nsp_cache_gap */
    uint32_t row_count, store_count;
    uint32_t used;  /* The offset at which its code ends. */
    uint64_t stamp; /* Names its contents, so that a forked copy can be known; 0 if it is empty. */
    uint64_t forgets; /* The recorder knows none of the code, so no door may lead there. */
    struct nsp_cache_store {
        uint32_t offset, size; /* 4 or 8. */
        uint64_t value;
    } stores[NSP_CACHE_STORES];
};

/* Stands in for a signal's handler, so that the kernel keeps track of which that is. */
struct __attribute__((packed)) nsp_cache_thunk {
    uint8_t load[2]; /* movabs $handler, %r9 */
    uint64_t handler;
    uint8_t jump; /* jmp */
    int32_t distance;
    uint8_t hides_info; /* The action has SA_SIGINFO only for the runtime's sake. */
};

struct nsp_cache {
    uint8_t runtime[NSP_CACHE_WATCHED];
    uint8_t watched[NSP_CACHE_SYSCALLS]; /* Those that need a visit. */
    uint32_t lock, gap, has_forked;
    uint32_t row_count, thunk_count;
    uint32_t is_partial; /* Only the calls that --under names run here, and these are for that. */
    uint32_t process;    /* The number of the one whose code it holds. */
    uint32_t is_retired; /* It has a gap, and the program has its own handlers back. */
    uint64_t move_count;
    int64_t sequence_offset; /* Of each thread's rseq_cs from its FS base, or 0. */
    uint64_t used_threads[NSP_CACHE_THREADS / 64];
    struct nsp_cache_request request;
    struct nsp_cache_answer answer;
    /* Those with translated code. If they are too many, the last is all memory. */
    struct nsp_cache_ranges {
        uint64_t count;
        struct nsp_cache_range items[NSP_CACHE_RANGES];
    } ranges;
    _Alignas(NSP_PAGE) struct nsp_cache_thunk thunks[NSP_CACHE_HANDLERS];
    _Alignas(NSP_CACHE_ALIGNMENT) uint64_t jump_doors[NSP_CACHE_DOOR_SLOTS];
    uint64_t call_doors[NSP_CACHE_DOOR_SLOTS];
    uint8_t code[NSP_CACHE_CODE];
    struct nsp_cache_row rows[NSP_CACHE_ROWS];
    struct nsp_cache_move moves[NSP_CACHE_MOVES]; /* By address. */
    struct nsp_cache_thread threads[NSP_CACHE_THREADS];
};

#define NSP_IN_CACHE(field) offsetof(struct nsp_cache, field)

#define NSP_SHARED(type, field, offset)                                                            \
    _Static_assert(offsetof(struct type, field) == (offset), "shared with assembly")
NSP_SHARED(nsp_cache, jump_doors, NSP_CACHE_JUMP_DOORS);
NSP_SHARED(nsp_cache_thread, target, NSP_CACHE_TARGET);
NSP_SHARED(nsp_cache_thread, cursor, NSP_CACHE_CURSOR);
NSP_SHARED(nsp_cache_thread, floor, NSP_CACHE_FLOOR);
NSP_SHARED(nsp_cache_thread, marks, NSP_CACHE_MARKS);
NSP_SHARED(nsp_cache_thread, limit, NSP_CACHE_LIMIT);
NSP_SHARED(nsp_cache_thread, minus_limit, NSP_CACHE_MINUS_LIMIT);
NSP_SHARED(nsp_cache_thread, resume, NSP_CACHE_RESUME);
NSP_SHARED(nsp_cache_thread, status, NSP_CACHE_STATUS);
NSP_SHARED(nsp_cache_thread, log, NSP_CACHE_LOG);
NSP_SHARED(nsp_cache_thread, marks_full, NSP_CACHE_MARKS_FULL);
NSP_SHARED(nsp_cache_thread, self, NSP_CACHE_SELF);
NSP_SHARED(nsp_cache_thread, flags, NSP_CACHE_FLAGS);
NSP_SHARED(nsp_cache_thread, mask, NSP_CACHE_MASK);
NSP_SHARED(nsp_cache_thread, reason, NSP_CACHE_REASON);
NSP_SHARED(nsp_cache_thread, sequence, NSP_CACHE_SEQUENCE);
NSP_SHARED(nsp_cache_thread, told_loader, NSP_CACHE_TOLD_LOADER);
NSP_SHARED(nsp_cache_mark, kind, 15);
#undef NSP_SHARED
_Static_assert(sizeof(struct nsp_cache_thread) == NSP_CACHE_THREAD_SIZE, "its stack ends there");
_Static_assert(sizeof(struct nsp_cache_log) == NSP_LOG_SIZE, "whole blocks");
_Static_assert(NSP_CACHE_LOGS == 64 * sizeof((struct nsp_rt_pool *)0)->free_logs / 8,
               "a bit for each");

#endif
