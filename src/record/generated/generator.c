#include "record/generated/generator.h"

#include <errno.h>
#include <fnmatch.h>

#include "record/generated/followed_dump.h"
#include "record/generated/followed_map.h"
#include "record/generated/python_names.h"
#include "record/sampling/sample_event.h"

struct nsp_generator {
    struct nsp_author author;
    struct nsp_generator *parent;
    uint64_t read_ns, next_search_ns;
    bool has_ended;

    struct nsp_python_names *python; /* Or NULL. It outlasts the end, since forks add to it. */
    /* A dump's times are exact, so it outranks the perf map. */
    struct nsp_jit_map *dumped; /* NULL until there is one. */
    struct NSP_VECTOR(struct nsp_followed_dump *) dumps;
    struct nsp_followed_map listed;
};

struct nsp_generator *nsp_generator_create(struct nsp_jit_setting *setting, pid_t pid, uint64_t ns,
                                           struct nsp_generator *parent)
{
    if (setting->is_live)
        nsp_jit_setting_start_clocks(setting);
    struct nsp_generator generator = {
        {setting, parent ? &parent->author : NULL, pid, .born_ns = ns}, .parent = parent};
    return nsp_duplicate(&generator, sizeof generator);
}

bool nsp_is_jitdump_path(const char *path)
{
    const char *name = basename(path);
    return !fnmatch("*jit-[0-9]*.dump", name, 0) || !fnmatch("*jit-[0-9]*.dump (deleted)", name, 0);
}

static struct nsp_followed_dump *add_dump(struct nsp_generator *generator, const char *path, int fd,
                                          uint64_t ns)
{
    if (!generator->dumped)
        generator->dumped = nsp_jit_map_create();
    NSP_PUSH(&generator->dumps,
             nsp_followed_dump_create(&generator->author, generator->dumped, path, fd, ns));
    generator->read_ns = 0;
    return NSP_LAST(&generator->dumps);
}

void nsp_generator_add_dump(struct nsp_generator *generator, const char *path, uint64_t inode,
                            uint64_t ns)
{
    NSP_EACH (dump, &generator->dumps)
        if (nsp_starts_with(path, (*dump)->path) ||
            ((*dump)->is_ours && nsp_starts_with(path, "/memfd:")))
            return;
    int fd = -1;
    struct nsp_error *err = nsp_author_open(&generator->author, path, inode, &fd);
    if (err && err->code == ENOENT)
        fd = nsp_author_open_by_descriptor(&generator->author, basename(path));
    if (err && fd < 0)
        nsp_jit_setting_warn(generator->author.setting, path, "lack names", err->message);
    nsp_error_destroy(err);
    add_dump(generator, path, fd, ns);
}

void nsp_generator_adopt_dump(struct nsp_generator *generator, int fd, const char *path)
{
    nsp_author_identify(&generator->author);
    add_dump(generator, *path ? path : "its jitdump", fd, generator->author.born_ns)->is_ours =
        true;
}

void nsp_generator_adopt_python_table(struct nsp_generator *generator, int fd)
{
    nsp_python_names_destroy(generator->python);
    generator->python = nsp_python_names_create(fd);
}

static void read_files(struct nsp_generator *generator)
{
    struct nsp_jit_setting *setting = generator->author.setting;
    uint64_t now = setting->is_live ? nsp_sample_clock() : UINT64_MAX;
    if (setting->is_live && generator->dumps.count)
        nsp_jit_setting_read_clocks(setting);
    NSP_EACH (dump, &generator->dumps)
        nsp_followed_dump_read(*dump, now);
    nsp_followed_map_read(&generator->listed, &generator->author, now);
    generator->read_ns = now;
}

static void look_for_perf_map(struct nsp_generator *generator)
{
    if (generator->has_ended || generator->listed.reader.map)
        return;
    nsp_followed_map_open(&generator->listed, &generator->author);
    if (generator->listed.reader.map)
        read_files(generator);
}

bool nsp_generator_has_files(struct nsp_generator *generator)
{
    look_for_perf_map(generator);
    return generator->dumped || generator->listed.reader.map;
}

static struct nsp_jit_hit find_in(struct nsp_jit_map *map, uint64_t address, uint64_t ns)
{
    return map ? nsp_jit_map_find(map, address, ns) : (struct nsp_jit_hit){0};
}

static struct nsp_jit_hit find_own(struct nsp_generator *generator, uint64_t address, uint64_t ns)
{
    if (!generator->has_ended && ns >= generator->read_ns)
        read_files(generator);
    struct nsp_jit_hit hit = find_in(generator->dumped, address, ns);
    if (hit.code)
        return hit;
    if (ns >= generator->next_search_ns) {
        generator->next_search_ns =
            generator->author.setting->is_live ? ns + NSP_SIDE_SEARCH_INTERVAL_NS : UINT64_MAX;
        look_for_perf_map(generator);
    }
    return find_in(generator->listed.reader.map, address, ns);
}

struct nsp_jit_hit nsp_generator_find(struct nsp_generator *generator, uint64_t address,
                                      uint64_t ns)
{
    struct nsp_jit_hit hit = {0};
    for (const struct nsp_generator *each = generator; each && !hit.code; each = each->parent)
        if (each->python)
            hit = nsp_python_names_find(each->python, address);
    for (; generator && !hit.code; generator = generator->parent) {
        hit = find_own(generator, address, ns);
        ns = generator->author.born_ns;
    }
    return hit;
}

enum nsp_jit_certainty nsp_generator_certainty(const struct nsp_generator *generator, uint64_t ns)
{
    if (generator->has_ended || !generator->author.setting->is_live)
        return NSP_JIT_SURE;
    NSP_EACH (dump, &generator->dumps)
        if (!nsp_followed_dump_is_sure(*dump, ns))
            return NSP_JIT_UNSURE;
    return generator->dumps.count ? NSP_JIT_SURE : NSP_JIT_SURE_IF_FOUND;
}

void nsp_generator_end(struct nsp_generator *generator)
{
    if (generator->has_ended)
        return;
    if (generator->author.is_identified)
        nsp_followed_map_open(&generator->listed, &generator->author);
    read_files(generator);
    nsp_followed_map_close(&generator->listed, &generator->author);
    NSP_EACH (dump, &generator->dumps)
        nsp_followed_dump_close(*dump);
    nsp_author_close(&generator->author);
    generator->has_ended = true;
}

void nsp_generator_destroy(struct nsp_generator *generator)
{
    nsp_generator_end(generator);
    NSP_EACH (dump, &generator->dumps)
        nsp_followed_dump_destroy(*dump);
    NSP_RELEASE(&generator->dumps);
    nsp_jit_map_destroy(generator->dumped);
    nsp_jit_map_destroy(generator->listed.reader.map);
    nsp_python_names_destroy(generator->python);
    free(generator);
}

void nsp_generator_find_inlining(struct nsp_generator *generator, const struct nsp_jit_code *code)
{
    for (; generator; generator = generator->parent)
        if (generator->dumped && code->number < nsp_jit_map_count(generator->dumped) &&
            nsp_jit_map_code(generator->dumped, code->number) == code)
            NSP_EACH (dump, &generator->dumps)
                nsp_jitdump_find_inlining((*dump)->reader, code);
}
