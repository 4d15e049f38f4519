/* Turns the logs that translated code writes into pieces. Nothing in a log is trusted. */
#pragma once

#include <stdbool.h>

#include "base/vector.h"
#include "itrace/piece.h"
#include "runtime/cache_layout.h"

struct nsp_log_listener {
    void (*take_piece)(void *context, const struct nsp_piece *piece);
    uint64_t (*step_at)(void *context, uint64_t ticks);
    void *context;
    uint32_t place_count; /* Of those that exist. */
};

/* `*step` is that of the thread's last mark, or 0. A log that is `abandoned` was its thread's when
 * that died, ran another program or outlived the recording. */
void nsp_log_read(const struct nsp_cache_log *log, bool abandoned, uint64_t *step,
                  const struct nsp_log_listener *listener);

/* Whether a gap that a log gave means that its whole process runs untraced from there. */
bool nsp_log_gap_ends_process(const struct nsp_note *gap);

/* Makes it ready for another thread. */
void nsp_log_clear(struct nsp_cache_log *log);

/* Whether a piece from nsp_log_read stands for what the program wrote over. */
bool nsp_log_is_damaged(const struct nsp_piece *piece);
