/* The lines of one compiled method, each with the chain of methods that it was inlined through. */
#pragma once

#include <jvmti.h>
#include <stdbool.h>
#include <stdint.h>

#define NO_COPY UINT32_MAX

struct method {
    jmethodID id;
    char *name, *file;
    jvmtiLineNumberEntry *lines;
    jint line_count;
};

/* One place at which a method was inlined. */
struct copy {
    uint32_t method, parent, call_line;
    uint32_t first_child, sibling;
};

/* It reaches to the next one's address. */
struct range {
    uint64_t address;
    uint32_t copy, line;
};

struct inlining {
    jvmtiEnv *env;
    struct method *methods; /* The compiled one is the first. */
    struct copy *copies;
    struct range *ranges; /* The last only marks the code's end. */
    uint32_t method_count, copy_count, range_count;
    uint32_t first_copy;
};

/* `records` are those of CompiledMethodLoad. False if the method cannot be named, or memory is
 * short. Either way, inlining_deinit must follow. */
bool inlining_init(struct inlining *inlining, jvmtiEnv *env, jmethodID method, uint64_t start,
                   uint64_t end, const void *records);
void inlining_deinit(struct inlining *inlining);

/* 0 if it has no lines. A negative index stands for its entry. */
uint32_t method_line(const struct method *method, jint bytecode);
