#include "cli/output/notices.h"

void nsp_notices_print(const struct nsp_view *view, enum nsp_notice_level level)
{
    NSP_CLEANUP(nsp_notices_deinit)
    struct nsp_notices notices = nsp_notices_of(view->trace, nsp_view_notice_style(view));
    nsp_view_print_notices(view, &notices, level == NSP_NOTICE_WARNING);
}
