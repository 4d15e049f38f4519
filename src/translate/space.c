#include "process/memory.h"
#include "translate/writer.h"

extern const uint8_t nsp_cache_runtime[];
extern const uint64_t nsp_cache_runtime_size;

static struct nsp_cache_header routines(void)
{
    struct nsp_cache_header header;
    memcpy(&header, nsp_cache_runtime, sizeof header);
    return header;
}

struct nsp_error *nsp_cache_install(int memory, uint64_t cache, uint64_t pool, uint64_t *rip,
                                    uint64_t *gs_base)
{
    uint64_t thread = cache + NSP_IN_CACHE(threads);
    *rip = cache + routines().visit;
    *gs_base = thread;
    NSP_TRY(nsp_memory_write(memory, cache, nsp_cache_runtime, nsp_cache_runtime_size));
    NSP_TRY(nsp_memory_write(memory,
                             cache + routines().hooks + offsetof(struct nsp_rt_header, pool), &pool,
                             sizeof pool));
    return nsp_memory_write(memory, thread + NSP_CACHE_SELF, &thread, sizeof thread);
}

struct nsp_error *nsp_cache_make_partial(int memory, uint64_t cache, uint64_t settings)
{
    uint64_t addresses[] = {cache + routines().enter, cache + routines().stand_in, cache};
    NSP_TRY(nsp_memory_write(memory, settings + offsetof(struct nsp_rt_settings, enter_cache),
                             addresses, sizeof addresses));
    return nsp_memory_write(memory, cache + NSP_IN_CACHE(is_partial), &(uint32_t){true},
                            sizeof(uint32_t));
}

/* But for its stores. False if there is none. */
static bool read_answer(int memory, uint64_t cache, struct nsp_cache_answer *answer)
{
    size_t size = offsetof(struct nsp_cache_answer, stores);
    return pread(memory, answer, size, (off_t)(cache + NSP_IN_CACHE(answer))) == (ssize_t)size &&
           answer->stamp;
}

uint64_t nsp_cache_read_stamp(int memory, uint64_t cache)
{
    struct nsp_cache_answer answer;
    return read_answer(memory, cache, &answer) ? answer.stamp : 0;
}

uint64_t nsp_space_stamp(const struct nsp_space *space)
{
    return space->answer.stamp;
}

struct nsp_space *nsp_space_create(int memory, uint64_t cache, bool is_partial,
                                   struct nsp_code_sink sink)
{
    struct nsp_space *space = nsp_alloc(1, sizeof *space);
    space->memory = memory;
    space->cache = cache;
    space->is_partial = is_partial;
    space->sink = sink;
    space->routines = routines();
    space->used = NSP_IN_CACHE(code);
    struct nsp_cache_answer *answer = &space->answer;
    if (read_answer(memory, cache, answer)) { /* Threads may be in that code, so it stays. */
        space->used = answer->used;
        space->row_count = answer->row_count;
        answer->forgets = true;
    }
    return space;
}

struct nsp_space *nsp_space_copy(const struct nsp_space *space, int memory)
{
    struct nsp_space *copy = nsp_duplicate(space, sizeof *space);
    copy->memory = memory;
    copy->is_forked = true;
    NSP_UNSHARE(&copy->objects);
    NSP_UNSHARE(&copy->doors);
    NSP_UNSHARE(&copy->links);
    nsp_map_unshare(&copy->chains);
    nsp_objects_copy(copy);
    return copy;
}

void nsp_space_destroy(struct nsp_space *space)
{
    if (!space)
        return;
    nsp_objects_release(space);
    nsp_map_deinit(&space->chains);
    NSP_RELEASE(&space->doors);
    NSP_RELEASE(&space->links);
    nsp_close_slot(&space->memory);
    free(space);
}

bool nsp_space_exists(const struct nsp_space *space)
{
    return pread(space->memory, &(char){0}, 1, (off_t)space->cache) == 1;
}

static struct nsp_error *translate(struct nsp_space *space, pid_t tid,
                                   struct nsp_cache_request request)
{
    struct nsp_object *object = NULL;
    NSP_TRY(nsp_objects_find(space, tid, request.address, &object));
    if (!object) {
        space->answer.gap = NSP_GAP_NOT_CODE;
        return NULL;
    }
    if (object->is_unreadable) {
        space->answer.gap = NSP_GAP_UNSEEN_CHANGES;
        return NULL;
    }
    if (!nsp_object_decode(space, object, request.address, &(struct nsp_line){0})) {
        space->answer.gap = NSP_GAP_UNKNOWN_INSTRUCTION;
        return NULL;
    }
    enum nsp_door_kind kind = request.reason == NSP_VISIT_CALL_MISS ? NSP_DOOR_CALL
                              : request.reason == NSP_VISIT_MISS    ? NSP_DOOR_JUMP
                                                                    : NSP_NO_DOOR;
    return nsp_batch_translate(space, object, request.address, kind);
}

struct nsp_error *nsp_space_serve(struct nsp_space *space, pid_t tid, uint64_t stamp,
                                  struct nsp_space **as_forked)
{
    struct nsp_cache_answer *answer = &space->answer;
    struct nsp_cache_request request;
    NSP_TRY(nsp_memory_read(space->memory, space->cache + NSP_IN_CACHE(request), &request,
                            sizeof request));
    if (request.has_forked && !answer->forgets)
        *as_forked = nsp_space_copy(space, -1);
    answer->stamp = stamp;
    if (space->is_forked)
        NSP_TRY(nsp_objects_forget_volatile(space));
    space->is_forked = false;
    answer->store_count = 0;
    if (answer->gap != NSP_GAP_CACHE_FULL) { /* Our tables are ahead of the cache for good. */
        answer->gap = NSP_GAP_NONE;
        NSP_TRY(request.reason == NSP_VISIT_REMAP
                    ? nsp_objects_forget(space, request.address, request.end)
                    : translate(space, tid, request));
    }
    answer->row_count = space->row_count;
    answer->used = space->used;
    NSP_TRY(nsp_memory_write(space->memory, space->cache + NSP_IN_CACHE(answer), answer,
                             offsetof(struct nsp_cache_answer, stores) +
                                 answer->store_count * sizeof *answer->stores));
    answer->forgets = false;
    return NULL;
}
