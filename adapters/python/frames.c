/* While an interpreter has a frame evaluator (PEP 523), each Python call is a C call. Without one,
 * it takes no C stack. So ours leaves its post during a call that starts too deep in the stack.
 * There is one post for all threads, so each sets it as it takes the GIL. */
#include "adapters/python/frames.h"

#include <errno.h>
#include <pthread.h>
#include <stdint.h>

#include "adapters/python/callers.h"
#include "adapters/python/versions.h"

/* What a thread may spend of its stack on frames. It is small, because 3.12 and 3.13 also count
 * them against a fixed limit for recursion in C, which the program may need. */
#define MOST_BYTES ((size_t)128 << 10)
#define MOST_BYTES_3_14 ((size_t)384 << 10) /* Whose frames are larger. */
#define STACK_SHARE 8

static struct py_interpreter *interpreter;
static py_evaluator **post; /* Its evaluator, which is NULL for the default. */
static size_t most_bytes;

/* The part of this thread's stack in which calls get frames. */
static _Thread_local struct shallows {
    uintptr_t start, end; /* Both are 0 before its first call. */
} shallows;
static _Thread_local bool is_left_out;

static pthread_cond_t *last_signalled; /* Until the next is known. */
static pthread_cond_t *gil_taken;      /* A thread signals it once it has the GIL. */

static py_function *activate_trampoline; /* sys.activate_stack_trampoline */

static py_evaluator evaluate;

/* Leaves anybody else's in place. */
static bool swap_evaluator(py_evaluator *old, py_evaluator *new)
{
    if (_PyInterpreterState_GetEvalFrameFunc(interpreter) != old)
        return false;
    _PyInterpreterState_SetEvalFrameFunc(interpreter, new);
    return true;
}

static __attribute__((noinline)) void find_shallows(uintptr_t here)
{
    int saved_errno = errno;
    shallows = (struct shallows){here, here};
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        void *stack = NULL;
        size_t size = 0;
        pthread_attr_getstack(&attributes, &stack, &size);
        pthread_attr_destroy(&attributes);
        size_t left = here - (uintptr_t)stack;
        size_t share = left / STACK_SHARE < most_bytes ? left / STACK_SHARE : most_bytes;
        if (left < size)
            shallows = (struct shallows){here - share, (uintptr_t)stack + size};
    }
    errno = saved_errno;
}

static bool is_shallow(uintptr_t here)
{
    return here >= shallows.start && here < shallows.end;
}

/* The recorder has Python call this in place of pthread_cond_signal. */
__attribute__((visibility("default"))) int nanospan_python_cond_signal(pthread_cond_t *condition);

int nanospan_python_cond_signal(pthread_cond_t *condition)
{
    if (!gil_taken) {
        last_signalled = condition;
    } else if (condition == gil_taken && (!*post || *post == evaluate)) {
        /* Python's setter needs a current thread, and there is none yet. A greenlet may have
         * switched away from the deep call. */
        bool is_deep = is_left_out && !is_shallow((uintptr_t)__builtin_frame_address(0));
        *post = is_deep ? NULL : evaluate;
    }
    return pthread_cond_signal(condition);
}

/* Users see this name in their stacks. It is not static, so that the compiler adds no suffix. */
py_evaluator nanospan_python_frames_left_out;

__attribute__((noinline)) struct py_object *
nanospan_python_frames_left_out(struct py_thread *thread, struct py_frame *frame, int throws)
{
    bool was_left_out = is_left_out;
    is_left_out = true;
    swap_evaluator(evaluate, _PyEval_EvalFrameDefault);
    struct py_object *result = _PyEval_EvalFrameDefault(thread, frame, throws);
    is_left_out = was_left_out;
    swap_evaluator(_PyEval_EvalFrameDefault, evaluate);
    return result;
}

/* It ends in tail calls, and so is in no stack. */
static struct py_object *evaluate(struct py_thread *thread, struct py_frame *frame, int throws)
{
    /* Another evaluator has taken over, and passes its frames on. */
    if (*post != evaluate)
        return _PyEval_EvalFrameDefault(thread, frame, throws);
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (!shallows.end)
        find_shallows(here);
    if (!is_shallow(here))
        return nanospan_python_frames_left_out(thread, frame, throws);
    return nsp_python_call(thread, frame, throws, nsp_python_stub_of(thread, frame), here,
                           shallows.end);
}

/* Python's own trampolines refuse to start while there is another evaluator. */
static struct py_object *give_way(struct py_object *sys, struct py_object *backend)
{
    bool was_ours = swap_evaluator(evaluate, _PyEval_EvalFrameDefault);
    struct py_object *result = activate_trampoline(sys, backend);
    if (was_ours)
        swap_evaluator(_PyEval_EvalFrameDefault, evaluate);
    return result;
}

static void wrap_activation(void)
{
    static struct py_method method = {"activate_stack_trampoline", give_way, PY_METH_O, NULL};
    struct py_object *original = PySys_GetObject(method.name);
    if (!original || PyCFunction_GetFlags(original) != PY_METH_O)
        return;
    activate_trampoline = PyCFunction_GetFunction(original);
    struct py_object *module = PyObject_GetAttrString(original, "__module__");
    struct py_object *wrapper = PyCFunction_NewEx(&method, PyCFunction_GetSelf(original), module);
    if (wrapper)
        PySys_SetObject(method.name, wrapper);
    Py_DecRef(wrapper);
    Py_DecRef(module);
}

void nsp_python_frames_start(void)
{
    interpreter = PyInterpreterState_Main();
    nsp_python_version_init();
    most_bytes = nsp_python_minor < 14 ? MOST_BYTES : MOST_BYTES_3_14;
    wrap_activation();
    PyErr_Clear();
    if (!nsp_python_stubs_init() || !nsp_python_callers_init() ||
        !swap_evaluator(_PyEval_EvalFrameDefault, evaluate))
        return;
    for (post = (py_evaluator **)interpreter; *post != evaluate;)
        post++;
    PyEval_RestoreThread(PyEval_SaveThread());
    gil_taken = last_signalled;
}
