#include "cli/notices.h"

static struct nsp_notices collect(const struct nsp_view *view)
{
    return nsp_notices_of(
        view->trace, (struct nsp_notice_style){.raw = view->times == NSP_TIMES_RAW,
                                               .whole = view->json || view->all,
                                               .unicode = !view->json && view->terminal.unicode});
}

void nsp_notices_print(const struct nsp_view *view, enum nsp_notice_level level)
{
    NSP_CLEANUP(nsp_notices_deinit) struct nsp_notices notices = collect(view);
    NSP_EACH (notice, &notices) {
        if (notice->warning != (level == NSP_NOTICE_WARNING))
            continue;
        if (notice->warning)
            nsp_terminal_say(&view->terminal, NSP_STYLE_WARNING, "Warning: %s", notice->message);
        else
            nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN, "%s", notice->message);
    }
}

void nsp_notices_write_json(const struct nsp_view *view, struct nsp_json *json)
{
    NSP_CLEANUP(nsp_notices_deinit) struct nsp_notices notices = collect(view);
    nsp_notices_to_json(&notices, json);
}
