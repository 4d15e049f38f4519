/* The fuzz targets. Each aborts on a finding. See docs/fuzzing.md. */
#pragma once

#include "base/bytes.h"
#include "base/reader.h"

struct fuzz_dice {
    uint64_t state;
    size_t (*mutate_bytes)(uint8_t *data, size_t size, size_t room); /* libFuzzer's own. */
};

struct fuzz_target {
    const char *name;
    void (*run)(struct nsp_reader input);
    /* NULL if libFuzzer's mutations will do. */
    void (*mutate)(struct nsp_bytes *input, struct fuzz_dice *dice);
};

/* NULL if there is none. */
const struct fuzz_target *fuzz_target_find(const char *name);

/* Runs it in an empty folder. */
void fuzz_target_run(const struct fuzz_target *target, const uint8_t *data, size_t size);

void fuzz_trace(struct nsp_reader input);
void fuzz_elf(struct nsp_reader input);
void fuzz_code(struct nsp_reader input);
void fuzz_import(struct nsp_reader input);
void fuzz_jitdump(struct nsp_reader input);
void fuzz_perf_map(struct nsp_reader input);
void fuzz_function_list(struct nsp_reader input);
void fuzz_config(struct nsp_reader input);
void fuzz_option(struct nsp_reader input);
void fuzz_name(struct nsp_reader input);

void fuzz_mutate_trace(struct nsp_bytes *input, struct fuzz_dice *dice);
void fuzz_mutate_elf(struct nsp_bytes *input, struct fuzz_dice *dice);
void fuzz_mutate_import(struct nsp_bytes *input, struct fuzz_dice *dice);
