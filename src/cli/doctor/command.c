/* `nanospan doctor`. */
#include "cli/command.h"
#include "cli/doctor/checks.h"
#include "cli/output/terminal.h"
#include "text/json.h"

static const char help[] =
    "Usage: nanospan doctor [OPTIONS]\n"
    "\n"
    "Says what this machine lets this user record, and how to allow the rest. It\n"
    "tries each thing on a child of its own, and changes nothing. The exit status\n"
    "is 1 if no program can be traced.\n"
    "\n"
    "Options:\n"
    "      --json  Everything as JSON\n"
    "  -h, --help  Show this help\n"
    "\n"
    "Examples:\n"
    "  nanospan doctor\n"
    "  nanospan doctor --json | jq '.checks[] | select(.status != \"ok\")'\n";

enum {
    OPTION_JSON = 256
};

static const char *const verdicts[] = {
    [NSP_WORKS_HERE] = "ok", [NSP_WORKS_IN_PART] = "limited", [NSP_FAILS_HERE] = "no"};

static struct nsp_error *take_option(void *as_json, int option, const char *value)
{
    if (option == NSP_OPERAND)
        return nsp_error_create("'%s' is no option; doctor looks only at the machine", value);
    *(bool *)as_json = true;
    return NULL;
}

static void write_json(const struct nsp_findings *findings, bool can_record)
{
    struct nsp_json json = {.output.stream = stdout};
    nsp_json_begin_object(&json, NULL);
    nsp_json_string(&json, "version", NSP_VERSION);
    nsp_json_bool(&json, "can_record", can_record);
    nsp_json_begin_array(&json, "checks");
    NSP_EACH (finding, findings) {
        nsp_json_begin_object(&json, NULL);
        nsp_json_string(&json, "name", finding->name);
        nsp_json_string(&json, "status", verdicts[finding->verdict]);
        nsp_json_string(&json, "needed_for", finding->purpose);
        nsp_json_string(&json, "detail", finding->detail);
        nsp_json_end_object(&json);
    }
    nsp_json_end_array(&json);
    nsp_json_end_object(&json);
}

static void print_text(const struct nsp_findings *findings, bool can_record)
{
    struct nsp_terminal terminal = nsp_terminal_detect(stdout);
    NSP_EACH (finding, findings) {
        bool works = finding->verdict == NSP_WORKS_HERE;
        nsp_terminal_line(&terminal, works ? NSP_STYLE_PLAIN : NSP_STYLE_WARNING,
                          "%-7s  %-17s  %s%s", verdicts[finding->verdict], finding->name,
                          works ? "" : "needed for ", works ? finding->detail : finding->purpose);
    }
    nsp_terminal_blank_line(&terminal);
    NSP_EACH (finding, findings)
        if (finding->verdict != NSP_WORKS_HERE)
            nsp_terminal_say(&terminal, NSP_STYLE_PLAIN, "%s: %s.", finding->name, finding->detail);
    nsp_terminal_say(&terminal, NSP_STYLE_BOLD, "nanospan " NSP_VERSION " %s.",
                     can_record ? "can trace programs here"
                                : "cannot trace programs here, but can read traces");
}

int nsp_command_doctor(int argc, char **argv)
{
    static const struct option options[] = {{"json", no_argument, NULL, OPTION_JSON}, {0}};
    static const struct nsp_syntax syntax = {help, "", options, take_option, false};
    bool as_json = false, can_record = true;
    int status = nsp_parse_arguments(&syntax, &as_json, argc, argv);
    if (status != NSP_GO_ON)
        return status;
    NSP_AUTO_VECTOR struct nsp_findings findings = nsp_examine_machine();
    NSP_EACH (finding, &findings)
        can_record &= !finding->is_essential || finding->verdict != NSP_FAILS_HERE;
    (as_json ? write_json : print_text)(&findings, can_record);
    return !can_record;
}
