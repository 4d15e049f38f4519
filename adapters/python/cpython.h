/* What the adapter uses of CPython 3.12 to 3.14. One build serves them all, without their
 * headers. versions.h has the differences. */
#pragma once

#include <stdint.h>

/* These have only their first fields. */
struct py_object {
    uintptr_t references;
    const struct py_object *type;
};

struct py_code {
    struct py_object object;
    uint32_t others[19];
    uint32_t version;
};

struct py_frame {
    uintptr_t executable;
    struct py_frame *previous;
    uintptr_t others[5];
    uint16_t *instruction_3_13;
};

struct py_thread {
    uintptr_t others[7];
    struct py_frame **cframe_3_12;
    uintptr_t another;
    struct py_frame *current_frame;
};

struct py_interpreter;

typedef struct py_object *py_evaluator(struct py_thread *thread, struct py_frame *frame,
                                       int throws);
typedef int py_audit_hook(const char *event, struct py_object *arguments, void *context);

/* PyMethodDef, for a function of one argument. */
#define PY_METH_O 8
typedef struct py_object *py_function(struct py_object *self, struct py_object *argument);
struct py_method {
    const char *name;
    py_function *function;
    int flags;
    const char *doc;
};

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
py_evaluator _PyEval_EvalFrameDefault;
py_evaluator *_PyInterpreterState_GetEvalFrameFunc(struct py_interpreter *interpreter);
void _PyInterpreterState_SetEvalFrameFunc(struct py_interpreter *interpreter,
                                          py_evaluator *evaluator);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

const char *Py_GetVersion(void);
struct py_interpreter *PyInterpreterState_Main(void);
int PySys_AddAuditHook(py_audit_hook *hook, void *context);
struct py_object *PySys_GetObject(const char *name);
int PySys_SetObject(const char *name, struct py_object *value);
int PyCFunction_GetFlags(struct py_object *function);
py_function *PyCFunction_GetFunction(struct py_object *function);
struct py_object *PyCFunction_GetSelf(struct py_object *function);
struct py_object *PyCFunction_NewEx(struct py_method *method, struct py_object *self,
                                    struct py_object *module);
int PyCode_Addr2Line(struct py_code *code, int offset); /* -1 gives its first line. */
struct py_thread *PyEval_SaveThread(void);
void PyEval_RestoreThread(struct py_thread *thread);
struct py_object *PyObject_GetAttrString(struct py_object *object, const char *name);
const char *PyUnicode_AsUTF8(struct py_object *text);
struct py_object *PyErr_GetRaisedException(void);
void PyErr_SetRaisedException(struct py_object *exception);
void PyErr_Clear(void);
void Py_DecRef(struct py_object *object);
