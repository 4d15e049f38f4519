/* Folded stacks, as flame graph tools read them: `main;parse;next 1234` for each call path. */
#include "base/bytes.h"
#include "export/export.h"
#include "export/labels.h"

static struct nsp_error *write_folded(const struct nsp_export *export)
{
    NSP_AUTO_VECTOR struct nsp_tree tree = nsp_trace_tree(export->trace, export->times);
    NSP_CLEANUP(nsp_snippets_release)
    struct nsp_snippets names = nsp_snippets_for_labels(export->trace);
    NSP_AUTO_VECTOR struct nsp_bytes path = {0};
    NSP_RESERVE(&path, 1);
    NSP_AUTO_FREE size_t *path_sizes = nsp_alloc(tree.count, sizeof *path_sizes);
    struct nsp_output output = {.stream = export->stream};
    for (size_t i = 0; i < tree.count && !ferror_unlocked(output.stream); i++) {
        const struct nsp_tree_node *node = &tree.items[i];
        uint32_t label = nsp_label_of_function(node->function);
        struct nsp_snippet *name = &names.items[label];
        if (!name->text)
            nsp_snippet_set(name, nsp_folded_name(export->trace, label));
        path.count = node->depth ? path_sizes[node->parent] : 0;
        nsp_put_bytes(&path, ";", node->depth ? 1 : 0);
        nsp_put_bytes(&path, name->text, name->size);
        path_sizes[i] = path.count;

        uint64_t weight = export->weigh_calls
                              ? node->figures.calls
                              : nsp_ns_of_steps(1, nsp_figures_self(&node->figures));
        if (!weight && node->figures.timed) /* So a weight of 0 marks a counted leaf. */
            continue;
        nsp_output_bytes(&output, path.items, path.count);
        nsp_output_text(&output, " ");
        nsp_output_integer(&output, weight);
        nsp_output_text(&output, "\n");
    }
    nsp_output_flush(&output);
    return NULL;
}

const struct nsp_export_format nsp_export_folded = {.name = "folded",
                                                    .extensions = {".folded", ".collapsed"},
                                                    .needs = NSP_NEED_TREE,
                                                    .write = write_folded};
