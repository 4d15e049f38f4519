/* The agent's two jobs. Each start may be repeated, and returns whether the job is being done. */
#pragma once

#include <jvmti.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

/* Writes FOLDER/jit-PID.dump. `folder` may be NULL. */
bool dump_start(JavaVM *vm, const char *folder, bool is_late);

/* Serves `nanospan record`. */
bool link_start(JavaVM *vm, bool is_late);

/* An environment of its own, which sends each event that has one of these callbacks. NULL if the
 * JVM cannot. */
jvmtiEnv *agent_listen(JavaVM *vm, const jvmtiEventCallbacks *callbacks, bool needs_lines);

bool agent_set_callbacks(jvmtiEnv *env, const jvmtiEventCallbacks *callbacks);

static inline uint64_t monotonic_ns(void)
{
    return nsp_clock_ns(CLOCK_MONOTONIC);
}
