/* Writes a jitdump, as Linux's tools/perf/Documentation/jitdump-specification.txt has it. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <x86intrin.h>

#include "agent.h"
#include "inlining.h"
#include "jit/dump_format.h"

static struct {
    pthread_mutex_t lock;
    int file; /* -1 before the start, and after a failed write. */
    bool uses_tsc;
    uint64_t code_count; /* Atomic. */
} dump = {.lock = PTHREAD_MUTEX_INITIALIZER, .file = -1};

/* Records that reach the file together, so that a JVM that is killed leaves whole ones. */
struct batch {
    char *bytes;
    size_t size, capacity, record;
    bool failed;
    uint64_t time;
};

static struct batch begin_batch(void)
{
    return (struct batch){.time = dump.uses_tsc ? __rdtsc() : monotonic_ns()};
}

static void put(struct batch *batch, const void *data, size_t size)
{
    if (!batch->failed && size > batch->capacity - batch->size) {
        batch->capacity = 2 * (batch->size + size) + 4096;
        char *grown = realloc(batch->bytes, batch->capacity);
        batch->failed = !grown;
        batch->bytes = grown ? grown : batch->bytes;
    }
    if (batch->failed || !size)
        return;
    memcpy(batch->bytes + batch->size, data, size);
    batch->size += size;
}

static void put_u32(struct batch *batch, uint32_t value)
{
    put(batch, &value, sizeof value);
}

static void put_u64(struct batch *batch, uint64_t value)
{
    put(batch, &value, sizeof value);
}

static void put_text(struct batch *batch, const char *text)
{
    put(batch, text ? text : "", text ? strlen(text) + 1 : 1);
}

static void begin_record(struct batch *batch, enum nsp_jitdump_record id)
{
    batch->record = batch->size;
    put_u32(batch, id);
    put_u32(batch, 0);
    put_u64(batch, batch->time);
}

static void end_record(struct batch *batch)
{
    uint32_t size = (uint32_t)(batch->size - batch->record);
    if (!batch->failed)
        memcpy(batch->bytes + batch->record + sizeof(uint32_t), &size, sizeof size);
}

static void write_batch(struct batch *batch)
{
    pthread_mutex_lock(&dump.lock);
    for (size_t done = 0; !batch->failed && dump.file >= 0 && done < batch->size;) {
        ssize_t written = write(dump.file, batch->bytes + done, batch->size - done);
        if (written > 0) {
            done += (size_t)written;
        } else if (errno != EINTR) {
            fprintf(stderr, "nanospan: the jitdump ends here: %s\n", strerror(errno));
            close(dump.file);
            dump.file = -1;
        }
    }
    pthread_mutex_unlock(&dump.lock);
    free(batch->bytes);
}

static void put_load(struct batch *batch, const char *name, const void *code, jint size)
{
    begin_record(batch, NSP_JITDUMP_LOAD);
    put_u32(batch, (uint32_t)getpid());
    put_u32(batch, (uint32_t)gettid());
    put_u64(batch, (uintptr_t)code);
    put_u64(batch, (uintptr_t)code);
    put_u64(batch, (uint64_t)size);
    put_u64(batch, __atomic_fetch_add(&dump.code_count, 1, __ATOMIC_RELAXED));
    put_text(batch, name);
    put(batch, code, (size_t)size);
    end_record(batch);
}

static void put_inlining(struct batch *batch, const struct inlining *inlining)
{
    put_u32(batch, NSP_JITDUMP_INLINING);
    put_u32(batch, inlining->method_count);
    for (uint32_t i = 0; i < inlining->method_count; i++) {
        put_text(batch, inlining->methods[i].name);
        put_text(batch, inlining->methods[i].file);
        put_u32(batch, method_line(&inlining->methods[i], 0));
    }
    put_u32(batch, inlining->copy_count);
    for (uint32_t i = 0; i < inlining->copy_count; i++) {
        put_u32(batch, inlining->copies[i].method);
        put_u32(batch, inlining->copies[i].parent);
        put_u32(batch, inlining->copies[i].call_line);
    }
    for (uint32_t i = 0; i + 1 < inlining->range_count; i++)
        put_u32(batch, inlining->ranges[i].copy);
}

static void put_lines(struct batch *batch, const void *code, const struct inlining *inlining)
{
    begin_record(batch, NSP_JITDUMP_DEBUG_INFO);
    put_u64(batch, (uintptr_t)code);
    put_u64(batch, inlining->range_count);
    for (uint32_t i = 0; i < inlining->range_count; i++) {
        const struct range *range = &inlining->ranges[i];
        uint32_t method = range->copy == NO_COPY ? 0 : inlining->copies[range->copy].method;
        put_u64(batch, range->address);
        put_u32(batch, range->line);
        put_u32(batch, 0);
        /* An empty name would end the list of files in the DWARF that perf makes. */
        const char *file = inlining->methods[method].file;
        put_text(batch, file ? file : NSP_JITDUMP_NO_FILE);
    }
    put_inlining(batch, inlining);
    end_record(batch);
}

static void JNICALL write_method(jvmtiEnv *env, jmethodID method, jint size, const void *code,
                                 jint map_length, const jvmtiAddrLocationMap *map,
                                 const void *records)
{
    (void)map_length, (void)map;
    struct batch batch = begin_batch();
    struct inlining inlining;
    uint64_t start = (uintptr_t)code;
    bool is_known = inlining_init(&inlining, env, method, start, start + (uint64_t)size, records);
    if (is_known)
        put_lines(&batch, code, &inlining);
    /* Even with no name, it must displace what was at its address. */
    put_load(&batch, is_known ? inlining.methods[0].name : "[unknown method]", code, size);
    inlining_deinit(&inlining);
    write_batch(&batch);
}

static void JNICALL write_stub(jvmtiEnv *env, const char *name, const void *code, jint size)
{
    (void)env;
    struct batch batch = begin_batch();
    if (size > 0)
        put_load(&batch, name, code, size);
    write_batch(&batch);
}

static void JNICALL write_unload(jvmtiEnv *env, jmethodID method, const void *code)
{
    (void)env, (void)method;
    struct batch batch = begin_batch();
    begin_record(&batch, NSP_JITDUMP_DEBUG_INFO);
    put_u64(&batch, (uintptr_t)code);
    put_u64(&batch, 0);
    put_u32(&batch, NSP_JITDUMP_UNLOAD);
    end_record(&batch);
    write_batch(&batch);
}

/* Methods cannot be named before the JVM is up, so it announces none that it compiled by then. */
static void JNICALL write_earlier_methods(jvmtiEnv *env, JNIEnv *jni, jthread thread)
{
    (void)jni, (void)thread;
    (*env)->GenerateEvents(env, JVMTI_EVENT_COMPILED_METHOD_LOAD);
}

static void write_header(void)
{
    struct batch batch = begin_batch();
    const uint32_t fields[] = {NSP_JITDUMP_MAGIC, 1, NSP_JITDUMP_HEADER_SIZE,
                               EM_X86_64,         0, (uint32_t)getpid()};
    put(&batch, fields, sizeof fields);
    put_u64(&batch, batch.time);
    put_u64(&batch, dump.uses_tsc ? NSP_JITDUMP_FLAG_TSC : 0);
    write_batch(&batch);
}

static bool create_file(const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/jit-%d.dump", folder, getpid());
    unlink(path); /* Of an earlier process with this id. */
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    /* A profiler learns of the file from this mapping. */
    if (file >= 0 && mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) != MAP_FAILED) {
        dump.file = file;
        return true;
    }
    fprintf(stderr, "nanospan: cannot %s %s: %s; name another folder in JITDUMPDIR\n",
            file < 0 ? "create" : "map", path, strerror(errno));
    if (file >= 0) {
        close(file);
        unlink(path);
    }
    return false;
}

bool dump_start(JavaVM *vm, const char *folder, bool is_late)
{
    if (dump.file >= 0)
        return true;
    const char *clock = secure_getenv("JITDUMP_USE_ARCH_TIMESTAMP");
    dump.uses_tsc = clock && *clock && strcmp(clock, "0") != 0;
    folder = folder ? folder : secure_getenv("JITDUMPDIR");
    if (!create_file(folder && *folder ? folder : P_tmpdir))
        return false;
    write_header();
    const jvmtiEventCallbacks callbacks = {.DynamicCodeGenerated = write_stub,
                                           .CompiledMethodLoad = write_method,
                                           .CompiledMethodUnload = write_unload,
                                           .VMInit = write_earlier_methods};
    jvmtiEnv *env = agent_listen(vm, &callbacks, true);
    if (!env) {
        fprintf(stderr, "nanospan: this JVM cannot tell an agent of its compiled code\n");
        return false;
    }
    if (is_late) {
        (*env)->GenerateEvents(env, JVMTI_EVENT_DYNAMIC_CODE_GENERATED);
        write_earlier_methods(env, NULL, NULL);
    }
    return true;
}
