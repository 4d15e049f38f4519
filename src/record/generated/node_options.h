/* What the user has asked of Node.js that bears on its jitdump. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct nsp_node_wishes {
    bool forbids;   /* No dump is to be written. */
    bool has_dump;  /* It is the user's, and goes where they expect it. */
    bool keeps_log; /* V8's log likewise. */
};

/* `arguments` are as in /proc/PID/cmdline. `options` is NODE_OPTIONS, or NULL. */
struct nsp_node_wishes nsp_node_wishes_read(const char *arguments, size_t size,
                                            const char *options);
