#include "adapters/python/callers.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "adapters/python/versions.h"
#include "jit/python_table.h"

#define LANDMARK_INTERVAL (16 << 10)
#define MOST_CALLS 1024

/* Nothing tells of a return. So the calls after the one that makes a new call have ended. */
struct calls {
    size_t count;
    struct call {
        const struct py_frame *frame;
        uintptr_t executable;
        uintptr_t interval; /* Of the stack, in which it lies. */
    } items[MOST_CALLS];
    uint32_t stubs[MOST_CALLS]; /* As a landmark has them. */
};

static pthread_key_t key;
static _Thread_local struct calls *own;

static void free_own(void *calls)
{
    own = NULL;
    free(calls);
}

bool nsp_python_callers_init(void)
{
    return pthread_key_create(&key, free_own) == 0;
}

static void put(struct calls *calls, size_t index, const struct py_frame *frame,
                nsp_python_stub *stub, uintptr_t interval)
{
    calls->items[index] = (struct call){frame, frame->executable, interval};
    calls->stubs[index] = (uint32_t)((uintptr_t)stub - (uintptr_t)nsp_python_landmark_stub);
}

/* For a caller that did not come through us, or is in another greenlet. NULL on failure. */
static __attribute__((noinline)) struct calls *read_anew(struct py_frame *caller)
{
    if (!own) {
        int saved_errno = errno;
        own = malloc(sizeof *own);
        pthread_setspecific(key, own);
        errno = saved_errno;
    }
    struct calls *calls = own;
    if (!calls)
        return NULL;
    size_t first = MOST_CALLS;
    for (; caller && first; caller = caller->previous) {
        nsp_python_stub *stub = nsp_python_known_stub_of(caller);
        if (stub)
            put(calls, --first, caller, stub, 0);
    }
    calls->count = first ? MOST_CALLS - first : 0;
    memmove(calls->items, calls->items + first, calls->count * sizeof *calls->items);
    memmove(calls->stubs, calls->stubs + first, calls->count * sizeof *calls->stubs);
    return first ? calls : NULL;
}

/* Those up to `caller`. */
static struct calls *find_callers(struct py_frame *caller)
{
    struct calls *calls = own;
    for (size_t count = calls && caller ? calls->count : 0; count; count--) {
        const struct call *call = &calls->items[count - 1];
        if (call->frame == caller && call->executable == caller->executable) {
            calls->count = count;
            return calls;
        }
    }
    return read_anew(caller);
}

static struct py_object *go_on(struct py_thread *thread, struct py_frame *frame, int throws)
{
    return nsp_python_stub_of(thread, frame)(thread, frame, throws, _PyEval_EvalFrameDefault);
}

/* The recorder steps over this by its frame pointer, which alloca makes sure of. */
static __attribute__((noinline)) struct py_object *
leave_landmark(struct py_thread *thread, struct py_frame *frame, int throws, uintptr_t stack_end)
{
    typedef struct py_object *stub_with_landmark(struct py_thread *, struct py_frame *, int,
                                                 py_evaluator *, long, long,
                                                 const struct nsp_python_landmark *);
    size_t count = own->count - 1;
    uint32_t *stubs = __builtin_alloca(count * sizeof *stubs);
    memcpy(stubs, own->stubs, count * sizeof *stubs);
    struct nsp_python_landmark landmark = {stack_end, (uintptr_t)stubs, count};
    return ((stub_with_landmark *)(uintptr_t)nsp_python_landmark_stub)(thread, frame, throws, go_on,
                                                                       0, 0, &landmark);
}

struct py_object *nsp_python_call(struct py_thread *thread, struct py_frame *frame, int throws,
                                  nsp_python_stub *stub, uintptr_t here, uintptr_t stack_end)
{
    struct calls *calls = find_callers(nsp_python_current_frame(thread));
    if (calls && calls->count < MOST_CALLS) {
        size_t index = calls->count++;
        uintptr_t interval = (stack_end - here) / LANDMARK_INTERVAL;
        put(calls, index, frame, stub, interval);
        if (index && interval != calls->items[index - 1].interval)
            return leave_landmark(thread, frame, throws, stack_end);
    }
    return stub(thread, frame, throws, _PyEval_EvalFrameDefault);
}
