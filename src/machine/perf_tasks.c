#include "machine/perf_tasks.h"

#include <sys/mman.h>

#define HAS_BUILD_ID (1 << 14) /* PERF_RECORD_MISC_MMAP_BUILD_ID, since Linux 5.12. */

/* False unless it is of a program's code. */
static bool read_mapping(const struct nsp_perf_file *file, struct nsp_perf_record *record,
                         struct nsp_binaries *binaries, struct nsp_foreign_mapping *mapping)
{
    struct nsp_reader *body = &record->body;
    mapping->start = nsp_read_fixed(body, 8);
    mapping->end = mapping->start + nsp_read_fixed(body, 8);
    mapping->offset = nsp_read_fixed(body, 8);
    bool executable = !(record->misc & PERF_RECORD_MISC_MMAP_DATA);
    struct nsp_perf_build_id id = {""};
    if (record->type == PERF_RECORD_MMAP2) {
        const uint8_t *identity = nsp_read_bytes(body, 24);
        if (identity && (record->misc & HAS_BUILD_ID))
            id = nsp_perf_build_id_of(identity + 4, identity[0]);
        else if (identity)
            memcpy(&mapping->inode, identity + 8, sizeof mapping->inode);
        executable = nsp_read_fixed(body, 8) & PROT_EXEC;
    }
    const char *path = nsp_read_string(body);
    unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (body->failed || !executable || (mode && mode != PERF_RECORD_MISC_USER))
        return false;
    mapping->binary = nsp_binaries_add(binaries, path, NULL,
                                       *id.hex ? id.hex : nsp_perf_file_build_id(file, path));
    return true;
}

bool nsp_perf_read_change(const struct nsp_perf_file *file, struct nsp_perf_record record,
                          struct nsp_binaries *binaries, struct nsp_change *out)
{
    struct nsp_reader *body = &record.body;
    struct nsp_change change = {.ns = record.ns, .pid = (uint32_t)nsp_read_fixed(body, 4)};
    change.tid = (uint32_t)nsp_read_fixed(body, 4);
    switch (record.type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        change.kind = NSP_CHANGE_MAP;
        if (!read_mapping(file, &record, binaries, &change.mapping))
            return false;
        break;
    case PERF_RECORD_COMM:
        change.kind = record.misc & PERF_RECORD_MISC_COMM_EXEC ? NSP_CHANGE_EXEC : NSP_CHANGE_NAME;
        change.name = nsp_read_string(body);
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        change.kind = record.type == PERF_RECORD_FORK ? NSP_CHANGE_FORK : NSP_CHANGE_EXIT;
        /* perf makes up a fork for each process that was there before it, and lists its mappings.
         */
        change.parent.pid = record.misc & PERF_RECORD_MISC_FORK_EXEC ? change.pid : change.tid;
        change.tid = (uint32_t)nsp_read_fixed(body, 4);
        change.parent.tid = (uint32_t)nsp_read_fixed(body, 4);
        break;
    default:
        return false;
    }
    *out = change;
    return !body->failed;
}

void nsp_perf_add_change(const struct nsp_perf_file *file, struct nsp_perf_record record,
                         struct nsp_machine *machine)
{
    struct nsp_change change;
    if (nsp_perf_read_change(file, record, &machine->binaries, &change))
        nsp_machine_add(machine, change);
}
