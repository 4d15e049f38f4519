#pragma once

#include <stdint.h>

uint64_t mock_clock(void);

/* Returns its correlation id. */
uint32_t mock_launch(const char *name);

void mock_run(const char *name, uint32_t correlation, uint32_t stream, uint64_t start,
              uint64_t end);
