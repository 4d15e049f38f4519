#include "itrace/runs.h"

void nsp_run_cache_init(struct nsp_run_cache *cache, const struct nsp_traced_code *code)
{
    *cache = (struct nsp_run_cache){.code = code,
                                    .by_place = nsp_alloc(code->places.count, sizeof(void *))};
}

void nsp_run_cache_deinit(struct nsp_run_cache *cache)
{
    NSP_EACH (run, &cache->runs)
        free(*run);
    NSP_RELEASE(&cache->runs);
    free((void *)cache->by_place);
    nsp_map_deinit(&cache->by_bytes);
    nsp_map_deinit(&cache->prefixes);
}

/* A run that falls through, from where `start` is. */
static struct nsp_code_run *add_run(struct nsp_run_cache *cache, const struct nsp_code_run *start,
                                    const uint8_t *lengths, size_t count)
{
    struct nsp_code_run *run = nsp_alloc(1, sizeof *run + count);
    run->number = (uint32_t)cache->runs.count;
    run->count = (uint8_t)count;
    run->flow = NSP_FLOW_NEXT;
    run->object = start->object;
    run->address = start->address;
    run->bytes = start->bytes;
    for (size_t i = 0; i < count; i++)
        run->size += run->lengths[i] = lengths[i];
    run->target = run->address + run->size;
    NSP_PUSH(&cache->runs, run);
    return run;
}

static struct nsp_code_run *decode(struct nsp_run_cache *cache, const struct nsp_code_run *start,
                                   size_t known)
{
    uint64_t end = cache->code->objects.items[start->object].end;
    uint8_t lengths[NSP_LONGEST_RUN];
    size_t count = 0, size = 0;
    struct nsp_insn insn;
    do {
        if (!nsp_insn_decode(start->bytes + size, known - size, &insn))
            insn = (struct nsp_insn){.length = 1, .flow = NSP_FLOW_TRAP};
        size += lengths[count++] = insn.length;
    } while (insn.flow == NSP_FLOW_NEXT && count < NSP_LONGEST_RUN && size < known &&
             start->address + size < end);

    struct nsp_code_run *run = add_run(cache, start, lengths, count);
    run->flow = insn.flow;
    run->takes_outcome = insn.flow == NSP_FLOW_BRANCH || insn.flow == NSP_FLOW_LOOP ||
                         insn.flow == NSP_FLOW_TRANSACTION;
    if (nsp_insn_is_relative(&insn))
        run->target += (uint64_t)nsp_insn_imm(&insn, run->bytes + size - insn.length);
    else
        run->takes_place = insn.flow != NSP_FLOW_NEXT;
    return run;
}

struct nsp_code_run *nsp_run_cache_find(struct nsp_run_cache *cache, uint32_t object,
                                        uint64_t address)
{
    size_t known = 0;
    const uint8_t *bytes = nsp_traced_code_bytes(cache->code, object, address, &known);
    struct nsp_code_run *run = nsp_map_get_pointer(&cache->by_bytes, (uintptr_t)bytes);
    if (run || !bytes)
        return run;
    run = decode(
        cache, &(struct nsp_code_run){.object = object, .address = address, .bytes = bytes}, known);
    nsp_map_put(&cache->by_bytes, (uintptr_t)bytes, (uintptr_t)run);
    return run;
}

struct nsp_code_run *nsp_run_cache_prefix(struct nsp_run_cache *cache,
                                          const struct nsp_code_run *run, size_t count)
{
    uint64_t key = (uint64_t)run->number * NSP_LONGEST_RUN + count;
    struct nsp_code_run *prefix = nsp_map_get_pointer(&cache->prefixes, key);
    if (!prefix) {
        prefix = add_run(cache, run, run->lengths, count);
        nsp_map_put(&cache->prefixes, key, (uintptr_t)prefix);
    }
    return prefix;
}
