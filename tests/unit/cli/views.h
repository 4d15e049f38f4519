/* Writes traces with known figures and runs commands on them, in a scratch directory. */
#pragma once

#include <jansson.h>

#include "analysis/recording/recording.h"
#include "cli/command.h"
#include "testing.h"

/* Group set-up and tear-down: the scratch directory becomes the current one. */
int enter_scratch(void **state);
int leave_scratch(void **state);
int leave_full_scratch(void **state); /* For tests that leave files of their own. */

/* A trace being written, of one thread, on a clock whose steps are 10 ns. */
struct script {
    struct nsp_recording *recording;
    struct nsp_track *track;
    uint32_t module;
    uint64_t step;
};

/* The usual options, for NSP_DEFAULT_TRACE, with hooks that cost `hook_ns` give or take a tenth. */
struct nsp_recording_options script_options(double hook_ns);

struct script script_begin(struct nsp_recording_options options);
uint32_t script_function(struct script *script, const char *symbol);
void script_enter(struct script *script, uint64_t ns_before, uint32_t function);
void script_leave(struct script *script, uint64_t ns_before);
void script_call(struct script *script, uint32_t function, uint64_t ns);
void script_count(struct script *script, uint32_t leaf);
/* The thread is off its CPU for this long. */
void script_block(struct script *script, uint64_t ns);
void script_preempt(struct script *script, uint64_t ns);

/* Declares the next counter; they are numbered from 0. */
void script_counter(struct script *script, struct nsp_trace_counter counter);
void script_advance(struct script *script, uint32_t counter, uint64_t amount);

/* `kind` may be NULL. It has one signed datum if `datum` names one. */
uint32_t script_probe(struct script *script, const char *name, enum nsp_role role, const char *kind,
                      const char *datum);
void script_hit(struct script *script, uint64_t ns_before, uint32_t probe);
void script_hit_with(struct script *script, uint64_t ns_before, uint32_t probe, int64_t datum);

/* Ends the thread, and goes on with a new one of the same process. */
void script_next_thread(struct script *script, uint32_t tid);
void script_end(struct script *script, int status);

/* With free hooks: main (self 1 ms) calls work twice (self 3 ms each) and app::parse once (2 ms).
 * Each work calls parse (0.5 ms) and five times the counted leaf tiny. Three functions are skipped.
 * The script is left open, for a test to add to. */
struct script script_sample(double hook_ns);
void write_sample(void);

/* Borrowed until the next run. */
struct outcome {
    int status;
    const char *out, *err;
};

struct outcome run_command(int (*command)(int, char **), char **argv);

#define RUN(name, ...) run_command(nsp_command_##name, (char *[]){#name, ##__VA_ARGS__, NULL})

/* Of a command that must have succeeded; borrowed until the next call. */
json_t *parse_json(struct outcome outcome);

/* Whatever its status. */
json_t *parse_output(struct outcome outcome);

/* The first object of root[array] with that name. */
json_t *row_named(json_t *root, const char *array, const char *name);

json_int_t integer_at(json_t *object, const char *key);
const char *string_at(json_t *object, const char *key);
void assert_null_at(json_t *object, const char *key);

/* The message of the notice of that kind, or NULL. */
const char *notice_of(json_t *root, const char *kind);

void assert_says(const char *text, const char *words);
void assert_lacks(const char *text, const char *words);

/* The first line with `words`, with each run of spaces made one and none at the start. Borrowed
 * until the next call. */
const char *line_with(const char *text, const char *words);

size_t widest_line(const char *text);
