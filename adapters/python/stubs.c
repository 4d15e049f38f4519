#include "adapters/python/stubs.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define STUB_SIZE 16
#define BLOCK_SIZE 65536
/* A code object keeps its stub's address, and above that the `forks` at which it was named. */
#define ADDRESS_BITS 48

static const uint8_t stub_code[] = {
    0x55,             /* push %rbp */
    0x48, 0x89, 0xe5, /* mov %rsp, %rbp */
    0xff, 0xd1,       /* call *%rcx */
    0x5d,             /* pop %rbp */
    0xc3,             /* ret */
};

static struct {
    ssize_t slot;        /* Ours, in each code object. */
    uint8_t *next, *end; /* The unused stubs. */
    uint16_t forks;      /* A child names its functions anew, in its own map. */
    bool has_failed;
    int map; /* Or -1. */
    struct stat map_file;
    uint16_t map_forks;
} stubs = {.map = -1};

static void count_fork(void)
{
    stubs.forks++;
    stubs.has_failed = false;
}

bool nsp_python_stubs_init(void)
{
    stubs.slot = PyUnstable_Eval_RequestCodeExtraIndex(NULL);
    return stubs.slot >= 0 && pthread_atfork(NULL, NULL, count_fork) == 0;
}

/* The program may have closed the descriptor, and used its number again. */
static bool map_is_open(void)
{
    struct stat file;
    return stubs.map >= 0 && fstat(stubs.map, &file) == 0 && file.st_dev == stubs.map_file.st_dev &&
           file.st_ino == stubs.map_file.st_ino;
}

static bool open_map(void)
{
    if (stubs.map >= 0 && stubs.map_forks == stubs.forks)
        return map_is_open();
    if (map_is_open())
        close(stubs.map);
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    stubs.map =
        open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    stubs.map_forks = stubs.forks;
    return stubs.map >= 0 && fstat(stubs.map, &stubs.map_file) == 0;
}

/* At once: the recorder takes a missing map for one that it has removed itself. */
static __attribute__((constructor)) void create_map(void)
{
    open_map();
}

static bool add_block(void)
{
    uint8_t *block =
        mmap(NULL, BLOCK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        return false;
    for (size_t at = 0; at < BLOCK_SIZE; at += STUB_SIZE)
        memcpy(block + at, stub_code, sizeof stub_code);
    if (mprotect(block, BLOCK_SIZE, PROT_READ | PROT_EXEC) < 0) {
        munmap(block, BLOCK_SIZE);
        return false;
    }
    stubs.next = block;
    stubs.end = block + BLOCK_SIZE;
    return true;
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

/* In the form that -X perf has. */
static bool write_name(const uint8_t *stub, struct py_object *code)
{
    char *line = NULL;
    int size = asprintf(&line, "%lx %zx py::%s:%s\n", (uintptr_t)stub, sizeof stub_code,
                        text_of(code, "co_qualname"), text_of(code, "co_filename"));
    if (size < 0)
        return false;
    for (int i = 0; i < size - 1; i++)
        if (line[i] == '\n')
            line[i] = ' ';
    bool is_written = write(stubs.map, line, (size_t)size) == size;
    free(line);
    return is_written;
}

static uintptr_t add_stub(struct py_object *code)
{
    int saved_errno = errno;
    struct py_object *raised = PyErr_GetRaisedException();
    stubs.has_failed =
        !open_map() || (stubs.next == stubs.end && !add_block()) || !write_name(stubs.next, code);
    uintptr_t stub = 0;
    if (!stubs.has_failed) {
        stub = (uintptr_t)stubs.next;
        stubs.next += STUB_SIZE;
        PyUnstable_Code_SetExtra(code, stubs.slot,
                                 (void *)(stub | (uintptr_t)stubs.forks << ADDRESS_BITS));
    }
    PyErr_SetRaisedException(raised);
    errno = saved_errno;
    return stub;
}

nsp_python_stub *nsp_python_stub_of(struct py_frame *frame)
{
    struct py_object *code = PyUnstable_InterpreterFrame_GetCode(frame);
    void *kept = NULL;
    PyUnstable_Code_GetExtra(code, stubs.slot, &kept);
    uintptr_t stub = (uintptr_t)kept ^ (uintptr_t)stubs.forks << ADDRESS_BITS;
    if (!stub || stub >> ADDRESS_BITS)
        stub = stubs.has_failed ? 0 : add_stub(code);
    Py_DecRef(code);
    return (nsp_python_stub *)stub;
}
