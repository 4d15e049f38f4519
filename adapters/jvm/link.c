/* The recorder reads the JVM's structures for itself. The agent does what only it can. */
#include "jvm/link.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent.h"

#define LONGEST_WAIT_NS UINT64_C(1000000000)
#define FIRST_WAIT_NS UINT64_C(100000000) /* The recorder may not be sampling this process. */
#define LONGEST_SILENCE_NS UINT64_C(10000000000)

JNIEXPORT struct nsp_jvm_link nanospan_jvm_link = {.magic = NSP_JVM_LINK_MAGIC};

static jvmtiEnv *linked_env;
static pid_t linked_process;

static uint64_t unwound_ns(void)
{
    return __atomic_load_n(&nanospan_jvm_link.unwound_ns, __ATOMIC_RELAXED);
}

/* Many stubs share a blob, and only this event tells them apart. */
static void JNICALL list_stub(jvmtiEnv *env, const char *name, const void *code, jint size)
{
    (void)env;
    struct nsp_jvm_stub *stub = calloc(1, sizeof *stub);
    if (!stub)
        return;
    stub->start = (uintptr_t)code;
    stub->end = stub->start + (uint64_t)size;
    snprintf(stub->name, sizeof stub->name, "%s", name);
    while (!__atomic_compare_exchange_n(&nanospan_jvm_link.newest_stub, &stub->older,
                                        (uintptr_t)stub, true, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        ;
} /* NOLINT(clang-analyzer-unix.Malloc): the list has it. */

/* While anyone listens for this event, the compilers keep the line of every instruction. A JVM that
 * the recorder starts is given an option instead, since the event costs javac 2% of its time. */
static void JNICALL idle_if_alone(jvmtiEnv *env, jmethodID method, jint size, const void *code,
                                  jint map_length, const jvmtiAddrLocationMap *map,
                                  const void *records)
{
    (void)method, (void)size, (void)code, (void)map_length, (void)map, (void)records;
    if (unwound_ns() && unwound_ns() + LONGEST_SILENCE_NS > monotonic_ns())
        return;
    (*env)->SetEventNotificationMode(env, JVMTI_DISABLE, JVMTI_EVENT_COMPILED_METHOD_LOAD, NULL);
}

/* The last samples cannot be named once this process's memory is gone. */
__attribute__((destructor)) static void wait_for_recorder(void)
{
    uint64_t ended = monotonic_ns();
    while (getpid() == linked_process && unwound_ns() && unwound_ns() < ended &&
           monotonic_ns() < unwound_ns() + LONGEST_WAIT_NS)
        usleep(250);
}

bool link_start(JavaVM *vm, bool is_late)
{
    if (!linked_env) {
        const jvmtiEventCallbacks callbacks = {.DynamicCodeGenerated = list_stub};
        linked_env = agent_listen(vm, &callbacks, false);
        if (!linked_env)
            return false;
        linked_process = getpid();
        if (is_late)
            (*linked_env)->GenerateEvents(linked_env, JVMTI_EVENT_DYNAMIC_CODE_GENERATED);
    }
    uint64_t start = monotonic_ns() + FIRST_WAIT_NS - LONGEST_WAIT_NS;
    __atomic_store_n(&nanospan_jvm_link.unwound_ns, start, __ATOMIC_RELAXED);
    const jvmtiEventCallbacks more = {.DynamicCodeGenerated = list_stub,
                                      .CompiledMethodLoad = idle_if_alone};
    return !is_late || agent_set_callbacks(linked_env, &more);
}
