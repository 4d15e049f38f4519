#include "analysis/samples/sample_set.h"

#include <xxhash.h>

#include "analysis/samples/sample_file.h"

/* `known` is from a text's hash to the set's copy. */
static const char *intern(struct nsp_sample_set *set, struct nsp_map *known, const char *text)
{
    if (!text)
        return NULL;
    uint64_t key = nsp_map_key_of(text);
    if (!nsp_map_get(known, key)) {
        NSP_PUSH(&set->frames.strings, nsp_strdup(text));
        nsp_map_put(known, key, (uintptr_t)NSP_LAST(&set->frames.strings));
    }
    return nsp_map_get_pointer(known, key);
}

/* Takes over what it can of `part`. */
static void absorb(struct nsp_sample_set *set, struct nsp_map *strings, struct nsp_sample_set *part)
{
    struct nsp_sampled_frames *frames = &set->frames;
    uint32_t stacks = (uint32_t)set->stacks.count;
    NSP_EACH (level, &part->frames.levels)
        level->file = intern(set, strings, level->file);
    NSP_EACH (frame, &part->frames.frames) {
        frame->first_level += (uint32_t)frames->levels.count;
        frame->code += frame->code ? (uint32_t)frames->codes.count : 0;
    }
    NSP_EACH (stack, &part->stacks) {
        stack->parent += stack->parent ? stacks : 0;
        stack->frame += (uint32_t)frames->frames.count;
    }
    NSP_EACH (sum, &part->sums)
        sum->stack += stacks;
    NSP_EACH (sample, &part->timed)
        sample->stack += stacks;
    NSP_ABSORB(&frames->levels, &part->frames.levels);
    NSP_ABSORB(&frames->frames, &part->frames.frames);
    NSP_ABSORB(&frames->codes, &part->frames.codes);
    NSP_ABSORB(&set->stacks, &part->stacks);
    NSP_ABSORB(&set->sums, &part->sums);
    NSP_ABSORB(&set->timed, &part->timed);
    set->count += part->count;
    set->untimed += part->untimed;
    set->truncated += part->truncated;
}

static bool has_room(const struct nsp_sample_set *set)
{
    size_t counts = set->stacks.count | set->sums.count | set->frames.levels.count |
                    set->frames.frames.count | set->frames.codes.count;
    return counts <= INT32_MAX;
}

static struct nsp_error *read_part(struct nsp_sample_set *set, struct nsp_sample_source source,
                                   struct nsp_summary *summary, struct nsp_sample_names *names)
{
    NSP_TRY(nsp_summary_open_part(&source.part->translation.place, &source.own));
    struct nsp_error *err = nsp_summary_load_index(source.own);
    if (!err && source.own->catalog->has_samples) {
        nsp_sample_file_read(set, source, summary, names);
        err = set->damage;
        set->damage = NULL;
    }
    nsp_summary_destroy(source.own);
    return err;
}

static void read_parts(struct nsp_sample_set *set, struct nsp_summary *summary, bool with_times,
                       struct nsp_sample_names *names)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map strings = {0};
    NSP_PUSH(&set->stacks, {0});
    NSP_EACH (part, &nsp_summary_joined(summary)->parts) {
        if (!part->is_open)
            continue;
        NSP_CLEANUP(nsp_sample_set_deinit) struct nsp_sample_set own = {0};
        struct nsp_sample_source source = {.part = part, .with_times = with_times};
        struct nsp_error *err = has_room(set) ? read_part(&own, source, summary, names)
                                              : nsp_error_create("there are too many stacks");
        absorb(set, &strings, &own);
        if (set->damage)
            nsp_error_destroy(err);
        else
            set->damage = err;
    }
}

/* Processes that run one file each give its functions' code. */
static void share_code(struct nsp_sampled_frames *frames)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map firsts = {0};
    NSP_EACH (frame, &frames->frames) {
        if (!frame->code || frame->kind == NSP_FRAME_GENERATED)
            continue;
        struct nsp_sampled_code *own = &frames->codes.items[frame->code - 1];
        uint64_t fields[] = {frame->module, own->start};
        uint64_t key = XXH3_64bits(fields, sizeof fields), number = nsp_map_get(&firsts, key);
        if (!number) {
            nsp_map_put(&firsts, key, frame->code);
            continue;
        }
        struct nsp_sampled_code *first = &frames->codes.items[number - 1];
        if (!first->bytes && own->bytes)
            first->bytes = nsp_duplicate(own->bytes, first->size = own->size);
        frame->code = (uint32_t)number;
    }
}

void nsp_sample_set_read(struct nsp_sample_set *set, struct nsp_summary *summary, bool with_times)
{
    NSP_CLEANUP(nsp_sample_names_deinit)
    struct nsp_sample_names names = {.catalog = nsp_summary_own_catalog(summary)};
    if (nsp_summary_joined(summary))
        read_parts(set, summary, with_times, &names);
    else
        nsp_sample_file_read(set, (struct nsp_sample_source){summary, NULL, with_times}, summary,
                             &names);
    share_code(&set->frames);
}

void nsp_sample_set_deinit(struct nsp_sample_set *set)
{
    nsp_sampled_frames_deinit(&set->frames);
    NSP_RELEASE(&set->stacks);
    NSP_RELEASE(&set->sums);
    NSP_RELEASE(&set->timed);
    nsp_error_destroy(set->damage);
}
