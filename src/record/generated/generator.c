#include "record/generated/generator.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <time.h>

#include "analysis/recording/recording.h"
#include "jit/perf_map.h"
#include "process/procfs.h"
#include "record/generated/side_file.h"
#include "record/generated/unflushed.h"
#include "record/sampling/sample_event.h"

#define NS_PER_SECOND INT64_C(1000000000)
#define SEARCH_INTERVAL_NS 20000000 /* For a file or a stream that is not there yet. */
#define MOST_STREAM_SEARCHES 8
#define FILE_CLOCK_LAG_NS 50000000    /* Files are dated by a coarse clock. */
#define KEPT_TAIL (UINT64_C(1) << 20) /* Of a dump that is freed as it is read. */

struct dump {
    char *path; /* For messages. */
    int fd;     /* -1 once it is closed, or if it was refused. */
    bool is_ours;
    uint64_t offset, freed;
    struct nsp_jit_clock clock;
    struct nsp_jitdump *reader;
    struct nsp_unflushed *unflushed;
    unsigned stream_searches;
    uint64_t next_search_ns;
    uint64_t whole_until; /* All that was written before then has been read. */
};

struct nsp_generator {
    struct nsp_jit_setting *setting;
    struct nsp_generator *parent;
    pid_t pid;
    uint64_t born_ns, read_ns;
    bool has_ended;

    bool is_identified; /* The rest of this group is set. */
    struct nsp_side_trust trust;
    pid_t inner_pid;
    int root; /* Its /, or -1. */
    int64_t started_unix_ns;
    int64_t ahead_ns; /* Of its clock. */

    /* A dump's times are exact, so it outranks the perf map. Each is NULL until it has a file. */
    struct nsp_jit_map *dumped;
    struct NSP_VECTOR(struct dump *) dumps;
    struct nsp_perf_map listed;
    int perf_map;
    int earlier_map; /* The one that we removed for the program before an exec; or -1. */
    uint64_t perf_map_offset, next_search_ns;
    bool claims_perf_map, refused_perf_map;
};

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)(now.tv_sec * NS_PER_SECOND + now.tv_nsec);
}

/* The best of a few tries, since we may be preempted between the two clocks. */
static void read_both_clocks(struct nsp_jit_clock *clock)
{
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < 3; i++) {
        uint64_t before = __builtin_ia32_rdtsc(), ns = nsp_sample_clock();
        uint64_t took = __builtin_ia32_rdtsc() - before;
        if (took < least)
            *clock = (struct nsp_jit_clock){true, .ticks = before + took / 2, .ns = ns};
        least = NSP_MIN(least, took);
    }
}

/* Records are converted soon after they are written, so an error in the rate has little to act on.
 */
void nsp_jit_setting_read_clocks(struct nsp_jit_setting *setting)
{
    const struct nsp_jit_clock *first = &setting->first_clock;
    struct nsp_jit_clock *now = &setting->clock;
    if (!first->ticks)
        read_both_clocks(&setting->first_clock);
    do
        read_both_clocks(now);
    while (now->ns - first->ns < NS_PER_SECOND / 1000);
    now->ns_per_tick = (double)(now->ns - first->ns) / (double)(now->ticks - first->ticks);
}

struct nsp_generator *nsp_generator_create(struct nsp_jit_setting *setting, pid_t pid, uint64_t ns,
                                           struct nsp_generator *parent)
{
    if (setting->is_live && !setting->first_clock.ticks)
        read_both_clocks(&setting->first_clock);
    struct nsp_generator *generator = nsp_alloc(1, sizeof *generator);
    *generator = (struct nsp_generator){.setting = setting,
                                        .parent = parent,
                                        .pid = pid,
                                        .born_ns = ns,
                                        .root = -1,
                                        .perf_map = -1,
                                        .earlier_map = -1,
                                        .claims_perf_map = parent && parent->claims_perf_map};
    return generator;
}

static int64_t monotonic_offset(pid_t pid)
{
    NSP_AUTO_FREE char *text = nsp_proc_read(pid, "timens_offsets", NULL);
    char *at = text ? strstr(text, "monotonic") : NULL;
    int64_t seconds = at ? strtoll(at + strlen("monotonic"), &at, 10) : 0;
    return at ? seconds * NS_PER_SECOND + strtoll(at, NULL, 10) : 0;
}

/* The earliest date that a file can have if it was written when `clock` read `ns`. */
static int64_t date_of(clockid_t clock, uint64_t ns)
{
    return (int64_t)(read_clock(CLOCK_REALTIME) - read_clock(clock) + ns) - FILE_CLOCK_LAG_NS;
}

static int64_t start_date(const struct nsp_generator *generator)
{
    enum {
        FIELDS_BEFORE_START = 20 /* From the one after the name. */
    };
    NSP_AUTO_FREE char *text = nsp_proc_read(generator->pid, "stat", NULL);
    const char *at = text ? strrchr(text, ')') : NULL;
    for (int i = 0; at && i < FIELDS_BEFORE_START; i++)
        at = strchr(at + 1, ' ');
    uint64_t ns_per_tick = (uint64_t)(NS_PER_SECOND / sysconf(_SC_CLK_TCK));
    return at ? date_of(CLOCK_BOOTTIME, strtoull(at, NULL, 10) * ns_per_tick)
              : date_of(CLOCK_MONOTONIC, generator->born_ns);
}

/* A process that has gone is taken to have been like its parent, or else like us. */
static void identify(struct nsp_generator *generator)
{
    const struct nsp_jit_setting *setting = generator->setting;
    if (generator->is_identified)
        return;
    generator->is_identified = true;
    const struct nsp_generator *parent = generator->parent;
    uid_t user = parent && parent->is_identified ? parent->trust.users[0] : geteuid();
    generator->inner_pid = generator->pid;
    pid_t thread = setting->is_live ? nsp_proc_live_thread(generator->pid) : 0;
    struct nsp_task_status status;
    if (setting->is_live && nsp_task_status_read(generator->pid, &status)) {
        user = status.user;
        generator->inner_pid = status.inner_tid ? status.inner_tid : generator->pid;
    }
    generator->started_unix_ns = setting->is_live ? start_date(generator) : 0;
    generator->trust =
        (struct nsp_side_trust){.users = {setting->is_live ? user : setting->owner, user}};
    NSP_AUTO_FREE char *root = nsp_format("/proc/%d/root", thread);
    if (thread) {
        generator->root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
        generator->ahead_ns = monotonic_offset(thread) - monotonic_offset(getpid());
    }
    if (generator->root < 0)
        generator->root = open(setting->root ? setting->root : "/", O_PATH | O_CLOEXEC);
}

static void warn(const struct nsp_generator *generator, const char *path, const char *verdict,
                 const char *reason)
{
    const struct nsp_jit_setting *setting = generator->setting;
    NSP_AUTO_FREE char *text =
        nsp_format("generated code may %s, because of %s: %s", verdict, path, reason);
    NSP_AUTO_FREE char *sentence = nsp_format("G%s.", text + 1);
    if (setting->warnings)
        NSP_PUSH(setting->warnings, nsp_strdup(text));
    if (setting->recording)
        nsp_recording_add_warning(setting->recording, sentence);
    if (setting->recording && setting->tell)
        setting->tell(text);
}

/* `path` is as the process knows it. */
static struct nsp_error *open_file(struct nsp_generator *generator, const char *path,
                                   uint64_t inode, int *fd)
{
    identify(generator);
    const struct nsp_jit_setting *setting = generator->setting;
    struct nsp_side_trust trust = generator->trust;
    struct nsp_task_status status;
    if (!setting->is_live)
        trust.inode = inode; /* A recording does not say who ran it. */
    else if (nsp_task_status_read(generator->pid, &status))
        trust.users[0] = status.user; /* It may have given up its privileges meanwhile. */
    struct nsp_error *err =
        nsp_side_file_open(generator->root, path + strspn(path, "/"), false, &trust, fd);
    if (!err || err->code != ENOENT || !setting->beside)
        return err;
    nsp_error_destroy(err);
    NSP_AUTO_FREE char *moved = nsp_format("%s/%s", setting->beside, basename(path));
    return nsp_side_file_open(AT_FDCWD, moved, false, &trust, fd);
}

/* For a dump that has lost its name, or whose path is not from the process's root. */
static int open_by_descriptor(const struct nsp_generator *generator, const char *name)
{
    enum {
        MOST_DESCRIPTORS = 1024
    };
    for (int number = 0; generator->setting->is_live && number < MOST_DESCRIPTORS; number++) {
        NSP_AUTO_FREE char *path = nsp_format("/proc/%d/fd/%d", generator->pid, number);
        char target[PATH_MAX] = "";
        int fd = -1;
        if (readlink(path, target, sizeof target - 1) < 0 ||
            !nsp_starts_with(basename(target), name))
            continue;
        nsp_error_destroy(nsp_side_file_open(AT_FDCWD, path, true, &generator->trust, &fd));
        return fd;
    }
    return -1;
}

bool nsp_is_jitdump_path(const char *path)
{
    const char *name = basename(path);
    return !fnmatch("*jit-[0-9]*.dump", name, 0) || !fnmatch("*jit-[0-9]*.dump (deleted)", name, 0);
}

static struct dump *add_dump(struct nsp_generator *generator, const char *path, int fd, uint64_t ns)
{
    if (!generator->dumped)
        generator->dumped = nsp_jit_map_create();
    struct dump *dump = nsp_alloc(1, sizeof *dump);
    *dump = (struct dump){.path = nsp_strdup(path), .fd = fd, .clock.begun_ns = ns};
    dump->reader = nsp_jitdump_create(generator->dumped, &dump->clock);
    NSP_PUSH(&generator->dumps, dump);
    generator->read_ns = 0;
    return dump;
}

void nsp_generator_add_dump(struct nsp_generator *generator, const char *path, uint64_t inode,
                            uint64_t ns)
{
    NSP_EACH (dump, &generator->dumps)
        if (nsp_starts_with(path, (*dump)->path) ||
            ((*dump)->is_ours && nsp_starts_with(path, "/memfd:")))
            return;
    int fd = -1;
    struct nsp_error *err = open_file(generator, path, inode, &fd);
    if (err && err->code == ENOENT)
        fd = open_by_descriptor(generator, basename(path));
    if (err && fd < 0)
        warn(generator, path, "lack names", err->message);
    nsp_error_destroy(err);
    add_dump(generator, path, fd, ns);
}

void nsp_generator_adopt_dump(struct nsp_generator *generator, int fd, const char *path)
{
    identify(generator);
    add_dump(generator, *path ? path : "its jitdump", fd, generator->born_ns)->is_ours = true;
}

static void read_unflushed(struct nsp_generator *generator, struct dump *dump, uint64_t now)
{
    if (!dump->unflushed && dump->stream_searches < MOST_STREAM_SEARCHES &&
        now >= dump->next_search_ns) {
        dump->unflushed = nsp_unflushed_open(nsp_proc_live_thread(generator->pid), dump->fd);
        dump->next_search_ns = now + ((uint64_t)SEARCH_INTERVAL_NS << dump->stream_searches++);
    }
    struct nsp_bytes *bytes = &generator->setting->buffer;
    uint64_t start = 0;
    if (!dump->unflushed || !nsp_unflushed_read(dump->unflushed, &start, bytes) ||
        start > dump->offset)
        return;
    size_t known = NSP_MIN(dump->offset - start, bytes->count);
    nsp_jitdump_feed(dump->reader, bytes->items + known, bytes->count - known);
    dump->offset += bytes->count - known;
    dump->whole_until = now;
}

static void read_dump(struct nsp_generator *generator, struct dump *dump, uint64_t now)
{
    struct nsp_bytes *bytes = &generator->setting->buffer;
    uint64_t begun_ns = dump->clock.begun_ns;
    dump->clock = generator->setting->clock;
    dump->clock.begun_ns = begun_ns;
    dump->clock.ahead_ns = generator->ahead_ns;
    for (; !nsp_jitdump_has_stopped(dump->reader) &&
           nsp_side_file_read(dump->fd, dump->offset, bytes);
         dump->offset += bytes->count)
        nsp_jitdump_feed(dump->reader, bytes->items, bytes->count);
    if (generator->setting->is_live)
        read_unflushed(generator, dump, now);
    if (dump->is_ours && dump->offset - dump->freed > 2 * KEPT_TAIL) {
        dump->freed = dump->offset - KEPT_TAIL;
        fallocate(dump->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)dump->freed);
    }
}

static char *perf_map_path(struct nsp_generator *generator)
{
    identify(generator);
    return nsp_format("/tmp/perf-%d.map", generator->inner_pid);
}

static void open_perf_map(struct nsp_generator *generator)
{
    if (generator->listed.map || generator->refused_perf_map)
        return;
    NSP_AUTO_FREE char *path = perf_map_path(generator);
    NSP_AUTO_CLOSE int fd = -1;
    struct nsp_error *err = open_file(generator, path, 0, &fd);
    generator->refused_perf_map = err && err->code != ENOENT;
    if (generator->refused_perf_map)
        warn(generator, path, "lack names", err->message);
    else if (err && generator->claims_perf_map && generator->earlier_map >= 0)
        fd = fcntl(generator->earlier_map, F_DUPFD_CLOEXEC, 0);
    nsp_error_destroy(err);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) < 0)
        return;
    /* One that this process has not written to is of an earlier one with its number. */
    if (generator->setting->is_live &&
        file.st_mtim.tv_sec * NS_PER_SECOND + file.st_mtim.tv_nsec < generator->started_unix_ns)
        return;
    if (generator->claims_perf_map)
        nsp_side_file_remove(generator->root, path + 1, fd,
                             date_of(CLOCK_MONOTONIC, generator->born_ns));
    generator->listed.map = nsp_jit_map_create();
    generator->perf_map = fd;
    generator->read_ns = 0;
    fd = -1;
}

static void read_files(struct nsp_generator *generator)
{
    struct nsp_jit_setting *setting = generator->setting;
    uint64_t now = setting->is_live ? nsp_sample_clock() : UINT64_MAX;
    if (setting->is_live && generator->dumps.count)
        nsp_jit_setting_read_clocks(setting);
    NSP_EACH (dump, &generator->dumps)
        if ((*dump)->fd >= 0)
            read_dump(generator, *dump, now);
    struct nsp_bytes *bytes = &setting->buffer;
    while (generator->perf_map >= 0 && !generator->listed.has_stopped &&
           nsp_side_file_read(generator->perf_map, generator->perf_map_offset, bytes)) {
        nsp_perf_map_feed(&generator->listed, bytes->items, bytes->count, generator->read_ns);
        generator->perf_map_offset += bytes->count;
    }
    if (!setting->is_live) /* A last line with no end will not get one. */
        free(nsp_perf_map_finish(&generator->listed, 0));
    generator->read_ns = now;
}

/* Once ours is removed, the program may start a map of its own at that path. That one stays. */
static void follow_new_perf_map(struct nsp_generator *generator)
{
    if (!generator->claims_perf_map || generator->perf_map < 0)
        return;
    NSP_AUTO_FREE char *path = perf_map_path(generator);
    NSP_AUTO_CLOSE int fd = -1;
    nsp_error_destroy(open_file(generator, path, 0, &fd));
    struct stat old, new;
    if (fd < 0 || fstat(fd, &new) < 0 || fstat(generator->perf_map, &old) < 0 ||
        old.st_ino == new.st_ino)
        return;
    uint64_t read_ns = generator->read_ns;
    read_files(generator);
    close(generator->perf_map);
    generator->perf_map = fd;
    generator->perf_map_offset = 0;
    generator->read_ns = read_ns;
    fd = -1;
    read_files(generator);
}

void nsp_generator_claim_perf_map(struct nsp_generator *generator)
{
    generator->claims_perf_map = true;
}

void nsp_generator_succeed(struct nsp_generator *generator, struct nsp_generator *last)
{
    nsp_generator_tidy(last);
    int fd = last->claims_perf_map && last->perf_map >= 0 ? last->perf_map : last->earlier_map;
    generator->earlier_map = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

bool nsp_generator_tidy(struct nsp_generator *generator)
{
    if (!generator->claims_perf_map || generator->has_ended)
        return false;
    open_perf_map(generator);
    return !generator->listed.map && !generator->refused_perf_map;
}

bool nsp_generator_has_files(struct nsp_generator *generator)
{
    if (!generator->has_ended)
        open_perf_map(generator);
    return generator->dumped || generator->listed.map;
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
    if (!generator->has_ended && !generator->listed.map &&
        (ns >= generator->next_search_ns || generator->claims_perf_map)) {
        generator->next_search_ns =
            generator->setting->is_live ? ns + SEARCH_INTERVAL_NS : UINT64_MAX;
        open_perf_map(generator);
        if (generator->listed.map)
            read_files(generator);
    }
    hit = find_in(generator->listed.map, address, ns);
    if (hit.code || generator->has_ended || !generator->claims_perf_map)
        return hit;
    follow_new_perf_map(generator);
    return find_in(generator->listed.map, address, ns);
}

struct nsp_jit_hit nsp_generator_find(struct nsp_generator *generator, uint64_t address,
                                      uint64_t ns)
{
    struct nsp_jit_hit hit = {0};
    for (; generator && !hit.code; generator = generator->parent) {
        hit = find_own(generator, address, ns);
        ns = generator->born_ns;
    }
    return hit;
}

enum nsp_jit_certainty nsp_generator_certainty(const struct nsp_generator *generator, uint64_t ns)
{
    if (generator->has_ended || !generator->setting->is_live)
        return NSP_JIT_SURE;
    NSP_EACH (dump, &generator->dumps)
        if ((*dump)->fd >= 0 &&
            !(nsp_jitdump_is_prompt((*dump)->reader) && (*dump)->whole_until > ns))
            return NSP_JIT_UNSURE;
    return generator->dumps.count ? NSP_JIT_SURE : NSP_JIT_SURE_IF_FOUND;
}

static void close_dump(struct nsp_generator *generator, struct dump *dump)
{
    /* A runtime that is still writing may be amid a record; one that never started has none. */
    bool is_running = generator->setting->is_live && nsp_proc_live_thread(generator->pid);
    /* Ours has been read from its buffer, so a kill costs it only what came after the last samples.
     */
    bool was_followed = dump->is_ours && dump->whole_until;
    NSP_AUTO_FREE char *fault = nsp_jitdump_fault(dump->reader, !is_running && !was_followed);
    if (fault && (dump->offset || !dump->is_ours))
        warn(generator, dump->path, "lack names or have wrong ones", fault);
    if (nsp_jitdump_times_are_estimated(dump->reader))
        warn(generator, dump->path, "have wrong names just after it changed",
             "its clock is not the recording's, so its times are estimated");
    if (dump->is_ours && *dump->path == '/')
        nsp_side_file_remove(generator->root, dump->path + 1, dump->fd, 0);
    else if (dump->is_ours) /* Or it would fill the memory of a process that runs on. */
        fcntl(dump->fd, F_ADD_SEALS, F_SEAL_GROW);
    nsp_unflushed_close(dump->unflushed);
    dump->unflushed = NULL;
    close(dump->fd);
    dump->fd = -1;
}

void nsp_generator_end(struct nsp_generator *generator)
{
    if (generator->has_ended)
        return;
    if (generator->is_identified || generator->claims_perf_map)
        open_perf_map(generator);
    uint64_t last_read = generator->read_ns == UINT64_MAX ? 0 : generator->read_ns;
    read_files(generator);
    generator->has_ended = true;
    NSP_EACH (dump, &generator->dumps)
        if ((*dump)->fd >= 0)
            close_dump(generator, *dump);
    NSP_AUTO_FREE char *fault = nsp_perf_map_finish(&generator->listed, last_read);
    NSP_AUTO_FREE char *path = fault ? perf_map_path(generator) : NULL;
    if (fault)
        warn(generator, path, "lack names", fault);
    nsp_close_slot(&generator->perf_map);
    nsp_close_slot(&generator->earlier_map);
    nsp_close_slot(&generator->root);
    generator->perf_map = generator->earlier_map = generator->root = -1;
}

void nsp_generator_destroy(struct nsp_generator *generator)
{
    nsp_generator_end(generator);
    NSP_EACH (dump, &generator->dumps) {
        nsp_jitdump_destroy((*dump)->reader);
        free((*dump)->path);
        free(*dump);
    }
    NSP_RELEASE(&generator->dumps);
    nsp_jit_map_destroy(generator->dumped);
    nsp_jit_map_destroy(generator->listed.map);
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
