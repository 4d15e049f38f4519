/* Prints the last instructions of a trace's first thread, newest first, through the library. */
#include <inttypes.h>
#include <nanospan/trace.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    struct nsp_trace *trace = NULL;
    struct nsp_item_cursor *cursor = NULL;
    if (argc != 2 || nsp_trace_open(argv[1], &trace) || nsp_item_cursor_open(trace, 0, &cursor))
        return 1;
    const struct nsp_item *item = nsp_item_cursor_seek(cursor, nsp_item_cursor_count(cursor) - 1);
    for (int left = 500; item && left; item = nsp_item_cursor_step(cursor, -1)) {
        const struct nsp_instruction_info *info = nsp_item_cursor_instruction(cursor);
        if (info)
            printf("%" PRIu64 " 0x%" PRIx64 " %s\n", item->id, item->address, info->mnemonic);
        left -= info != NULL;
    }
    nsp_item_cursor_close(cursor);
    nsp_trace_close(trace);
    return 0;
}
