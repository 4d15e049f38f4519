/* Runs nanospan's commands in this process, and checks what holds whatever their input. */
#pragma once

#include "base/error.h"
#include "base/reader.h"

#define FUZZ_CHECK(condition) ((condition) ? (void)0 : fuzz_fail(#condition))

_Noreturn void fuzz_fail(const char *what);

void fuzz_write(const char *path, struct nsp_reader contents);

/* The input as a string, for the caller to free. */
char *fuzz_text(struct nsp_reader input);

/* The words of `line` are parted by spaces. Returns the exit status. A failure must give a message,
 * JSON must be valid, and no other output may have control characters. */
int fuzz_command(const char *line);

/* Consumes `err`, which must have a message. Returns whether there was none. */
bool fuzz_passes(struct nsp_error *err);
