#include "agent.h"

#include <stdio.h>
#include <string.h>

#include "jvm/link.h"

#define FOLDER_OPTION "dir="

static bool enable(jvmtiEnv *env, bool is_wanted, jvmtiEvent event)
{
    return !is_wanted || !(*env)->SetEventNotificationMode(env, JVMTI_ENABLE, event, NULL);
}

bool agent_set_callbacks(jvmtiEnv *env, const jvmtiEventCallbacks *callbacks)
{
    return !(*env)->SetEventCallbacks(env, callbacks, sizeof *callbacks) &&
           enable(env, callbacks->DynamicCodeGenerated, JVMTI_EVENT_DYNAMIC_CODE_GENERATED) &&
           enable(env, callbacks->CompiledMethodLoad, JVMTI_EVENT_COMPILED_METHOD_LOAD) &&
           enable(env, callbacks->CompiledMethodUnload, JVMTI_EVENT_COMPILED_METHOD_UNLOAD) &&
           enable(env, callbacks->VMInit, JVMTI_EVENT_VM_INIT);
}

jvmtiEnv *agent_listen(JavaVM *vm, const jvmtiEventCallbacks *callbacks, bool needs_lines)
{
    jvmtiEnv *env = NULL;
    if ((*vm)->GetEnv(vm, (void **)&env, JVMTI_VERSION_1_0) != JNI_OK)
        return NULL;
    const jvmtiCapabilities capabilities = {.can_generate_compiled_method_load_events = 1,
                                            .can_get_source_file_name = needs_lines,
                                            .can_get_line_numbers = needs_lines};
    if (!(*env)->AddCapabilities(env, &capabilities) && agent_set_callbacks(env, callbacks))
        return env;
    (*env)->DisposeEnvironment(env);
    return NULL;
}

static jint start(JavaVM *vm, const char *option, bool is_late)
{
    /* A failure at start-up would end a program that never asked for the agent. */
    if (option && !strcmp(option, NSP_JVM_LINK_OPTION))
        return link_start(vm, is_late) || !is_late ? JNI_OK : JNI_ERR;
    if (!option || !*option)
        return dump_start(vm, NULL, is_late) ? JNI_OK : JNI_ERR;
    if (!strncmp(option, FOLDER_OPTION, strlen(FOLDER_OPTION)))
        return dump_start(vm, option + strlen(FOLDER_OPTION), is_late) ? JNI_OK : JNI_ERR;
    fprintf(stderr,
            "nanospan: the JVM agent has no option '%s'; it takes " FOLDER_OPTION "FOLDER\n",
            option);
    return JNI_ERR;
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved)
{
    (void)reserved;
    return start(vm, options, false);
}

JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *vm, char *options, void *reserved)
{
    (void)reserved;
    return start(vm, options, true);
}
