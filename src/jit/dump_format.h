/* The constants of a jitdump, for its reader and for the JVM agent that writes one. */
#pragma once

#define NSP_JITDUMP_MAGIC 0x4a695444
#define NSP_JITDUMP_HEADER_SIZE 40
#define NSP_JITDUMP_FLAG_TSC 1

enum nsp_jitdump_record {
    NSP_JITDUMP_LOAD,
    NSP_JITDUMP_MOVE,
    NSP_JITDUMP_DEBUG_INFO,
    NSP_JITDUMP_CLOSE,
    NSP_JITDUMP_UNWINDING_INFO,
};

/* The rest is the agent's own. It follows the entries of a DEBUG_INFO record, where other readers
 * take it for padding: perf would warn of each record with a new id. It starts with a u32 tag. */

/* u32 count; for each method, starting with the code's own: name, file, u32 first line.
 * u32 count; for each inlined copy: u32 method, u32 parent copy or ~0, u32 line of the call.
 * For each entry of the record but the last, which marks the end: u32 innermost copy, or ~0. */
#define NSP_JITDUMP_INLINING 0x4950534eU

/* With no entries: the method at the record's address has been unloaded. */
#define NSP_JITDUMP_UNLOAD 0x5550534eU

#define NSP_JITDUMP_NO_FILE "<unknown>" /* In an entry. */
