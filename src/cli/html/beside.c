/* Writes some parts on another thread, while the timeline is read. */
#include "base/parallel.h"
#include "cli/html/page.h"

struct task {
    struct nsp_page *page;
    struct nsp_error *(*write)(struct nsp_page *page);
    struct nsp_error *error;
};

static void run(void *item)
{
    struct task *task = item;
    task->error = task->write(task->page);
}

struct nsp_error *nsp_page_write_beside(struct nsp_page *page,
                                        struct nsp_error *(*first)(struct nsp_page *page),
                                        struct nsp_error *(*second)(struct nsp_page *page))
{
    /* It shares all of the trace but what is filled in on first use. */
    struct nsp_trace trace = *page->view->trace;
    trace.names = trace.source_tails = (struct nsp_map){0};
    struct nsp_view view = nsp_page_view_of(page, &trace);
    NSP_AUTO_FREE char *text = NULL;
    size_t size = 0;
    struct nsp_page side = {.view = &view,
                            .file = open_memstream(&text, &size),
                            .functions = page->functions,
                            .tails = page->tails,
                            .table = page->table,
                            .transactions = page->transactions};
    if (!side.file)
        nsp_out_of_memory();
    struct task tasks[] = {{.page = page, .write = first}, {.page = &side, .write = second}};
    nsp_parallel_run(run, tasks, NSP_LENGTH(tasks), sizeof *tasks);

    if (fclose(side.file))
        nsp_out_of_memory();
    fwrite(text, 1, size, page->file);
    page->size += side.size;
    NSP_ABSORB(&page->notes, &side.notes);
    NSP_ABSORB(&page->tabs, &side.tabs);
    NSP_ABSORB(&page->suspects, &side.suspects);
    nsp_map_free_values(&trace.names);
    nsp_map_deinit(&trace.source_tails);
    nsp_error_destroy(tasks[0].error ? tasks[1].error : NULL);
    return tasks[0].error ? tasks[0].error : tasks[1].error;
}
