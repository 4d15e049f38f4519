/* The memory in which adapters/python names its stubs. A process shares it with its forks, which
 * add to it too, and with the recorder. It has no path, so nothing is left to remove. */
#pragma once

#include <stdint.h>

/* The adapter's exports. */
#define NSP_PYTHON_START "nanospan_python_start"
#define NSP_PYTHON_COND_SIGNAL "nanospan_python_cond_signal"

enum {
    NSP_PYTHON_TABLE_SIZE = 16 << 20,
    NSP_PYTHON_UNIT = 64, /* The function that starts at unit N of the table has stub N. */
    NSP_PYTHON_UNITS = NSP_PYTHON_TABLE_SIZE / NSP_PYTHON_UNIT,
    NSP_PYTHON_STUB_SIZE = 8,
    NSP_PYTHON_BUCKETS = 8192,
    NSP_PYTHON_LONGEST_TEXT = 4096,
};

struct nsp_python_function {
    uint32_t next; /* The unit of another in its bucket, or 0. */
    uint32_t line;
    uint16_t name_length, file_length;
    char text[]; /* The two, with no ends. */
};

/* The functions follow. Each is whole before its stub runs. */
struct nsp_python_table {
    uint64_t stubs; /* The address of stub 0. */
    uint32_t used_units;
    uint32_t buckets[NSP_PYTHON_BUCKETS];
};

/* The stub of this name is passed a landmark as its seventh argument, by a function that has a
 * frame pointer. */
#define NSP_PYTHON_LANDMARK "(outer C frames left out)"

/* The Python calls further out. It and its list are on the stack. */
struct nsp_python_landmark {
    uint64_t stack_end;
    uint64_t stubs; /* The address of their 32-bit offsets from that stub, outermost first. */
    uint64_t count;
};
