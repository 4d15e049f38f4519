/* The event types that a program has defined through Extrae's API. */
#pragma once

#include <stdio.h>

#include "base/vector.h"

/* Writes a block of a .pcf file for each type that `notes` name. Of two names, the first counts. */
void nsp_extrae_types_write(const struct nsp_strings *notes, FILE *stream);
