/* The memory that a traced process shares with its hooks and with the recorder.
 *
 *     struct nsp_rt_arena     private, copied by fork        struct nsp_rt_image
 *                             private, wiped by fork         struct nsp_rt_local
 *                             shared by the whole recording  struct nsp_rt_pool
 *
 * A thread's GS base points to its slot in the wiped part, whose cursor points into a block of the
 * pool. Its blocks form a chain, which the recorder follows and gives back. Any traced process can
 * scribble on the pool, so neither side takes an address or an unchecked index from it. */
#pragma once

/* The top four bits of a record's `site`. The low 28 hold what is named first. */
#define NSP_HOOK_WORD 0  /* number, from 1: `frame` is a value, `time` half its capture's frame. */
#define NSP_HOOK_EXIT 1  /* A `ret` is about to run. */
#define NSP_HOOK_ENTER 2 /* function, or probe: its `frame` is the stack pointer. */
#define NSP_HOOK_COUNT 3 /* function: a leaf that is not timed. No time. */
#define NSP_HOOK_ENTER_BY_JUMP 4  /* function: reached by a direct tail jump. */
#define NSP_HOOK_COUNT_AND_EXIT 5 /* function: likewise, but a counted leaf. */
#define NSP_HOOK_JUMP 6           /* target address: an indirect jump that may be a tail call. */
#define NSP_HOOK_JUMP_OUT 7       /* target address: a tail jump to another module. No time. */
#define NSP_HOOK_RETURNED 8       /* A call has returned: nothing at or below `frame` is open. */
/* Or, with a place: the thread is now in that loop of its function, or in none. */
#define NSP_HOOK_WAITED 9   /* The thread spent `frame` ticks on the recorder's business. */
#define NSP_HOOK_FORK 10    /* lineage: a child is about to inherit the open frames. */
#define NSP_HOOK_END 11     /* 0 if the thread ends; 1 if its process does, with status `frame`. */
#define NSP_HOOK_CAPTURE 12 /* function: words follow, and then its entry or exit. */
#define NSP_HOOK_JUMP_AT_ONCE 13 /* As JUMP, but so soon after the entry that it has no time. */
#define NSP_HOOK_GONE 14   /* The call at `frame`, which left by a jump, has ended at some time. */
#define NSP_HOOK_SWITCH 15 /* The thread is about to move to another stack. No time. */
#define NSP_HOOK_SHIFT 28
#define NSP_HOOK_ID_MASK 0x0fffffff
/* Added to the function of an entry that has the frame and the return address of the last JUMP_OUT.
 */
#define NSP_HOOK_SAME_RETURN 0x08000000
/* Added to the function of a capture that precedes an exit. */
#define NSP_HOOK_OF_RESULT 0x08000000
/* The id of an NSP_HOOK_WAITED that follows records which the thread has dropped. */
#define NSP_HOOK_AFTER_LOSS 1
/* Added to the number of a full log (cache_layout.h), as the id of an NSP_HOOK_WAITED. */
#define NSP_HOOK_FIRST_LOG 2
/* The whole site of a record whose `frame` is a probe's datum or a call's argument. They are
 * reserved with the record of that probe or entry, straight before it. Any others pad the end of a
 * block. */
#define NSP_HOOK_DATUM 0x08000000
/* What a hook with data has below its return address: its words, and below their room, 8 for each
 * of its records. */
#define NSP_DATA_ROOM (8 * 12 + 8)
/* Whole sites, with no time. The thread has made iterations of its innermost loop, whose count is
 * where the time would be. With the second, it has since left that loop by a jump. */
#define NSP_HOOK_ITERATIONS 0xf0001000
#define NSP_HOOK_ITERATIONS_LEFT 0xf0001001
/* The site of a record whose `frame` is the value of a hardware counter, and whose `time` is the
 * low half of the nanoseconds for which that has had no register. The counter's number is added. */
#define NSP_HOOK_READING 0x04000000
#define NSP_READING_FAILED 0x10

/* A cursor is `room << 52 | sequence << 32 | offset in the pool`. One xadd of NSP_CURSOR_STEP
 * reserves a record and turns negative if there was no room, so a signal cannot come between. */
#define NSP_CURSOR_ROOM_SHIFT 52
#define NSP_CURSOR_STEP 0xfff0000000000010

#define NSP_SLOT_OWNER 0
#define NSP_SLOT_CURSOR 8
#define NSP_SLOT_JUMPED 16
#define NSP_SLOT_JUMPED_FOR 24
#define NSP_SLOT_ENTRY_MARK 32
#define NSP_SLOT_CALLED 48

/* In the code that calls a routine: lea, push and call. */
#define NSP_HOOK_ARGUMENT_END 10
#define NSP_HOOK_SIZE 15
#define NSP_HOOK_CALL_SIZE (NSP_HOOK_SIZE - NSP_HOOK_ARGUMENT_END)
#define NSP_HOOK_SAVED 32 /* What a routine pushes first: rax, rcx, rdx and the flags. */

/* They stand in for that many handlers of faults. */
#define NSP_FAULT_THUNKS 32
#define NSP_FAULT_THUNK_SIZE 16

/* Hooks keep clear of the 128 bytes below the stack pointer, which belong to the program. */
#define NSP_RED_ZONE 128

#ifndef __ASSEMBLER__

#include <stddef.h>
#include <stdint.h>

enum {
    NSP_PAGE = 4096,
    NSP_RT_THREADS = 16384,  /* Live at once, in all processes. Number 0 means none. */
    NSP_RT_BACKLOG = 512,    /* Full blocks that may await the recorder. */
    NSP_RT_HELD_BACK = 1024, /* Blocks that may be withheld because a record is still unwritten. */
    NSP_RT_BLOCKS = NSP_RT_THREADS + NSP_RT_BACKLOG + NSP_RT_HELD_BACK,
    NSP_RT_BLOCK_RECORDS = 511,
    NSP_RT_REGIONS = 4096, /* Patched modules in one process. */
    NSP_RT_NAME_SIZE = 16,
    NSP_RT_COUNTERS = 12, /* In hardware. */
};

/* The frame address is where the function's return address lies. */
struct nsp_rt_record {
    uint64_t frame; /* 48 bits, under bits 0 to 15 of the time stamp. */
    uint32_t time;  /* Bits 16 to 47 of the time stamp. */
    uint32_t site;  /* Written last: 0 until the record is whole. */
};
#define NSP_RECORD_MASK UINT64_C(0xffffffffffff)

/* A link holds the next block's number, or until then this value, which no other link has: a writer
 * that a signal delayed cannot link to a block that has been reused meanwhile. */
static inline uint64_t nsp_rt_unlinked(uint32_t thread, uint32_t sequence)
{
    return UINT64_C(1) << 63 | (uint64_t)thread << 32 | sequence;
}

struct nsp_rt_block {
    _Alignas(16) uint64_t link;
    _Alignas(16) struct nsp_rt_record records[NSP_RT_BLOCK_RECORDS];
};

enum nsp_rt_request {
    NSP_REQUEST_EXEC = 1,        /* About to exec: hold me. */
    NSP_REQUEST_EXEC_PRIVILEGED, /* About to exec a set-id program, at path `address`. */
    NSP_REQUEST_EXEC_FAILED,     /* Let go again. */
    NSP_REQUEST_MODULES,         /* The loader has added or removed libraries. */
    NSP_REQUEST_GIVE_UP,         /* About to forbid rdtsc or take the GS base: say so. */
    NSP_REQUEST_TRANSLATE,       /* Answer the request in its struct nsp_cache. */
    NSP_REQUEST_CLIP,            /* Answer the struct nsp_clip_request at `address`. */
};

enum nsp_rt_turn {
    NSP_TURN_DONE,
    NSP_TURN_RECORDER,
    NSP_TURN_MAP, /* The thread maps `size` bytes for code at `address`, and stores the result. */
};

struct nsp_rt_mailbox {
    uint32_t turn; /* A futex: enum nsp_rt_turn. */
    uint32_t request;
    uint32_t tid;
    uint64_t address, size;
};

/* What a thread says of itself. Ids are those of its own pid namespace. */
struct nsp_rt_thread {
    _Alignas(64) uint64_t link; /* To its first block. */
    uint32_t started;           /* Set once the fields below are filled. */
    uint32_t pid, tid;          /* 0 if seccomp kept it from asking. */
    uint32_t process;           /* Numbers its address space. */
    uint32_t image;             /* Numbers the exec that its process descends from. */
    uint32_t lineage;           /* The NSP_HOOK_FORK whose frames it inherits, or 0, */
    uint32_t parent;            /* and the thread that recorded it. */
    uint32_t foreign;           /* Its pid namespace is not the recorder's. */
    uint32_t is_guest;          /* It runs in its parent's memory, as after vfork. */
    uint32_t cpu;               /* Where it filled its last block. */
    char name[NSP_RT_NAME_SIZE];
    uint32_t log;        /* The number of the one that it fills, plus 1; or 0. */
    uint32_t is_losing;  /* It has dropped a record, and has yet to mark the place. */
    uint32_t has_forked; /* Under seccomp, where its child cannot cover torn blocks. */
    uint64_t dropped;    /* Hooks that found no room. */
    struct nsp_rt_mailbox mailbox;
};

struct nsp_rt_pool {
    /* A robust futex that holds the recorder's id while it serves. The kernel clears that if the
     * recorder dies. */
    _Alignas(64) uint32_t recorder;
    /* Futexes, each bumped to wake its waiters. */
    _Alignas(64) uint32_t request_bell, drain_bell, supply_bell;
    uint32_t starving;  /* A thread waits for a block or, if attached, drops its records. */
    uint32_t exhausted; /* No block will come: drop and count. */
    uint32_t serial;    /* The last process or lineage number given out. */
    /* What attached processes, which never wait, have done. */
    uint32_t loads, execs;
    uint64_t lost;         /* By threads that have no number. */
    uint64_t missed_calls; /* That were to run translated. */
    /* Sets, one bit for each. */
    _Alignas(64) uint64_t free_blocks[NSP_RT_BLOCKS / 64];
    _Alignas(64) uint64_t free_logs[15];
    _Alignas(64) uint64_t free_threads[NSP_RT_THREADS / 64];
    uint64_t busy_threads[NSP_RT_THREADS / 64];   /* Have something for the drain. */
    uint64_t asking_threads[NSP_RT_THREADS / 64]; /* Have a request. */
    _Alignas(NSP_PAGE) struct nsp_rt_thread threads[NSP_RT_THREADS];
    /* Those that each thread has not handed in. They lie as its slot does, so GS reaches them. */
    struct {
        _Alignas(64) uint64_t count;
    } iterations[NSP_RT_THREADS];
    struct nsp_rt_block blocks[NSP_RT_BLOCKS];
};

#define NSP_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define NSP_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

static inline void nsp_rt_set_bit(uint64_t *set, uint32_t number)
{
    uint64_t *word = &set[number / 64];
    __atomic_fetch_or(word, UINT64_C(1) << number % 64, __ATOMIC_SEQ_CST);
}

/* Slot N belongs to thread N. Slot 0 has no owner, and is where GS points at first. */
struct nsp_rt_slot {
    /* The complement of the FS base, so that 0 matches no thread. New threads inherit GS. */
    _Alignas(64) uint64_t owner;
    uint64_t cursor;
    uint64_t jumped;     /* The frame of a tail jump whose end no hook has seen yet, or 0, */
    uint64_t jumped_for; /* and the return address that was in it. */
    uint32_t entry_mark; /* NSP_HOOK_SAME_RETURN if that jump was to untraced code, else 0. */
    uint32_t tid;
    uint32_t held; /* The recorder holds this thread for an exec. */
    uint32_t salt; /* Makes its links differ from those of earlier threads with its number. */
    /* Equals `jumped` if that is a library call, whose end a hook is sure to see. */
    uint64_t called;
};

struct nsp_rt_local {
    _Alignas(NSP_PAGE) struct nsp_rt_slot slots[NSP_RT_THREADS];
    uint32_t process;                          /* 0 until the first thread starts. */
    uint64_t taken_blocks[NSP_RT_BLOCKS / 64]; /* By any of its threads, at any time. */
    /* Its parent's, which may still be in use here. */
    uint64_t barred_threads[NSP_RT_THREADS / 64];
    uint64_t mapped_blocks[NSP_RT_BLOCKS / 64]; /* A hint: those whose pages it has touched. */
    /* The threads that were there at an attach, if seccomp keeps them from asking who they are. */
    uint32_t introduction_count;
    struct nsp_rt_introduction {
        uint64_t fs_base;
        uint64_t tid;
    } introductions[NSP_RT_THREADS];
    uint64_t counter_pages[NSP_RT_THREADS][NSP_RT_COUNTERS]; /* Their addresses, then zeros. */
    /* Unwind descriptions made on demand. An unwinder is done with one before it asks again. */
    uint32_t next_description;
    _Alignas(64) uint8_t descriptions[256][64];
};

/* The trampolines of one module. The recorder keeps this table here so that fork copies it. */
struct nsp_rt_region {
    uint64_t address, size;
    uint64_t bias;            /* The module's load bias. */
    uint64_t code, code_size; /* Where its patched code lies. */
    uint32_t module;          /* The recorder's number for it, or one of the two below. */
    uint32_t generation;      /* Of the module's plan. */
    uint32_t loaded;          /* 0 once the module has gone and the region can serve again. */
    uint32_t origins; /* The offset of its struct nsp_rt_origin table, which follows the code. */
    /* Its struct nsp_rt_exit table comes next, and then the addresses of the semaphores. */
    uint32_t origin_count, exit_count, semaphore_count;
};

#define NSP_REGION_RETIRED UINT32_MAX /* Nothing leads into it, but threads may still be there. */
#define NSP_REGION_SPARE (UINT32_MAX - 1) /* It can serve any module. */

/* The module is within 2 GB of its region, so the low half of a link-time address is enough. */
static inline uint64_t nsp_rt_module_address(const struct nsp_rt_region *region, uint32_t half)
{
    return region->address + (uint64_t)(int32_t)(half + (uint32_t)(region->bias - region->address));
}

/* A branch from a region into its module. */
struct nsp_rt_exit {
    uint32_t field;   /* An offset in the region. */
    uint32_t address; /* The low half of where it would lead in the unpatched module. */
};

enum nsp_origin_kind {
    NSP_ORIGIN_COPY, /* Instructions as long as their originals, that run on into the next row. */
    NSP_ORIGIN_HOOK, /* lea, push and call, of 5 bytes each. */
    NSP_ORIGIN_STACK_0, /* Code that stands for one instruction, with rsp as it was there, */
    NSP_ORIGIN_STACK_8, /* or this many bytes lower. */
    NSP_ORIGIN_STACK_128,
    NSP_ORIGIN_STACK_136,
};

/* In place of an address: the code stands for the first instruction of some function. */
#define NSP_ORIGIN_ANY_ENTRY 0

/* Where the trampoline code from `start` to the next row came from. */
struct nsp_rt_origin {
    uint32_t start : 29; /* An offset in the region. */
    uint32_t kind : 3;   /* enum nsp_origin_kind */
    uint32_t address;    /* The low half of a link-time address. */
};

/* A group that each thread opens for itself. */
struct nsp_rt_counters {
    uint32_t count;
    struct nsp_rt_event {
        uint64_t words[9]; /* The start of a struct perf_event_attr. */
    } events[NSP_RT_COUNTERS];
};

struct nsp_rt_settings {
    uint64_t cookie;          /* Lets the recorder know its own processes. */
    uint32_t number;          /* Of this image. */
    uint32_t off;             /* Record nothing. */
    uint32_t confined;        /* Under seccomp: make no system call that can be avoided. */
    uint32_t foreign;         /* In a pid namespace other than the recorder's. */
    uint32_t pid;             /* This process's, or 0 if seccomp kept it from asking. */
    uint32_t only_pid;        /* If not 0, other processes are not followed. */
    uint32_t reads_strings;   /* Any filter that it inherited allows the system calls for that. */
    uint32_t attached;        /* Never wait for the recorder. */
    uint32_t handles_faults;  /* It has asked for a userfaultfd. */
    uint32_t has_torn_blocks; /* A child must look for NSP_BLOCK_TORN and NSP_BLOCK_IN_HAND. */
    uint64_t debug_slot;      /* Where the loader leaves the address of its r_debug, or 0. */
    uint64_t last_library;    /* The last link_map that the recorder has seen, or 0. */
    struct nsp_rt_counters counters;
    uint64_t enter_cache, stand_in; /* The addresses of those functions in cache_native.c. */
    uint64_t cache;                 /* That of the struct nsp_cache that holds them. */
};

/* Added to the number of the thread that last took a block. */
enum {
    NSP_BLOCK_TORN = NSP_RT_THREADS,       /* At its last fork, a record there was unfinished. */
    NSP_BLOCK_IN_HAND = NSP_RT_THREADS * 2 /* It is about to write the link. */
};

struct nsp_rt_image {
    _Alignas(NSP_PAGE) struct nsp_rt_settings settings;
    uint32_t region_count; /* Written after the entry. */
    struct nsp_rt_region regions[NSP_RT_REGIONS];
    uint32_t lineage[NSP_RT_THREADS]; /* Each thread's latest NSP_HOOK_FORK, */
    uint8_t copies[NSP_RT_THREADS];   /* and whether that child has memory of its own. */
    uint16_t block_uses[NSP_RT_BLOCKS];
    uint32_t covered_count;
    uint64_t covered_blocks[NSP_RT_BLOCKS / 64]; /* In their place, it has memory of its own. */
    uint64_t fault_handlers[NSP_FAULT_THUNKS];
};

struct nsp_rt_arena {
    struct nsp_rt_image image;
    struct nsp_rt_local local;
    struct nsp_rt_pool pool;
};

#define NSP_IN_ARENA(field) offsetof(struct nsp_rt_arena, field)
#define NSP_SLOT_ITERATIONS (NSP_IN_ARENA(pool.iterations) - NSP_IN_ARENA(local.slots))
_Static_assert(sizeof(struct nsp_rt_slot) == 64, "as far apart as the counts of iterations");

/* The program's registers, as hooks.S stacks them. */
struct nsp_rt_registers {
    uint64_t rdi, rsi, r8, r9, r10, r11, flags, rdx, rcx, rax;
};

/* All of a thread's state but its vectors, as `enter_cache` pushes it. */
struct nsp_rt_state {
    uint64_t registers[16]; /* By their numbers. */
    uint64_t flags, rip;
};

enum nsp_rt_source {
    NSP_FROM_CONSTANT, /* The operand is the word, */
    NSP_FROM_REGISTER, /* its offset in struct nsp_rt_registers, */
    NSP_FROM_VECTOR,   /* the number of an xmm register, */
    NSP_FROM_STACK,    /* or its distance above the frame address. */
    NSP_FROM_X87,      /* Two words: st0. */
};

enum {
    NSP_RT_LONGEST_STRING = 64,
    NSP_RT_WHOLE_STRING = 0x80,
};

struct nsp_rt_fetch {
    uint64_t operand;
    uint32_t source; /* enum nsp_rt_source */
    uint16_t size;
    /* More words follow: a length, plus NSP_RT_WHOLE_STRING if a NUL came next; and the bytes. */
    uint16_t is_string;
};

/* Which words a capture records. */
struct nsp_rt_recipe {
    uint32_t site; /* Of its NSP_HOOK_CAPTURE record. */
    uint32_t count;
    struct nsp_rt_fetch fetches[];
};

/* The routines in hooks.S, in the order of the header's table. */
enum nsp_rt_routine {
    NSP_RT_TIMED,
    NSP_RT_UNTIMED,
    NSP_RT_EXIT,
    NSP_RT_EXIT_AND_RETURN,
    NSP_RT_JUMP,
    NSP_RT_JUMP_OUT,
    NSP_RT_JUMP_AT_ONCE,
    NSP_RT_RETURNED,
    NSP_RT_BEFORE_SYSCALL,
    NSP_RT_AFTER_SYSCALL,
    NSP_RT_MODULES_CHANGED,
    NSP_RT_FIND_FDE,
    NSP_RT_LIBRARY_ENTRY,
    NSP_RT_LIBRARY_RETURN,
    NSP_RT_CAPTURE,
    NSP_RT_CAPTURE_RETURNED,
    NSP_RT_TIMED_WITH_DATA,
    NSP_RT_SHIELD_XMM, /* These are in shields.S. */
    NSP_RT_SHIELD_YMM,
    NSP_RT_SHIELD_ZMM,
    NSP_RT_PLACE,
    NSP_RT_HAND_IN,
    NSP_RT_ITERATE,
    NSP_RT_BLOCK,
    NSP_RT_ENTER_CACHE,
    NSP_RT_STAND_IN,
    NSP_RT_ROUTINES
};

/* Opens the runtime's code, a copy of which opens every region. */
struct nsp_rt_header {
    uint64_t pool; /* Filled in for each process. */
    uint32_t routines[NSP_RT_ROUTINES];
    uint32_t eh_frame, eh_frame_end;
    /* A table of positions, at each of which a call of that routine may be written. */
    uint32_t timed_hooks, timed_hooks_end, read_counters;
};

_Static_assert(offsetof(struct nsp_rt_slot, owner) == NSP_SLOT_OWNER, "shared with hooks.S");
_Static_assert(offsetof(struct nsp_rt_slot, cursor) == NSP_SLOT_CURSOR, "shared with hooks.S");
_Static_assert(offsetof(struct nsp_rt_slot, jumped) == NSP_SLOT_JUMPED, "shared with hooks.S");
_Static_assert(offsetof(struct nsp_rt_slot, jumped_for) == NSP_SLOT_JUMPED_FOR,
               "shared with hooks.S");
_Static_assert(offsetof(struct nsp_rt_slot, entry_mark) == NSP_SLOT_ENTRY_MARK,
               "shared with hooks.S");
_Static_assert(offsetof(struct nsp_rt_slot, called) == NSP_SLOT_CALLED, "shared with hooks.S");
_Static_assert(offsetof(struct nsp_rt_recipe, site) == 0, "shared with hooks.S");
_Static_assert(sizeof(struct nsp_rt_record) == (NSP_CURSOR_STEP & 0xff), "shared with hooks.S");
_Static_assert(sizeof(struct nsp_rt_block) == (size_t)2 * NSP_PAGE, "whole pages");
_Static_assert(sizeof(struct nsp_rt_pool) < INT32_MAX, "a cursor holds an offset in it");

#endif
