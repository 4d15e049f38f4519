/* Names the code of an instruction trace, so that the trace opens without the binaries. */
#pragma once

#include "analysis/recording/recording_instructions.h"
#include "binary/elf.h"

/* Writes the functions, source lines and inlining of the bytes that the module's code objects were
 * given since the last call for it. `elf` is that module's file; nsp_elf_open_bytes opens the vDSO.
 * Call it for each module before the recording finishes, and before it saves a window. With nothing
 * new to name it is quick. */
void nsp_name_code(struct nsp_recording *recording, uint32_t module, const struct nsp_elf *elf);
