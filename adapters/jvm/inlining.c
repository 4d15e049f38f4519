#include "inlining.h"

#include <jvmticmlr.h>
#include <stdlib.h>

#include "jvm/names.h"

#define NO_METHOD UINT32_MAX

static void give_back(jvmtiEnv *env, void *block)
{
    (*env)->Deallocate(env, block);
}

/* Nothing is kept between compilations, since a class may be redefined. */
static uint32_t find_method(struct inlining *inlining, jmethodID id)
{
    for (uint32_t i = inlining->method_count; i--;)
        if (inlining->methods[i].id == id)
            return inlining->methods[i].name ? i : NO_METHOD;
    jvmtiEnv *env = inlining->env;
    struct method *method = &inlining->methods[inlining->method_count++];
    *method = (struct method){.id = id};
    jclass holder = NULL;
    char *signature = NULL, *name = NULL, *source = NULL;
    if (!(*env)->GetMethodDeclaringClass(env, id, &holder) &&
        !(*env)->GetClassSignature(env, holder, &signature, NULL) &&
        !(*env)->GetMethodName(env, id, &name, NULL, NULL)) {
        method->name = nsp_java_method_name(signature + 1, name);
        if (!(*env)->GetSourceFileName(env, holder, &source))
            method->file = nsp_java_file_name(signature + 1, source);
        if ((*env)->GetLineNumberTable(env, id, &method->line_count, &method->lines))
            method->line_count = 0;
    }
    give_back(env, signature);
    give_back(env, name);
    give_back(env, source);
    return method->name ? inlining->method_count - 1 : NO_METHOD;
}

uint32_t method_line(const struct method *method, jint bytecode)
{
    const jvmtiLineNumberEntry *best = NULL;
    for (jint i = 0; i < method->line_count; i++) {
        const jvmtiLineNumberEntry *entry = &method->lines[i];
        if (entry->start_location <= (bytecode < 0 ? 0 : bytecode) &&
            (!best || entry->start_location > best->start_location))
            best = entry;
    }
    return best ? (uint32_t)best->line_number : 0;
}

static uint32_t find_copy(struct inlining *inlining, uint32_t method, uint32_t parent,
                          uint32_t line)
{
    uint32_t *first =
        parent == NO_COPY ? &inlining->first_copy : &inlining->copies[parent].first_child;
    for (uint32_t at = *first; at != NO_COPY; at = inlining->copies[at].sibling)
        if (inlining->copies[at].method == method && inlining->copies[at].call_line == line)
            return at;
    inlining->copies[inlining->copy_count] = (struct copy){method, parent, line, NO_COPY, *first};
    return *first = inlining->copy_count++;
}

static void add_range(struct inlining *inlining, uint64_t address, const PCStackInfo *chain)
{
    struct range range = {address, NO_COPY, 0};
    for (jint level = chain ? chain->numstackframes : 0; level--;) {
        uint32_t method = find_method(inlining, chain->methods[level]);
        if (method == NO_METHOD)
            break;
        if (level + 1 < chain->numstackframes)
            range.copy = find_copy(inlining, method, range.copy, range.line);
        range.line = method_line(&inlining->methods[method], chain->bcis[level]);
    }
    const struct range *last = &inlining->ranges[inlining->range_count - !!inlining->range_count];
    if (!inlining->range_count || last->copy != range.copy || last->line != range.line)
        inlining->ranges[inlining->range_count++] = range;
}

static const jvmtiCompiledMethodLoadInlineRecord *find_chains(const void *records)
{
    static const jvmtiCompiledMethodLoadInlineRecord none = {0};
    for (const jvmtiCompiledMethodLoadRecordHeader *at = records; at; at = at->next)
        if (at->kind == JVMTI_CMLR_INLINE_INFO)
            return (const jvmtiCompiledMethodLoadInlineRecord *)at;
    return &none;
}

bool inlining_init(struct inlining *inlining, jvmtiEnv *env, jmethodID method, uint64_t start,
                   uint64_t end, const void *records)
{
    const jvmtiCompiledMethodLoadInlineRecord *chains = find_chains(records);
    size_t levels = 1;
    for (jint i = 0; i < chains->numpcs; i++)
        levels += (size_t)chains->pcinfo[i].numstackframes;
    *inlining = (struct inlining){
        .env = env,
        .methods = malloc(levels * sizeof(struct method)),
        .copies = malloc(levels * sizeof(struct copy)),
        .ranges = malloc(((size_t)chains->numpcs + 2) * sizeof(struct range)),
        .first_copy = NO_COPY,
    };
    if (!inlining->methods || !inlining->copies || !inlining->ranges ||
        find_method(inlining, method) == NO_METHOD)
        return false;

    /* A record's address is where its instructions end, so they start at the one before. */
    for (jint i = 0; i < chains->numpcs; i++) {
        uint64_t pc = (uintptr_t)chains->pcinfo[i].pc;
        if (pc <= start || pc > end)
            continue;
        add_range(inlining, start, &chains->pcinfo[i]);
        start = pc;
    }
    if (start < end)
        add_range(inlining, start, NULL);
    inlining->ranges[inlining->range_count++] = (struct range){end, NO_COPY, 0};
    return true;
}

void inlining_deinit(struct inlining *inlining)
{
    for (uint32_t i = 0; i < inlining->method_count; i++) {
        free(inlining->methods[i].name);
        free(inlining->methods[i].file);
        give_back(inlining->env, inlining->methods[i].lines);
    }
    free(inlining->methods);
    free(inlining->copies);
    free(inlining->ranges);
}
