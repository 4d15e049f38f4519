#include "record/sampling/sampler.h"

#include "base/interning.h"
#include "machine/perf_tasks.h"
#include "process/access.h"
#include "record/sampling/blocked_time.h"
#include "record/sampling/code_sources.h"
#include "record/sampling/followed.h"
#include "record/sampling/kernel_frames.h"
#include "record/sampling/live_files.h"
#include "record/sampling/losses.h"
#include "record/sampling/trampolines.h"
#include "record/sites/modules.h"

enum {
    NAMING_NS = 1000000000,
    LOCK_NS = 1000000, /* The drain may have to wait this long. */
};

struct nsp_sampler {
    struct nsp_session *session;
    pid_t root;
    struct nsp_sample_event event;
    struct nsp_collector *collector;
    uint64_t start_ns;
    struct nsp_map digests; /* The main thread's, by module and generation. */
    pthread_t thread;

    /* That thread's, while it runs. */
    struct nsp_machine machine;
    struct nsp_map names; /* Of threads, by their hashes. */
    struct nsp_live_files files;
    struct nsp_followed followed;
    struct nsp_resolver_options resolving;
    struct nsp_resolver *resolver; /* NULL until it is started. */
    struct nsp_trampolines *trampolines;
    struct nsp_blocked_time blocked;
    struct nsp_tsc_bridge bridge;
    uint64_t raw_lead; /* Of the bridge's clock over the samples'. */
    uint64_t done_ns, named_ns;
    struct nsp_loss_reader losses;
    uint64_t lost; /* As far as the rings have said. */
};

/* The kernel tells only of changes. These wait in the machine until there is a resolver. */
static void list_present(struct nsp_sampler *sampler, const struct nsp_pids *tids)
{
    uint32_t pid = (uint32_t)sampler->root;
    NSP_EACH (tid, tids) {
        size_t size = 0;
        NSP_AUTO_FREE char *name = nsp_proc_read(*tid, "comm", &size);
        if (name && size)
            name[size - 1] = '\0';
        NSP_PUSH(&sampler->machine.changes,
                 {.kind = NSP_CHANGE_NAME,
                  .pid = pid,
                  .tid = (uint32_t)*tid,
                  .name = nsp_intern(&sampler->names, name ? name : "")});
    }
    pid_t live = nsp_proc_live_thread(sampler->root);
    NSP_CLEANUP(nsp_maps_deinit) struct nsp_maps maps = {0};
    nsp_error_destroy(nsp_maps_read(live, &maps));
    NSP_EACH (mapping, &maps) {
        if (!mapping->executable)
            continue;
        NSP_AUTO_FREE char *path = nsp_format("%s%s", *mapping->path ? mapping->path : "//anon",
                                              mapping->replaced ? " (deleted)" : "");
        struct nsp_change change = {
            .kind = NSP_CHANGE_MAP,
            .pid = pid,
            .tid = (uint32_t)live,
            .mapping = {mapping->start, mapping->end, mapping->offset,
                        nsp_binaries_add(&sampler->machine.binaries, path, NULL, ""), false,
                        mapping->inode}};
        nsp_live_files_identify(&sampler->files, &change);
        NSP_PUSH(&sampler->machine.changes, change);
    }
}

/* A blocked thread's stack is read from its memory. */
struct nsp_error *nsp_sampler_check(const struct nsp_record_options *options)
{
    return options->sampling.off_cpu ? nsp_access_check(options->pid)
                                     : nsp_access_check_watching(options->pid);
}

struct nsp_error *nsp_sampler_open(struct nsp_session *session, pid_t root)
{
    const struct nsp_record_options *options = session->options;
    if (!options->sampling.hz)
        return NULL;
    struct nsp_sampler *sampler = session->sampler = nsp_alloc(1, sizeof *sampler);
    sampler->session = session;
    sampler->root = root;
    nsp_live_files_init(&sampler->files, &sampler->machine.binaries);
    struct nsp_error *err = nsp_sample_event_open(&sampler->event, root, options->sampling,
                                                  !options->counters.register_count);
    if (err)
        return nsp_error_wrap(err, "cannot sample");
    sampler->start_ns = nsp_sample_clock();
    nsp_followed_init(&sampler->followed, session, root);
    NSP_AUTO_VECTOR struct nsp_pids tids = {0};
    nsp_proc_list(root, &tids);
    NSP_TRY(nsp_collector_start(&sampler->event,
                                options->pid && nsp_is_followed(&sampler->followed, (uint32_t)root)
                                    ? &tids
                                    : &(struct nsp_pids){0},
                                &sampler->collector));
    list_present(sampler, &tids);
    return NULL;
}

static void read_clocks(struct nsp_sampler *sampler)
{
    uint64_t narrowest = UINT64_MAX;
    for (int attempt = 0; attempt < 3 && narrowest > 2000; attempt++) { /* We may be preempted. */
        uint64_t before = nsp_sample_clock();
        struct nsp_instant now = nsp_instant_now();
        uint64_t after = nsp_sample_clock();
        if (after - before >= narrowest)
            continue;
        narrowest = after - before;
        sampler->raw_lead = now.ns - (before + narrowest / 2);
        nsp_tsc_bridge_extend(&sampler->bridge, now);
    }
}

static uint64_t step_at(const struct nsp_sampler *sampler, uint64_t ns)
{
    return nsp_tsc_bridge_step(&sampler->bridge, ns + sampler->raw_lead);
}

static void apply_change(struct nsp_sampler *sampler, const struct nsp_perf_record *record)
{
    struct nsp_change change;
    if (!nsp_perf_read_change(&(struct nsp_perf_file){0}, *record, &sampler->machine.binaries,
                              &change))
        return;
    if (change.kind == NSP_CHANGE_MAP)
        nsp_live_files_identify(&sampler->files, &change);
    else if (change.kind == NSP_CHANGE_NAME || change.kind == NSP_CHANGE_EXEC)
        change.name = nsp_intern(&sampler->names, change.name);
    nsp_resolver_change(sampler->resolver, &change);
    nsp_followed_change(&sampler->followed, &sampler->machine, &change);
}

static void note_losses(struct nsp_sampler *sampler, struct nsp_sample_losses losses)
{
    sampler->lost += losses.lost;
    nsp_samples_add_losses(sampler->resolving.writer, losses);
}

static void take(struct nsp_sampler *sampler, const struct nsp_collected *item)
{
    const struct nsp_record_options *options = sampler->session->options;
    const struct nsp_perf_record *record = &item->record;
    struct nsp_sample_losses losses;
    struct nsp_sampled_region region;
    if (nsp_loss_read(&sampler->losses, record, &losses)) {
        note_losses(sampler, losses);
    } else if (record->type == NSP_RECORD_REGION) {
        memcpy(&region, record->body.data, sizeof region);
        nsp_trampolines_add(sampler->trampolines, record->pid, &region);
    } else if (record->pid && !nsp_is_followed(&sampler->followed, record->pid)) {
        apply_change(sampler, record);
    } else {
        uint64_t step = step_at(sampler, record->ns);
        if (options->sampling.off_cpu)
            nsp_blocked_time_follow(&sampler->blocked, item, step);
        if (record->type == PERF_RECORD_SAMPLE)
            nsp_resolver_add(sampler->resolver, &item->sample, (struct nsp_sample){.step = step});
        else
            apply_change(sampler, record);
    }
}

static void take_batch(struct nsp_sampler *sampler, const struct nsp_batch *batch)
{
    struct nsp_session *session = sampler->session;
    read_clocks(sampler);
    nsp_session_lock(session);
    nsp_resolver_catch_up(sampler->resolver, sampler->done_ns);
    uint64_t locked = nsp_sample_clock();
    NSP_EACH (item, batch) {
        take(sampler, *item);
        if (nsp_sample_clock() - locked < LOCK_NS)
            continue;
        nsp_session_unlock(session);
        sched_yield();
        nsp_session_lock(session);
        locked = nsp_sample_clock();
    }
    sampler->done_ns = batch->until;
    if (batch->until - sampler->named_ns >= NAMING_NS) {
        nsp_live_files_check(&sampler->files);
        nsp_resolver_name_functions(sampler->resolver);
        sampler->named_ns = batch->until;
    }
    nsp_session_unlock(session);
}

static void *resolve(void *argument)
{
    struct nsp_sampler *sampler = argument;
    nsp_session_lock(sampler->session);
    NSP_AUTO_VECTOR __typeof__(sampler->machine.changes) present = sampler->machine.changes;
    memset(&sampler->machine.changes, 0, sizeof sampler->machine.changes);
    NSP_EACH (change, &present)
        nsp_resolver_change(sampler->resolver, change);
    nsp_session_unlock(sampler->session);
    for (struct nsp_batch batch = {0}; nsp_collector_next(sampler->collector, &batch);)
        take_batch(sampler, &batch);
    return NULL;
}

static void release_lock(void *session)
{
    nsp_session_unlock(session);
}

static void take_lock(void *session)
{
    nsp_session_lock(session);
}

struct nsp_error *nsp_sampler_start(struct nsp_session *session)
{
    struct nsp_sampler *sampler = session->sampler;
    if (!sampler)
        return NULL;
    const struct nsp_sample_event *event = &sampler->event;
    struct nsp_sample_writer *writer = nsp_recording_begin_samples(
        session->recording,
        &(struct nsp_sampling){event->name, event->period_ns, session->options->sampling.off_cpu});
    if (event->attributes.exclude_kernel)
        nsp_recording_add_note(session->recording,
                               "Time in the kernel was not sampled: that " NSP_KERNEL_TAKES ".");
    if (event->hz < session->options->sampling.hz)
        nsp_session_note(session,
                         "kernel.perf_event_max_sample_rate allows only %u samples a second",
                         event->hz);
    if (event->rings.latecomers.count)
        nsp_recording_add_note(session->recording,
                               "Threads that started during the attach may lack samples.");
    sampler->resolving = (struct nsp_resolver_options){session->recording,
                                                       writer,
                                                       &sampler->machine,
                                                       NSP_KERNEL_SYMBOLS,
                                                       true,
                                                       {release_lock, take_lock, session},
                                                       false};
    sampler->resolver = nsp_resolver_create(&sampler->resolving);
    sampler->trampolines = nsp_trampolines_create(sampler->resolver, &sampler->machine);
    nsp_add_code_sources(sampler->resolver, &sampler->resolving, session);
    nsp_tsc_bridge_init(&sampler->bridge, &session->tsc);
    read_clocks(sampler);
    sampler->named_ns = sampler->start_ns;
    sampler->blocked = (struct nsp_blocked_time){sampler->resolver,
                                                 writer,
                                                 sampler->trampolines,
                                                 event->period_ns,
                                                 (uint32_t)sampler->root,
                                                 sampler->start_ns,
                                                 .start_step = step_at(sampler, sampler->start_ns)};
    return nsp_quiet_thread_start(&sampler->thread, resolve, sampler);
}

void nsp_sampler_add_region(struct nsp_session *session, pid_t pid, const struct nsp_module *module,
                            const struct nsp_rt_region *region)
{
    struct nsp_sampler *sampler = session->sampler;
    struct nsp_task_status status;
    if (!sampler || !nsp_task_status_read(pid, &status))
        return;
    uint64_t key = (uint64_t)module->generation << 32 | module->number;
    if (!nsp_map_get(&sampler->digests, key))
        nsp_map_put(&sampler->digests, key, (uintptr_t)nsp_plan_digest_create(&module->plan));
    struct nsp_sampled_region added = {nsp_map_get_pointer(&sampler->digests, key), *region};
    nsp_collector_insert(sampler->collector, NSP_RECORD_REGION, (uint32_t)status.pid, &added,
                         sizeof added);
}

void nsp_sampler_stop(struct nsp_session *session)
{
    if (session->sampler && session->sampler->collector)
        nsp_collector_stop(session->sampler->collector, nsp_sample_clock());
}

/* The rings tell of a loss only with the next record, which may never come. */
static void finish_samples(struct nsp_sampler *sampler, uint64_t lost, uint64_t dropped)
{
    struct nsp_session *session = sampler->session;
    nsp_session_lock(session);
    note_losses(sampler,
                (struct nsp_sample_losses){.lost = lost - NSP_MIN(lost, sampler->lost) + dropped});
    nsp_blocked_time_finish(&sampler->blocked, sampler->done_ns, session->recording);
    nsp_live_files_check(&sampler->files);
    nsp_resolver_finish(sampler->resolver);
    struct nsp_record_result *result = session->result;
    result->samples = nsp_samples_count(sampler->resolving.writer, &result->samples_truncated);
    result->samples_lost = sampler->lost;
    nsp_session_unlock(session);
}

void nsp_sampler_finish(struct nsp_session *session)
{
    struct nsp_sampler *sampler = session->sampler;
    if (!sampler)
        return;
    nsp_sampler_stop(session);
    if (sampler->thread)
        pthread_join(sampler->thread, NULL);
    uint64_t lost = 0;
    uint64_t dropped = sampler->collector ? nsp_collector_destroy(sampler->collector, &lost) : 0;
    nsp_perf_rings_close(&sampler->event.rings);
    if (sampler->resolver)
        finish_samples(sampler, lost, dropped);
    nsp_followed_deinit(&sampler->followed);
    nsp_live_files_deinit(&sampler->files);
    nsp_machine_deinit(&sampler->machine);
    nsp_map_free_values(&sampler->digests);
    nsp_map_free_values(&sampler->names);
    nsp_map_deinit(&sampler->losses.throttled);
    free(sampler);
    session->sampler = NULL;
}
