/* What the user has asked of CPython that bears on its trampolines. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct nsp_python_wishes {
    bool has_trampolines; /* By -X perf or -X perf_jit. */
    bool ignores_environment;
};

/* `arguments` are as in /proc/PID/cmdline. */
struct nsp_python_wishes nsp_python_wishes_read(const char *arguments, size_t size);
