/* What the agent shares with a recorder, which reads and writes it through the JVM's memory. */
#pragma once

#include <stdint.h>

#define NSP_JVM_AGENT "jvm"
#define NSP_JVM_LINK_OPTION "recorder" /* Makes the agent fill the link, and write no jitdump. */
#define NSP_JVM_LINK_SYMBOL "nanospan_jvm_link"
#define NSP_JVM_LINK_MAGIC UINT64_C(0x316d766a2d70736e)

/* Never changed or freed once it is in the list. */
struct nsp_jvm_stub {
    uint64_t older; /* The address of the next, or 0. */
    uint64_t start, end;
    char name[64];
};

struct nsp_jvm_link {
    uint64_t magic;
    /* The recorder has unwound every sample before this time, on CLOCK_MONOTONIC. 0 once it has
     * left. */
    uint64_t unwound_ns;
    uint64_t newest_stub;
};
