#include "cli/selection_options.h"

#include <limits.h>
#include <strings.h>

#include "cli/function_list.h"
#include "text/units.h"

static struct nsp_error *take_pid(const char *value, pid_t *pid)
{
    uint64_t number = strspn(value, "0123456789") == strlen(value) ? strtoull(value, NULL, 10) : 0;
    if (!number || number > INT_MAX)
        return nsp_error_create("'%s' is not a process id; `pgrep -a NAME` finds one", value);
    if (*pid)
        return nsp_error_create("one process at a time");
    *pid = (pid_t)number;
    return NULL;
}

struct nsp_error *nsp_take_selection_option(struct nsp_record_options *options, int option,
                                            const char *value)
{
    switch (option) {
    case 'p':
        return take_pid(value, &options->pid);
    case NSP_OPTION_FUNCTIONS_FROM:
        return nsp_function_list_read(value, options);
    case 'f':
        return nsp_globs_add(&options->functions, value);
    case 'x':
        return nsp_globs_add(&options->excluded, value);
    case NSP_OPTION_CALLERS_OF:
        return nsp_globs_add(&options->callees, value);
    case NSP_OPTION_SOURCE:
        return nsp_globs_add(&options->sources, value);
    case NSP_OPTION_EXCLUDE_SOURCE:
        return nsp_globs_add(&options->excluded_sources, value);
    default:
        return nsp_globs_add(&options->libraries, value);
    }
}

struct nsp_error *nsp_take_budget(struct nsp_record_options *options, const char *value)
{
    options->budget_percent = NSP_NO_BUDGET;
    if (strcasecmp(value, "none") == 0)
        return NULL;
    NSP_TRY(nsp_parse_growth(value, &options->budget_percent));
    return options->budget_percent > 0 ? NULL
                                       : nsp_error_create("it must be more than 0%%, or none");
}

struct nsp_error *nsp_take_period(const char *value, uint64_t *ns)
{
    NSP_TRY(nsp_parse_duration(value, ns));
    return *ns ? NULL : nsp_error_create("it must be more than 0");
}
