/* What all wrappers share. A call is recorded only if no other is open on its thread, so that what
 * MPI does to serve one is not taken for the program's. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "adapters/adapter.h"

/* The calls whose C wrappers record more than a span. */
enum call {
    NO_CALL,
#define DESCRIBED(Name, name) CALL_##Name,
#include "adapters/mpi/calls.h"
};

/* The call that is open on a thread. */
struct guard {
    void *const *frame; /* Where its return address lies, or NULL. */
    void *return_address;
    enum call awaited; /* If it is a Fortran binding, the C function that is to record it. */
};

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
extern THREAD_LOCAL struct guard guard;

#define OWN_FRAME ((void *const *)__builtin_dwarf_cfa() - 1)

/* Whether the guard's call is still open, round this frame. If not, its span is ended. */
bool is_nested(void *const *frame);

/* False if the call is not to be recorded. Otherwise `guard = *outer` must follow it. */
static inline bool enter(void *const *frame, enum call call, struct guard *outer)
{
    *outer = (struct guard){0};
    if (__builtin_expect(guard.frame != NULL, 0) && is_nested(frame)) {
        if (!call || guard.awaited != call)
            return false;
        *outer = (struct guard){guard.frame, guard.return_address, NO_CALL};
    }
    guard = (struct guard){frame, *frame, NO_CALL};
    return true;
}

/* Files that move data are compiled again with LARGE_COUNTS, for MPI_Send_c and its like. */
#ifdef LARGE_COUNTS
#define SIZED(Name) Name##_c
#define COUNT MPI_Count
#define OFFSET MPI_Aint
#else
#define SIZED(Name) Name
#define COUNT int
#define OFFSET int
#endif

#define LIST(...) __VA_ARGS__

/* Defines the wrapper of MPI_`Symbol`, which is the row `Name` of the table. It runs `body`, which
 * begins the span, makes `call` and sets `result`. It sets `has_ended` if it ends the span too. */
#define WRAP(Name, Symbol, parameters, arguments, ...)                                             \
    WRAP_(CALL_##Name, Symbol, parameters, arguments, __VA_ARGS__)
#define WRAP_(id, Symbol, parameters, arguments, ...)                                              \
    NSP_ORIGINAL(PMPI_##Symbol, MPI_##Symbol);                                                     \
    NSP_WRAPPER(int, MPI_##Symbol, LIST parameters)                                                \
    {                                                                                              \
        __typeof__(PMPI_##Symbol) *const call = nsp_original_MPI_##Symbol;                         \
        struct guard outer;                                                                        \
        if (!enter(OWN_FRAME, id, &outer))                                                         \
            return call arguments;                                                                 \
        int result;                                                                                \
        bool has_ended = false;                                                                    \
        __VA_ARGS__;                                                                               \
        if (!has_ended)                                                                            \
            NSP_SPAN_END("MPI_" #Symbol);                                                          \
        guard = outer;                                                                             \
        return result;                                                                             \
    }

#define NAME_OF(Symbol) "MPI_" NSP_QUOTE_(Symbol)

/* Each is the beginning of a span if it has a class, and else a probe. */
#define FIRE_SEND(role, name, to, tag, bytes, comm, request)                                       \
    NSP_FIRE(role, name, NSP_SENDS_WORDS, (int64_t)(to), (int64_t)(tag), (int64_t)(bytes),         \
             (int64_t)(comm), (int64_t)(request))
#define FIRE_JOIN(role, name, root, sent, received, comm, request)                                 \
    NSP_FIRE(role, name, NSP_JOINS_WORDS, (int64_t)(root), (int64_t)(sent), (int64_t)(received),   \
             (int64_t)(comm), (int64_t)(request))
#define TAG_OF(tag) (int64_t)((tag) == MPI_ANY_TAG ? NSP_ANY : (tag))
#define FIRE_POST(role, name, from, tag, comm, request)                                            \
    NSP_FIRE(role, name, NSP_POSTS_WORDS, (int64_t)(from), TAG_OF(tag), (int64_t)(comm),           \
             (int64_t)(request))
