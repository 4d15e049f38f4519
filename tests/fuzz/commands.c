#include "commands.h"

#include <fcntl.h>
#include <jansson.h>
#include <sys/mman.h>

#include "base/vector.h"
#include "cli/commands.h"

void fuzz_fail(const char *what)
{
    dprintf(STDERR_FILENO, "fuzz: this does not hold: %s\n", what);
    abort();
}

void fuzz_write(const char *path, struct nsp_reader contents)
{
    NSP_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    size_t size = nsp_reader_left(&contents);
    FUZZ_CHECK(fd >= 0 && write(fd, contents.data + contents.offset, size) == (ssize_t)size);
}

char *fuzz_text(struct nsp_reader input)
{
    return nsp_format("%.*s", (int)input.size, (const char *)input.data);
}

bool fuzz_passes(struct nsp_error *err)
{
    bool passes = !err;
    FUZZ_CHECK(passes || *err->message);
    nsp_error_destroy(err);
    return passes;
}

struct capture {
    char *text;
    size_t size;
};

/* Sanitizers report on descriptor 2, so of the messages only the stream is replaced. */
static int run_captured(const struct nsp_command *command, struct nsp_strings *words,
                        struct capture *output, struct capture *messages)
{
    NSP_AUTO_CLOSE int original = dup(STDOUT_FILENO), file = memfd_create("output", 0);
    FILE *errors = stderr;
    stderr = open_memstream(&messages->text, &messages->size);
    FUZZ_CHECK(stderr && dup2(file, STDOUT_FILENO) >= 0);
    int status = command->run((int)words->count - 1, words->items);
    FUZZ_CHECK(!fflush(stdout) && !fclose(stderr) && dup2(original, STDOUT_FILENO) >= 0);
    stderr = errors;
    output->size = (size_t)lseek(file, 0, SEEK_END);
    output->text = nsp_alloc(output->size + 1, 1);
    FUZZ_CHECK(pread(file, output->text, output->size, 0) == (ssize_t)output->size);
    return status;
}

static bool is_harmless(const struct capture *capture)
{
    /* In libc, since a loop of ours would slow the fuzzer and count as coverage. */
    return strcspn(capture->text, "\a\b\v\f\r\033\177") == capture->size;
}

static bool is_json(const struct capture *capture)
{
    json_error_t error;
    json_t *root =
        json_loadb(capture->text, capture->size, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
    if (!root)
        dprintf(STDERR_FILENO, "fuzz: byte %d of the JSON: %s\n", error.position, error.text);
    json_decref(root);
    return root;
}

int fuzz_command(const char *line)
{
    NSP_AUTO_FREE char *copy = nsp_strdup(line);
    NSP_AUTO_VECTOR struct nsp_strings words = {0};
    for (char *rest = copy; rest;)
        NSP_PUSH(&words, strsep(&rest, " "));
    NSP_PUSH(&words, NULL);
    const struct nsp_command *command = nsp_command_find(copy);
    FUZZ_CHECK(command);

    struct capture output = {0}, messages = {0};
    int status = run_captured(command, &words, &output, &messages);
    FUZZ_CHECK((status != 1 && status != 2) || nsp_starts_with(messages.text, "nanospan: "));
    FUZZ_CHECK(is_harmless(&output) && is_harmless(&messages));
    FUZZ_CHECK(status || !(strstr(line, "--json") || strstr(line, "chrome")) || is_json(&output));
    free(output.text);
    free(messages.text);
    return status;
}
