/* An input is a trace file. Before it may stand a line with the command to run on it, less the
 * file's name. With none, it gets every view. */
#include "commands.h"
#include "mutations.h"
#include "trace/format.h"
#include "trace_mutator.h"

enum {
    LONGEST_LINE = 200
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
    "explain order",
    "explain pa* --above p50 --json",
    "explain *e --above p50 --all",
    "diff trace --all --fail-above 1%",
    "diff trace --by path --json",
    "diff trace trace --by transaction",
    "html -o page.html",
    "html -o page.html --baseline trace --source",
    "export --format perfetto -o out",
    "export --format chrome",
    "export --format csv -o out",
    "export --format csv --transactions -o out",
    "export --format pprof -o out",
    "export --format folded",
    "export --format svg",
    "export --format dot",
    "export --format otf2 -o out.otf2",
    "export --format paraver -o out.prv",
    "merge -o out",
};

static const char *const filters[] = {
    "--from 1ns", "--from -2ms", "--to 3ms", "-d 3",        "-t 1us",
    "-x *a*",     "--under *e*", "--rank 1", "--thread *r",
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

/* No input may have another command run, or another file written. */
static bool is_view(const char *line)
{
    for (size_t i = 0; i < NSP_LENGTH(views); i++) {
        if (!nsp_starts_with(line, views[i]))
            continue;
        const char *rest = line + strlen(views[i]);
        for (size_t j = 0; j < NSP_LENGTH(filters); j++)
            if (!*rest || (*rest == ' ' && !strcmp(rest + 1, filters[j])))
                return true;
    }
    return false;
}

void fuzz_trace(struct nsp_reader input)
{
    input.offset = line_length(input.data, input.size);
    fuzz_write("trace", input);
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
        const char *command = views[fuzz_roll(dice, NSP_LENGTH(views))];
        const char *filter = filters[fuzz_roll(dice, NSP_LENGTH(filters))];
        free(line);
        line = fuzz_one_in(dice, 4) ? nsp_format("%s %s\n", command, filter)
                                    : nsp_format("%s\n", command);
    }
    if (!fuzz_one_in(dice, 8))
        fuzz_mutate_trace_file(input, dice);
    fuzz_splice(input, 0, 0, line, strlen(line));
}
