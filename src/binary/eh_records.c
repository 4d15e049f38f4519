#include "binary/eh_records.h"

#include <dwarf.h>

static uint64_t read_number(struct nsp_reader *bytes, uint8_t format)
{
    switch (format) {
    case DW_EH_PE_sdata4:
        return (uint64_t)(int64_t)(int32_t)nsp_read_fixed(bytes, 4);
    case DW_EH_PE_udata4:
        return nsp_read_fixed(bytes, 4);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int64_t)(int16_t)nsp_read_fixed(bytes, 2);
    case DW_EH_PE_udata2:
        return nsp_read_fixed(bytes, 2);
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return nsp_read_fixed(bytes, 8);
    case DW_EH_PE_uleb128:
        return nsp_read_uleb(bytes);
    case DW_EH_PE_sleb128:
        return (uint64_t)nsp_read_sleb(bytes);
    default:
        bytes->failed = true;
        return 0;
    }
}

uint64_t nsp_eh_read_pointer(struct nsp_eh_reader *reader, uint8_t encoding)
{
    uint64_t here = reader->base + reader->bytes.offset;
    uint64_t value = read_number(&reader->bytes, encoding & 0x0f);
    uint8_t origin = encoding & 0x70;
    if (origin == DW_EH_PE_pcrel)
        return value ? here + value : 0;
    /* x86-64 has no text or data base outside .eh_frame_hdr's table. */
    reader->bytes.failed |= origin != DW_EH_PE_absptr;
    return value;
}

struct nsp_eh_section nsp_eh_section_at(const struct nsp_elf *elf, uint64_t address)
{
    NSP_EACH (segment, &elf->segments)
        if (address - segment->address < segment->file_size)
            return (struct nsp_eh_section){nsp_reader_over(segment->data, segment->file_size),
                                           segment->address, false};
    return (struct nsp_eh_section){0};
}

/* A reader that starts after the record's length and ends with the record. */
static struct nsp_eh_reader open_record(const struct nsp_eh_section *section, uint64_t address)
{
    struct nsp_reader rest = section->bytes;
    nsp_read_bytes(&rest, address - section->address);
    size_t left = nsp_reader_left(&rest);
    struct nsp_eh_reader record = {nsp_reader_over(nsp_read_bytes(&rest, left), left), address};
    uint64_t length = nsp_read_fixed(&record.bytes, 4);
    if (length == UINT32_MAX)
        length = nsp_read_fixed(&record.bytes, 8);
    if (!length || length > nsp_reader_left(&record.bytes))
        record.bytes.failed = true;
    else
        record.bytes.size = record.bytes.offset + length;
    return record;
}

uint64_t nsp_eh_record_end(const struct nsp_eh_section *section, uint64_t address)
{
    struct nsp_eh_reader record = open_record(section, address);
    return record.bytes.failed ? 0 : address + record.bytes.size;
}

/* Splits off the augmentation data, which starts with its size. */
static struct nsp_eh_reader take_augmentation(struct nsp_eh_reader *record)
{
    uint64_t size = nsp_read_uleb(&record->bytes);
    uint64_t base = record->base + record->bytes.offset;
    const uint8_t *data = nsp_read_bytes(&record->bytes, size);
    return (struct nsp_eh_reader){nsp_reader_over(data, data ? size : 0), base};
}

static bool read_augmentation(struct nsp_eh_reader data, const char *letters, struct nsp_cie *cie)
{
    for (; *letters; letters++) {
        if (*letters == 'R')
            cie->address_encoding = (uint8_t)nsp_read_fixed(&data.bytes, 1);
        else if (*letters == 'L')
            cie->lsda_encoding = (uint8_t)nsp_read_fixed(&data.bytes, 1);
        else if (*letters == 'P')
            nsp_eh_read_pointer(&data, (uint8_t)nsp_read_fixed(&data.bytes, 1));
        else if (*letters == 'S')
            cie->signal_frame = true;
        else
            break; /* The size lets a reader skip what it does not know. */
    }
    return !data.bytes.failed;
}

static bool read_cie(const struct nsp_eh_section *section, uint64_t address, struct nsp_cie *cie)
{
    struct nsp_eh_reader record = open_record(section, address);
    struct nsp_reader *bytes = &record.bytes;
    *cie = (struct nsp_cie){.address_encoding = DW_EH_PE_absptr, .lsda_encoding = DW_EH_PE_omit};
    uint64_t id = nsp_read_fixed(bytes, 4), version = nsp_read_fixed(bytes, 1);
    const char *letters = nsp_read_string(bytes);
    cie->augmented = *letters == 'z';
    if (id != (section->is_debug_frame ? UINT32_MAX : 0) ||
        (version != 1 && version != 3 && version != 4) || (*letters && !cie->augmented))
        return false;
    if (version == 4)
        nsp_read_bytes(bytes, 2); /* The sizes of addresses and segment selectors. */
    cie->code_alignment = nsp_read_uleb(bytes);
    cie->data_alignment = nsp_read_sleb(bytes);
    cie->return_register = version == 1 ? nsp_read_fixed(bytes, 1) : nsp_read_uleb(bytes);
    if (cie->augmented && !read_augmentation(take_augmentation(&record), letters + 1, cie))
        return false;
    if (bytes->failed)
        return false;
    cie->instructions = record;
    cie->address = address;
    cie->is_read = true;
    return true;
}

bool nsp_eh_read_fde(const struct nsp_eh_section *section, uint64_t address, struct nsp_cie *cie,
                     struct nsp_fde *fde, struct nsp_eh_reader *instructions)
{
    struct nsp_eh_reader record = open_record(section, address);
    uint64_t here = address + record.bytes.offset;
    uint64_t distance = nsp_read_fixed(&record.bytes, 4);
    if (section->is_debug_frame ? distance == UINT32_MAX : !distance || distance > here)
        return false;
    uint64_t of_cie = section->is_debug_frame ? section->address + distance : here - distance;
    if (!(cie->is_read && cie->address == of_cie) && !read_cie(section, of_cie, cie))
        return false;

    *fde = (struct nsp_fde){.entry = address, .signal_frame = cie->signal_frame};
    fde->range.start = nsp_eh_read_pointer(&record, cie->address_encoding);
    fde->range.end = fde->range.start + nsp_eh_read_pointer(&record, cie->address_encoding & 0x0f);
    if (cie->augmented) {
        struct nsp_eh_reader data = take_augmentation(&record);
        if (cie->lsda_encoding != DW_EH_PE_omit)
            fde->lsda = nsp_eh_read_pointer(&data, cie->lsda_encoding);
        record.bytes.failed |= data.bytes.failed;
    }
    *instructions = record;
    return !record.bytes.failed;
}
