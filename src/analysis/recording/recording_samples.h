/* Adds sampled stacks to a recording. Like the rest of it, not thread-safe. What has been added
 * reaches the file with each nsp_recording_anchor, and nsp_recording_finish frees it all.
 * Every function copies its strings and bytes. */
#pragma once

#include "analysis/recording/recording.h"
#include "trace/samples.h"

struct nsp_sample_writer;

/* Makes it a trace with samples, even if none should come. At most once, and not for a recording
 * that keeps a window or is `on_request`. */
struct nsp_sample_writer *nsp_recording_begin_samples(struct nsp_recording *recording,
                                                      const struct nsp_sampling *sampling);

/* They come from another tool's file, so the trace has no status and no date of its own. */
void nsp_samples_mark_imported(struct nsp_sample_writer *writer);

/* Threads need no track and no end. One that also has a track is joined to it by its ids. */
uint32_t nsp_samples_add_thread(struct nsp_sample_writer *writer, uint32_t pid, uint32_t tid,
                                const char *name);
void nsp_samples_rename_thread(struct nsp_sample_writer *writer, uint32_t thread, const char *name);

/* The same strings give the same number, which is not the catalog's. Code with no file has a name
 * in brackets: "[kernel]", "[java]". `build_id` may be NULL. */
uint32_t nsp_samples_module(struct nsp_sample_writer *writer, const char *path,
                            const char *build_id);

/* A frame is a number from 1 up, for one address in one piece of code, or one interpreted line.
 * Other code at the same address is another frame. Frames that prove alike do no harm. */
uint32_t nsp_samples_add_frame(struct nsp_sample_writer *writer);

/* At any time before the recording finishes, and any number of times: the last counts. Give the
 * symbol at once, for a recorder that is killed, and lines and inlining when they are known. */
void nsp_samples_describe(struct nsp_sample_writer *writer, uint32_t frame,
                          const struct nsp_frame_description *description);

struct nsp_sample {
    uint32_t thread;
    uint64_t step;      /* In any order. Off the CPU, it is when the thread left. */
    uint64_t weight_ns; /* The time that it stands for; 0 for the sampling's period. */
    bool off_cpu;
    bool truncated;         /* Its outermost callers are missing. */
    const uint32_t *frames; /* Innermost first. There may be none. */
    size_t depth;
};

void nsp_samples_add(struct nsp_sample_writer *writer, const struct nsp_sample *sample);
void nsp_samples_add_losses(struct nsp_sample_writer *writer, struct nsp_sample_losses losses);

/* How many samples it has been given, and how many of those were truncated. */
uint64_t nsp_samples_count(const struct nsp_sample_writer *writer, uint64_t *truncated);

/* The rest is for `annotate`. */

/* One function's machine code, or one compiled method's, in the addresses that its frames have.
 * Numbered from 1. It costs a few bytes. */
uint32_t nsp_samples_add_code(struct nsp_sample_writer *writer, uint64_t start, uint64_t size);

/* Whether it is hot enough for its bytes to be worth their room. Ask only after the last sample,
 * and once every sampled frame has its `code`. */
bool nsp_samples_wants_code(struct nsp_sample_writer *writer, uint32_t code);

/* All of its bytes. An instruction is shown under the line of the code's last frame at or before
 * it, so also add and describe a frame for each address in it where the line or inlining changes.
 */
void nsp_samples_put_code(struct nsp_sample_writer *writer, uint32_t code, const uint8_t *bytes);
