#include "unwind/cursor.h"

enum nsp_unwound nsp_unwind_by_depth(struct nsp_unwind_cursor *cursor, uint64_t depth)
{
    uint64_t slot = cursor->registers[NSP_DWARF_RSP] + depth;
    if (!nsp_unwind_read(cursor, slot, &cursor->registers[NSP_DWARF_RIP]))
        return NSP_STEP_STUCK;
    cursor->registers[NSP_DWARF_RSP] = slot + 8;
    cursor->is_return = true;
    return NSP_STEP_DONE;
}

enum nsp_unwound nsp_unwind_by_frame_pointer(struct nsp_unwind_cursor *cursor)
{
    enum {
        LARGEST_FRAME = 1 << 20
    };
    uint64_t frame = cursor->registers[NSP_DWARF_RBP];
    uint64_t depth = frame - cursor->registers[NSP_DWARF_RSP];
    if (!nsp_unwind_knows(cursor, NSP_DWARF_RBP) || frame % 8 || depth > LARGEST_FRAME ||
        !nsp_unwind_read(cursor, frame, &cursor->registers[NSP_DWARF_RBP]))
        return NSP_STEP_STUCK;
    /* Nothing says where it has saved the others. */
    cursor->known = 1U << NSP_DWARF_RBP | 1U << NSP_DWARF_RSP | 1U << NSP_DWARF_RIP;
    return nsp_unwind_by_depth(cursor, depth + 8);
}
