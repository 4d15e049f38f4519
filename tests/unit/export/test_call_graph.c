#include "fixture.h"

#include <math.h>

#include "export/call_graph.h"
#include "query/cursor.h"

struct edge_sums {
    uint64_t calls, ns, open;
};

/* By caller, callee and whether hidden functions lie between. */
struct model {
    bool shown[FUNCTIONS];
    struct edge_sums edges[FUNCTIONS][FUNCTIONS][2];
    struct NSP_VECTOR(uint32_t) stack;
};

/* That by which the innermost open call reaches `callee`; NULL if there is none. */
static struct edge_sums *edge_to(struct model *model, uint32_t callee)
{
    for (size_t depth = model->stack.count; model->shown[callee] && depth > 0; depth--)
        if (model->shown[model->stack.items[depth - 1]])
            return &model->edges[model->stack.items[depth - 1]][callee][depth < model->stack.count];
    return NULL;
}

static void sum_timeline(struct model *model, struct nsp_trace *trace)
{
    NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = NULL;
    NSP_RESERVE(&model->stack, 1);
    assert_ok(nsp_cursor_open(trace, NULL, NSP_BY_THREAD, &cursor));
    for (const struct nsp_trace_event *event; (event = nsp_cursor_next(cursor));) {
        model->stack.count = event->depth;
        struct edge_sums ignored = {0}, *edge = edge_to(model, event->span->function);
        edge = edge ? edge : &ignored;
        if (event->kind == NSP_LEAVE) {
            edge->ns += --edge->open ? 0 : event->span->raw_ns;
            continue;
        }
        edge->calls += !(event->span->flags & NSP_SPAN_BEGAN_EARLIER);
        edge->open += event->kind == NSP_ENTER;
        NSP_PUSH(&model->stack, event->span->function);
    }
    NSP_RELEASE(&model->stack);
}

static void check_graph(struct sample sample, uint64_t most_nodes)
{
    NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = open_sample(sample);
    NSP_CLEANUP(nsp_call_graph_deinit)
    struct nsp_call_graph graph = nsp_call_graph_of(trace, NSP_TIMES_RAW, most_nodes);
    assert_int_equal(graph.nodes.count, most_nodes ? most_nodes : FUNCTIONS);
    assert_int_equal(graph.hidden_nodes, FUNCTIONS - graph.nodes.count);
    struct model model = {0};
    NSP_EACH (node, &graph.nodes)
        model.shown[node->function] = true;
    sum_timeline(&model, trace);

    bool reached[FUNCTIONS] = {0};
    NSP_EACH (edge, &graph.edges) {
        const struct edge_sums *sums =
            &model.edges[graph.nodes.items[edge->caller].function]
                        [graph.nodes.items[edge->callee].function][edge->indirect];
        assert_int_equal(edge->calls, sums->calls);
        assert_int_equal(llround(edge->total), sums->ns);
        reached[edge->callee] |= edge->caller != edge->callee;
    }
    for (size_t node = 0; node < graph.nodes.count; node++)
        assert_true(reached[node]);
    assert_true(most_nodes ? graph.edges.count <= 3 * most_nodes : !graph.hidden_edges);
}

static void edges_count_nested_time_once(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        check_graph((struct sample){seed, seed % 2 ? 6 : 600, NULL}, 0);
}

static void hidden_functions_leave_indirect_edges(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        check_graph((struct sample){seed, 8, NULL}, 3 + seed % 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(edges_count_nested_time_once),
        cmocka_unit_test(hidden_functions_leave_indirect_edges),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
