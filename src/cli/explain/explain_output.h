/* An explanation as sentences and as JSON. */
#pragma once

#include "cli/view.h"
#include "query/explain/explanation.h"

void nsp_explain_print(const struct nsp_view *view, const struct nsp_question *question,
                       const struct nsp_explanation *explanation);

/* Likewise, without the heading and the trace's notices. */
void nsp_explain_print_findings(const struct nsp_view *view, const struct nsp_question *question,
                                const struct nsp_explanation *explanation);

void nsp_explain_write_json(const struct nsp_view *view, const struct nsp_explanation *explanation);

/* Only its own keys, into the open object. */
void nsp_explain_write_members(const struct nsp_view *view, struct nsp_json *json,
                               const struct nsp_explanation *explanation);

/* The `replay` command that shows a cause's worst instance, or for NULL the slowest. The caller
 * frees it. */
char *nsp_explain_replay_command(const struct nsp_view *view,
                                 const struct nsp_explanation *explanation,
                                 const struct nsp_cause *cause);
