/* Turns a source's events into a trace file: writes the timeline, builds the call tries, and keeps
 * both within their budgets. Not thread-safe: the source serialises its calls.
 *
 * Only creation and finishing return errors. A failed write is remembered, makes the rest no-ops,
 * and shows in nsp_recording_failed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/bytes.h"
#include "base/error.h"
#include "trace/catalog.h"
#include "trace/event.h"

struct nsp_recording;
struct nsp_track;  /* One thread's events. */
struct nsp_window; /* The events of a stretch of time. */

/* What to keep of the events. A zeroed one keeps all, within the default limits. */
struct nsp_keeping {
    uint64_t max_size;   /* Bytes of file at which the timeline stops, or of window in memory. */
    uint32_t max_nodes;  /* Call paths held at once. */
    bool profile;        /* No timeline. */
    uint64_t min_ns;     /* Shorter calls are left out of the timeline. */
    uint64_t window_ns;  /* Only this much of the end is kept. */
    uint64_t most_saves; /* Of windows, for triggers and deaths. */
    bool on_request;     /* Nothing but what nsp_recording_cut takes. */
    /* Calls that fail these are left out of the statistics too. */
    uint64_t depth;
    bool rooted; /* Only roots, and what they call. */
};

struct nsp_recording_options {
    const char *path;
    char *const *command; /* NULL-terminated. */
    struct nsp_clock clock;
    struct nsp_overhead overhead;
    struct nsp_keeping keep;
    int64_t start_unix_ns;             /* 0 for now. */
    void (*tell)(const char *message); /* Of each window that is saved, from any thread. */
};

/* What the recorder's closing lines say. */
struct nsp_recording_totals {
    uint64_t calls, functions; /* Those that were kept. */
    uint64_t lost_events, killed_threads;
    uint64_t file_size;
    double traced_ns;   /* Time in open calls, summed over threads, before correction. */
    double overhead_ns; /* The part of that which the hooks are estimated to have added. */
    double paused_ns;   /* Time spent waiting for the recorder. */
    bool timeline_stopped, paths_folded;
    uint64_t saved_windows, unsaved_windows; /* Besides the last. */
};

/* Creates the file, readable by its owner alone. An existing one becomes PATH.old. A disk that is
 * already full is a failed write like any other. If the path is a pipe, the caller sees to SIGPIPE.
 */
struct nsp_error *nsp_recording_create(const struct nsp_recording_options *options,
                                       struct nsp_recording **out);

/* Ties the clock to real time: at `step`, CLOCK_MONOTONIC_RAW read `monotonic_ns`. Step 0 is the
 * start of the recording. Also lets buffered events reach the file: called about once a second, it
 * bounds what a killed recorder loses. */
void nsp_recording_anchor(struct nsp_recording *recording, uint64_t step, uint64_t monotonic_ns);

/* Each `add` copies its strings. Modules and functions are numbered from 0 in the order added. */
uint32_t nsp_recording_add_module(struct nsp_recording *recording, const char *path,
                                  const char *build_id, uint32_t functions_traced);

/* `symbol` is mangled. A `counted` function has only COUNT events. */
uint32_t nsp_recording_add_function(struct nsp_recording *recording, uint32_t module,
                                    const char *symbol, uint64_t address, bool counted);

/* A probe is added as a counted function, and then given its role. `transaction` may be NULL. */
void nsp_recording_give_role(struct nsp_recording *recording, uint32_t function, enum nsp_role role,
                             const char *transaction);

/* Each comes before the function's first event. */
void nsp_recording_add_root(struct nsp_recording *recording, uint32_t function);
void nsp_recording_add_trigger(struct nsp_recording *recording, uint32_t function,
                               const char *symbol, uint64_t ns);

/* For each probe that bounds, suspends or resumes that kind of transaction. */
void nsp_recording_add_txn_trigger(struct nsp_recording *recording, uint32_t function,
                                   enum nsp_role role, const char *kind, uint64_t ns);

/* A trigger's transactions that move between threads are judged only by `settle`, which says that
 * all threads' events from before `step` have been appended. */
bool nsp_recording_needs_settling(const struct nsp_recording *recording);
void nsp_recording_settle(struct nsp_recording *recording, uint64_t step);

void nsp_recording_locate_function(struct nsp_recording *recording, uint32_t function,
                                   const char *file, uint32_t line);

/* A function that was selected but could not be traced. */
void nsp_recording_add_skipped(struct nsp_recording *recording, uint32_t module, const char *symbol,
                               const char *reason);

/* A sentence for every view to show, about something that was not traced. Repeats are dropped. */
void nsp_recording_add_note(struct nsp_recording *recording, const char *note);

/* Likewise, to show above the figures, which may be wrong. */
void nsp_recording_add_warning(struct nsp_recording *recording, const char *warning);

/* Says that the events will tell when threads are off their CPUs. */
void nsp_recording_add_scheduling(struct nsp_recording *recording);

/* Appends a record, as trace/records.h makes them, to the catalog before any more events. */
void nsp_recording_add_record(struct nsp_recording *recording, const struct nsp_bytes *record);

void nsp_recording_add_lost(struct nsp_recording *recording, uint64_t events);

/* A new program stood still for this long while it was patched. */
void nsp_recording_add_held(struct nsp_recording *recording, uint64_t steps);

/* A thread whose time starts at `step`. It costs little until it has events. */
struct nsp_track *nsp_track_begin(struct nsp_recording *recording, uint32_t pid, uint32_t tid,
                                  const char *name, uint64_t step);

/* A thread begins at about `step`, though its track may come later. */
void nsp_recording_expect_track(struct nsp_recording *recording, uint64_t step);

/* For a PAUSE that ends at `step`, once all threads that had begun by then are known: it delayed no
 * other if there was none. */
void nsp_track_review_pause(struct nsp_track *track, uint64_t step, uint64_t steps);

/* The thread has just started MPI, or is about to end it. Its pauses until the first and from the
 * second on delay only the calls that are open now: its own, those of other ranks that are doing
 * the same, and those of the processes that wait for it. */
void nsp_track_note_setup(struct nsp_track *track, bool is_ending);

/* The events must nest: nothing ends when no call is open. */
void nsp_track_append(struct nsp_track *track, const struct nsp_event *events, size_t count);

/* How long each of the innermost `count` open calls has run, as NSP_EVENT_RESUME wants it;
 * outermost first. */
void nsp_track_open_steps(const struct nsp_track *track, size_t count, uint64_t *steps);

/* The thread was killed at about `step`. Comes while its calls are still open. */
void nsp_track_killed(struct nsp_track *track, uint64_t step);

/* Frees the track, whose calls must all have ended. `name` is the thread's last known one. */
void nsp_track_end(struct nsp_track *track, const char *name);

/* For a recording that keeps a window. Once it wants to save, the source should append every event
 * from before `step`, add an anchor, and let it. The file is written by another thread. */
void nsp_recording_request_save(struct nsp_recording *recording, uint64_t step, const char *reason);
bool nsp_recording_wants_to_save(const struct nsp_recording *recording, uint64_t step);
void nsp_recording_save(struct nsp_recording *recording, uint64_t step);

/* For a recording that keeps `on_request`, and is up to date at `step` as for saving. The window is
 * from step `from` until `to`, and shares nothing that the recording changes. */
struct nsp_window *nsp_recording_cut(struct nsp_recording *recording, uint64_t from, uint64_t to,
                                     uint64_t step);

/* Writes it as a trace, and frees it. */
struct nsp_error *nsp_window_save(struct nsp_window *window, const char *path);

bool nsp_recording_failed(const struct nsp_recording *recording);

/* Writes the tries and the index, and frees the recording, whose tracks must all have ended.
 * `status` is the command's exit status, or -1 if it was still running. Returns the first error of
 * the whole recording; `totals` is filled either way. */
struct nsp_error *nsp_recording_finish(struct nsp_recording *recording, int status,
                                       struct nsp_recording_totals *totals);
