#include "adapters/python/stubs.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "adapters/python/table.h"
#include "adapters/python/versions.h"

#define BLOCK_SIZE 65536
#define IS_INIT 1 /* Added to the address of the stub that a code object keeps. */

static const uint8_t stub_code[NSP_PYTHON_STUB_SIZE] = {
    0x55,             /* push %rbp */
    0x48, 0x89, 0xe5, /* mov %rsp, %rbp */
    0xff, 0xd1,       /* call *%rcx */
    0x5d,             /* pop %rbp */
    0xc3,             /* ret */
};

static struct {
    struct nsp_python_table *table;
    uint8_t *start, *end; /* Those that are written. Room for the rest follows. */
    uint8_t *unnamed;
    const struct py_object *code_type;
    ssize_t slot; /* Ours, in each code object. */
} stubs;

nsp_python_stub *nsp_python_landmark_stub;

static bool add_block(void)
{
    if (mprotect(stubs.end, BLOCK_SIZE, PROT_READ | PROT_WRITE) < 0)
        return false;
    for (size_t at = 0; at < BLOCK_SIZE; at += sizeof stub_code)
        memcpy(stubs.end + at, stub_code, sizeof stub_code);
    if (mprotect(stubs.end, BLOCK_SIZE, PROT_READ | PROT_EXEC) < 0)
        return false;
    stubs.end += BLOCK_SIZE;
    return true;
}

static uint8_t *named_stub(const char *name, const char *file, uint32_t line)
{
    size_t unit = nsp_python_table_add(stubs.table, name, file, line);
    uint8_t *stub = stubs.start + unit * sizeof stub_code;
    while (stub >= stubs.end)
        if (!add_block())
            return stubs.unnamed;
    return unit ? stub : stubs.unnamed;
}

bool nsp_python_stubs_map(int table)
{
    stubs.table = nsp_python_table_map(table);
    if (!stubs.table)
        return false;
    stubs.start = stubs.end = mmap(NULL, NSP_PYTHON_UNITS * sizeof stub_code, PROT_NONE,
                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stubs.start == MAP_FAILED)
        return false;
    stubs.table->stubs = (uintptr_t)stubs.start;
    nsp_python_landmark_stub = (nsp_python_stub *)(uintptr_t)named_stub(NSP_PYTHON_LANDMARK, "", 0);
    stubs.unnamed = named_stub("(unnamed Python functions)", "", 0);
    return nsp_python_landmark_stub && stubs.unnamed;
}

bool nsp_python_stubs_init(void)
{
    stubs.code_type = dlsym(RTLD_DEFAULT, "PyCode_Type");
    stubs.slot = PyUnstable_Eval_RequestCodeExtraIndex(NULL);
    return stubs.slot >= 0;
}

/* It lives as long as `code`. */
static const char *text_of(struct py_object *code, const char *attribute)
{
    struct py_object *value = PyObject_GetAttrString(code, attribute);
    const char *text = value ? PyUnicode_AsUTF8(value) : NULL;
    Py_DecRef(value);
    PyErr_Clear();
    return text ? text : "?";
}

static __attribute__((noinline)) void *add_stub(struct py_object *code)
{
    int saved_errno = errno;
    struct py_object *raised = PyErr_GetRaisedException();
    uint8_t *stub = named_stub(text_of(code, "co_qualname"), text_of(code, "co_filename"),
                               (uint32_t)PyCode_Addr2Line(code, -1));
    stub += strcmp(text_of(code, "co_name"), "__init__") ? 0 : IS_INIT;
    PyUnstable_Code_SetExtra(code, stubs.slot, stub);
    PyErr_SetRaisedException(raised);
    errno = saved_errno;
    return stub;
}

nsp_python_stub *nsp_python_stub_of(const struct py_thread *thread, struct py_frame *frame)
{
    struct py_object *code = nsp_python_code_of(frame);
    void *stub = NULL;
    PyUnstable_Code_GetExtra(code, stubs.slot, &stub);
    if (!stub)
        stub = add_stub(code);
    if ((uintptr_t)stub & IS_INIT)
        nsp_python_keep_init_call(nsp_python_current_frame(thread));
    return (nsp_python_stub *)((uintptr_t)stub & ~(uintptr_t)IS_INIT);
}

nsp_python_stub *nsp_python_known_stub_of(struct py_frame *frame)
{
    struct py_object *code = nsp_python_code_of(frame);
    void *stub = NULL;
    if (code->type == stubs.code_type)
        PyUnstable_Code_GetExtra(code, stubs.slot, &stub);
    return (nsp_python_stub *)((uintptr_t)stub & ~(uintptr_t)IS_INIT);
}
