/* An input is a trace file. Before it may stand a line with the command to run on it, less the
 * file's name. With none, it gets every view. Some compare it with a committed trace. */
#include "commands.h"
#include "mutations.h"
#include "text/text.h"
#include "trace/format.h"
#include "trace_mutator.h"

enum {
    LONGEST_LINE = 200,
    MOST_FILTERS = 3,
};

static const char *const views[] = {
    "info --all",
    "info --json",
    "report",
    "report --json",
    "report --all --raw -f *",
    "report --json -f *",
    "report --by module --sort calls",
    "report --by file --measure time",
    "report --by thread --width 50",
    "report --by line",
    "report --skipped --sort p99",
    "report --parallel --all",
    "report --parallel --json",
    "tree --all",
    "tree --json",
    "tree --inverted --width 60",
    "tree --per-thread --root *e*",
    "replay",
    "replay --json",
    "replay --per-thread --all",
    "replay --crash",
    "dump -k -t -e -c 2000",
    "dump -f -c 2000 --json",
    "dump -f -i 40 -s 3 -c 50 -r",
    "dump -E -J -c 50",
    "dump --calls",
    "dump --calls --json",
    "annotate * --by line",
    "annotate *",
    "annotate * --json",
    "txn --routes --all",
    "txn --json",
    "txn --show 1 --where side<9",
    "txn --by side --slowest 3",
    "txn --txn *r --skip 2",
    "txn --txn *e* --routes --show 2",
    "txn --begin *a* --end *e* --via *d --all",
    "explain order",
    "explain *e --above 1ns --txn *e*",
    "explain pa* --above p50 --json",
    "explain *e --above p50 --all",
    "diff trace --all --fail-above 1%",
    "diff trace --by path --json",
    "diff trace trace --by transaction",
    "diff fixtures/calls.data --all --total",
    "diff fixtures/calls.data --by path",
    "diff fixtures/samples.data --json",
    "diff fixtures/instructions.data --all",
    "diff fixtures/transactions.data --by transaction --all",
    "html -o page.html",
    "html -o page.html --baseline fixtures/calls.data",
    "html -o page.html --baseline trace --source",
    "export --format perfetto -o out",
    "export --format chrome",
    "export --format csv -o out",
    "export --format csv --transactions -o out",
    "export --format pprof -o out",
    "export --format folded",
    "export --format folded --weight calls",
    "export --format dot --nodes 3",
    "export --format svg",
    "export --format dot",
    "export --format otf2 -o out.otf2",
    "export --format paraver -o out.prv",
    "merge -o merged",
    "merge -o merged fixtures/mpi.data",
};

static const char *const filters[] = {
    "--from 1ns", "--from -2ms", "--to 3ms", "-d 3",  "-t 1us",    "-x *a*",         "--under *e*",
    "--rank 1",   "--thread *r", "-f *r*",   "--raw", "--samples", "--measure time",
};

/* The length of the line, with its end; 0 if there is none. */
static size_t line_length(const uint8_t *data, size_t size)
{
    const uint8_t *end = memchr(data, '\n', NSP_MIN(size, LONGEST_LINE));
    return end && *data >= 'a' && *data <= 'z' ? (size_t)(end - data) + 1 : 0;
}

static int view(const char *command)
{
    NSP_AUTO_FREE char *line = nsp_format("%s trace", command);
    return fuzz_command(line);
}

static bool are_filters(const char *text)
{
    while (*text == ' ') {
        size_t i = 0;
        while (i < NSP_LENGTH(filters) && !nsp_starts_with(text + 1, filters[i]))
            i++;
        if (i == NSP_LENGTH(filters))
            return false;
        text += 1 + strlen(filters[i]);
    }
    return !*text;
}

/* No input may have another command run, or another file written. */
static bool is_view(const char *line)
{
    for (size_t i = 0; i < NSP_LENGTH(views); i++)
        if (nsp_starts_with(line, views[i]) && are_filters(line + strlen(views[i])))
            return true;
    return false;
}

void fuzz_trace(struct nsp_reader input)
{
    input.offset = line_length(input.data, input.size);
    fuzz_write("trace", input);
    FUZZ_CHECK(!symlink(FUZZ_FIXTURES, "fixtures"));
    NSP_AUTO_FREE char *line =
        fuzz_text(nsp_reader_over(input.data, input.offset - !!input.offset));
    if (is_view(line))
        view(line);
    else
        for (size_t i = 0; i < NSP_LENGTH(views); i++)
            FUZZ_CHECK(view(views[i]) != 2); /* A usage error would test nothing. */
}

void fuzz_mutate_trace(struct nsp_bytes *input, struct fuzz_dice *dice)
{
    size_t length = line_length(input->items, input->count);
    NSP_AUTO_FREE char *line = fuzz_text(nsp_reader_over(input->items, length));
    fuzz_splice(input, 0, length, NULL, 0);
    if (!length || fuzz_one_in(dice, 3)) {
        free(line);
        line = nsp_strdup(views[fuzz_roll(dice, NSP_LENGTH(views))]);
        for (int count = 0; count < MOST_FILTERS && fuzz_one_in(dice, 3); count++)
            nsp_text_append(&line, " ", "%s", filters[fuzz_roll(dice, NSP_LENGTH(filters))]);
        nsp_text_append(&line, "", "\n");
    }
    if (!fuzz_one_in(dice, 8))
        fuzz_mutate_trace_file(input, dice);
    fuzz_splice(input, 0, 0, line, strlen(line));
}
