/* The records of .eh_frame and the encoded pointers in them. Private to src/binary/. */
#pragma once

#include "binary/eh_frame.h"

/* A reader that knows where its bytes are loaded, as pc-relative pointers need. */
struct nsp_eh_reader {
    struct nsp_reader bytes;
    uint64_t base; /* The address of bytes.data. */
};

static inline struct nsp_eh_reader nsp_eh_reader_at(const struct nsp_elf *elf, uint64_t address)
{
    return (struct nsp_eh_reader){nsp_elf_reader_at(elf, address), address};
}

/* Reads a pointer in a DW_EH_PE_* encoding; an unknown one fails the reader. A stored 0 stays 0,
 * and an indirect pointer is not followed. */
uint64_t nsp_eh_read_pointer(struct nsp_eh_reader *reader, uint8_t encoding);

struct nsp_cie {
    uint64_t address;
    bool is_read;
    uint64_t code_alignment, return_register;
    int64_t data_alignment;
    uint8_t address_encoding, lsda_encoding;
    bool augmented, signal_frame;
    struct nsp_eh_reader instructions;
};

/* False if no whole FDE is at `address`. `cie` must start zeroed; it receives the FDE's CIE, and
 * saves reading that again when passed to the next call. */
bool nsp_eh_read_fde(const struct nsp_eh_section *section, uint64_t address, struct nsp_cie *cie,
                     struct nsp_fde *fde, struct nsp_eh_reader *instructions);

/* The address after the CIE or FDE at `address`; 0 at the terminator or if it is cut off. */
uint64_t nsp_eh_record_end(const struct nsp_eh_section *section, uint64_t address);
