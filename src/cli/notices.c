#include "cli/notices.h"

static struct nsp_notices collect(const struct nsp_view *view)
{
    return nsp_notices_of(view->trace, nsp_view_notice_style(view));
}

void nsp_notices_print(const struct nsp_view *view, enum nsp_notice_level level)
{
    NSP_CLEANUP(nsp_notices_deinit) struct nsp_notices notices = collect(view);
    nsp_view_print_notices(view, &notices, level == NSP_NOTICE_WARNING);
}

void nsp_notices_write_json(const struct nsp_view *view, struct nsp_json *json)
{
    NSP_CLEANUP(nsp_notices_deinit) struct nsp_notices notices = collect(view);
    nsp_notices_to_json(&notices, json);
}
