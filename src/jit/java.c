#include "jit/java.h"

#include "jit/dump_format.h"

struct methods NSP_VECTOR(struct nsp_jit_function);

static void read_methods(struct nsp_jit_fields *fields, struct methods *methods)
{
    for (uint32_t count = nsp_jit_read_u32(fields); count && !fields->bytes.failed; count--) {
        const char *name = nsp_read_string(&fields->bytes), *file = nsp_read_string(&fields->bytes);
        NSP_PUSH(methods, {name, {*file ? file : NULL, nsp_jit_read_u32(fields), 0}});
    }
}

static const char *file_of(const struct methods *methods, const struct nsp_jit_frames *frames,
                           uint32_t frame)
{
    return (frame == NSP_JIT_NO_FRAME ? methods->items[0] : frames->items[frame].function)
        .declared.file;
}

static bool is_known(const struct nsp_jit_frames *frames, uint32_t frame)
{
    return frame == NSP_JIT_NO_FRAME || frame < frames->count;
}

static bool read_copies(struct nsp_jit_fields *fields, const struct methods *methods,
                        struct nsp_jit_frames *frames)
{
    frames->count = 0;
    for (uint32_t count = nsp_jit_read_u32(fields); count; count--) {
        uint32_t method = nsp_jit_read_u32(fields), parent = nsp_jit_read_u32(fields);
        uint32_t line = nsp_jit_read_u32(fields);
        if (fields->bytes.failed || method >= methods->count || !is_known(frames, parent))
            return false;
        NSP_PUSH(frames,
                 {methods->items[method], parent, {file_of(methods, frames, parent), line, 0}});
    }
    return true;
}

bool nsp_java_read_inlining(struct nsp_jit_fields *rest, struct nsp_jit_code *code,
                            struct nsp_jit_lines *lines, struct nsp_jit_frames *frames)
{
    if (nsp_jit_read_u32(rest) != NSP_JITDUMP_INLINING)
        return true;
    NSP_AUTO_VECTOR struct methods methods = {0};
    read_methods(rest, &methods);
    if (!methods.count || !read_copies(rest, &methods, frames))
        return false;
    struct nsp_jit_fields trial = *rest;
    for (size_t i = 0; i < lines->count; i++)
        if (!is_known(frames, nsp_jit_read_u32(&trial)))
            return false;
    if (trial.bytes.failed)
        return false;
    NSP_EACH (line, lines) {
        line->frame = nsp_jit_read_u32(rest);
        line->at.file = file_of(&methods, frames, line->frame);
    }
    code->kind = NSP_JIT_JAVA;
    code->function = methods.items[0];
    code->frames = frames->items;
    code->frame_count = (uint32_t)frames->count;
    return true;
}

bool nsp_java_is_unload(struct nsp_jit_fields body)
{
    return !nsp_jit_read_u64(&body) && nsp_jit_read_u32(&body) == NSP_JITDUMP_UNLOAD;
}

void nsp_java_unload(struct nsp_jit_map *map, uint64_t ns, uint64_t address)
{
    /* The JVM tells of it late, when a stub may have the place. */
    struct nsp_jit_hit hit = nsp_jit_map_find(map, address, ns);
    if (hit.code && !hit.offset && hit.code->kind == NSP_JIT_JAVA)
        nsp_jit_map_unload(map, ns, address, hit.code->size);
}
