#include "adapters/python/stubs.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "adapters/python/table.h"
#include "adapters/python/versions.h"

#define BLOCK_SIZE 65536
#define MOST_KNOWN 65536

static const uint8_t stub_code[NSP_PYTHON_STUB_SIZE] = {
    0x55,             /* push %rbp */
    0x48, 0x89, 0xe5, /* mov %rsp, %rbp */
    0xff, 0xd1,       /* call *%rcx */
    0x5d,             /* pop %rbp */
    0xc3,             /* ret */
};

/* Code objects are numbered as they are made, so the number finds the place, and tells a new object
 * from one that had its address. Keeping the stub in co_extra would have Python call other users'
 * destructors for objects that they never touched. */
struct known {
    const struct py_code *code;
    uint32_t version; /* It is 0 once the numbers have run out. */
    uint32_t offset : 31, is_init : 1;
};

static struct {
    struct nsp_python_table *table;
    uint8_t *start, *end; /* Those that are written. Room for the rest follows. */
    uint8_t *unnamed;
    const struct py_object *code_type;
    struct known known[MOST_KNOWN];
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
    return stubs.code_type;
}

/* It lives as long as `code`. */
static const char *text_of(struct py_code *code, const char *attribute)
{
    struct py_object *value = PyObject_GetAttrString(&code->object, attribute);
    const char *text = value ? PyUnicode_AsUTF8(value) : NULL;
    Py_DecRef(value);
    PyErr_Clear();
    return text ? text : "?";
}

static struct known *place_of(const struct py_code *code)
{
    return &stubs.known[code->version % MOST_KNOWN];
}

static bool is_known(const struct py_code *code)
{
    const struct known *known = place_of(code);
    return known->code == code && known->version == code->version && code->version;
}

static __attribute__((noinline)) void learn(struct py_code *code)
{
    int saved_errno = errno;
    struct py_object *raised = PyErr_GetRaisedException();
    uint8_t *stub = named_stub(text_of(code, "co_qualname"), text_of(code, "co_filename"),
                               (uint32_t)PyCode_Addr2Line(code, -1));
    *place_of(code) = (struct known){code, code->version, (uint32_t)(stub - stubs.start),
                                     !strcmp(text_of(code, "co_name"), "__init__")};
    PyErr_SetRaisedException(raised);
    errno = saved_errno;
}

static nsp_python_stub *stub_at(const struct known *known)
{
    return (nsp_python_stub *)(uintptr_t)(stubs.start + known->offset);
}

nsp_python_stub *nsp_python_stub_of(const struct py_thread *thread, const struct py_frame *frame)
{
    struct py_code *code = nsp_python_code_of(frame);
    if (!is_known(code))
        learn(code);
    const struct known *known = place_of(code);
    if (known->is_init)
        nsp_python_keep_init_call(nsp_python_current_frame(thread));
    return stub_at(known);
}

nsp_python_stub *nsp_python_known_stub_of(const struct py_frame *frame)
{
    const struct py_code *code = nsp_python_code_of(frame);
    return code->object.type == stubs.code_type && is_known(code) ? stub_at(place_of(code)) : NULL;
}
