#include "cli/dump/dump_thread.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "cli/command.h"
#include "cli/view.h"
#include "query/flow/item_cursor.h"
#include "text/text.h"

#define MOST_THREADS_NAMED 8

static bool is_called(const struct nsp_thread_row *thread, const char *wanted)
{
    NSP_AUTO_FREE char *number = nsp_format("#%zu", thread->number + 1);
    NSP_AUTO_FREE char *tid = nsp_format("%" PRIu32, thread->tid);
    return !strcmp(wanted, number) || !strcmp(wanted, tid) || !fnmatch(wanted, thread->name, 0);
}

static char *list_threads(const struct nsp_summary *summary, const char *wanted)
{
    char *list = NULL;
    size_t count = 0;
    NSP_EACH (thread, &summary->threads)
        if ((!wanted || is_called(thread, wanted)) && count++ < MOST_THREADS_NAMED)
            nsp_text_append(&list, ", ", "#%zu (tid %" PRIu32 "%s%s)", thread->number + 1,
                            thread->tid, *thread->name ? ", " : "", thread->name);
    if (count > MOST_THREADS_NAMED)
        nsp_text_append(&list, " ", "and %zu more", count - MOST_THREADS_NAMED);
    return list;
}

/* Whether its last item is the signal of the exit status, or any signal if there is no status. */
static bool has_crashed(struct nsp_trace *trace, const struct nsp_thread_row *thread)
{
    int status = trace->whole->status;
    NSP_CLEANUP(nsp_item_cursor_close_slot) struct nsp_item_cursor *cursor = NULL;
    if (status < 0 || nsp_signal_of_status(status))
        nsp_error_destroy(nsp_item_cursor_open(trace, thread->number, &cursor));
    const struct nsp_item *last = cursor ? nsp_item_cursor_seek(cursor, thread->items - 1) : NULL;
    return last && last->kind == NSP_ITEM_INTERRUPTED && last->value &&
           (status < 0 || last->value == (uint64_t)status % 128);
}

struct nsp_error *nsp_dump_choose_thread(struct nsp_trace *trace, const char *wanted,
                                         const struct nsp_thread_row **out)
{
    size_t count = 0;
    bool crashed = false;
    NSP_EACH (thread, &trace->whole->threads) {
        if (wanted && !is_called(thread, wanted))
            continue;
        if (!count++)
            *out = thread;
        if (crashed || !thread->instructions)
            continue;
        crashed = has_crashed(trace, thread);
        if (crashed || !(*out)->instructions || thread->tid == (*out)->tid)
            *out = thread;
    }
    NSP_AUTO_FREE char *list = list_threads(trace->whole, count ? wanted : NULL);
    if (!list)
        return nsp_error_create("%s has no threads", trace->path);
    if (!count)
        return nsp_error_create("%s has no thread '%s', only %s", trace->path, wanted, list);
    NSP_AUTO_FREE char *remark =
        nsp_format("this is thread #%zu; --thread chooses among %s", (*out)->number + 1, list);
    if (count > 1)
        nsp_tell(remark);
    return NULL;
}
