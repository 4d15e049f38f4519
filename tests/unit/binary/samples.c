#include "samples.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <sys/mman.h>

#include "binary/elf_files.h"
#include "binary/symbols.h"

void sample_write(const char *path, const char *text)
{
    write_whole(path, text, strlen(text));
}

static bool succeeds(const char *command)
{
    return system(command) == 0; /* NOLINT(cert-env33-c): the tests' own commands. */
}

void sample_run(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    NSP_AUTO_FREE char *command = nsp_vformat(format, args);
    va_end(args);
    if (!succeeds(command))
        fail_msg("failed: %s", command);
}

void sample_require(const char *program)
{
    char command[128];
    snprintf(command, sizeof command, "%s --version >/dev/null 2>&1", program);
    if (!succeeds(command))
        skip();
}

struct nsp_error *sample_open_bytes(const void *data, size_t size, struct nsp_elf **out)
{
    NSP_AUTO_CLOSE int fd = memfd_create("sample", 0);
    assert_int_equal(write(fd, data, size), size);
    return nsp_elf_open(fd, "sample", out);
}

struct nsp_elf *sample_open(const char *path)
{
    NSP_AUTO_CLOSE int fd = open(path, O_RDONLY);
    struct nsp_elf *elf = NULL;
    assert_ok(nsp_elf_open(fd, path, &elf));
    return elf;
}

struct nsp_elf *sample_open_without_sections(const char *path)
{
    NSP_AUTO_VECTOR struct nsp_bytes bytes = read_whole(path);
    Elf64_Ehdr *header = (Elf64_Ehdr *)bytes.items;
    if (bytes.count >= sizeof *header)
        header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    struct nsp_elf *elf = NULL;
    assert_ok(sample_open_bytes(bytes.items, bytes.count, &elf));
    return elf;
}

struct nsp_elf *sample_open_libc(void)
{
    Dl_info module;
    assert_true(dladdr(gnu_get_libc_version(), &module));
    return sample_open(module.dli_fname);
}

uint64_t sample_address(const struct nsp_elf *elf, const char *symbol)
{
    NSP_AUTO_VECTOR struct nsp_symbols symbols = {0};
    nsp_symbols_read(elf, false, &symbols);
    NSP_EACH (each, &symbols)
        if (!strcmp(each->name, symbol))
            return each->address;
    fail_msg("%s has no symbol %s", elf->path, symbol);
    return 0;
}

/* File offsets. */
static struct nsp_ranges list_targets(const char *path, const char *prefix)
{
    AUTO_ELF *elf = sample_open(path);
    struct nsp_elf_image *image = &elf->files->main;
    const Elf64_Ehdr *header = &image->header;
    struct nsp_ranges targets = {0};
    if (!prefix) {
        NSP_PUSH(&targets, {0, header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr)});
        NSP_PUSH(&targets,
                 {header->e_shoff, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)});
        return targets;
    }
    NSP_EACH (section, &image->sections) {
        uint64_t start = section->header.sh_offset, size = section->header.sh_size;
        if (size && nsp_starts_with(section->name, prefix))
            NSP_PUSH(&targets, {start, start + size});
    }
    return targets;
}

static bool check_bytes(const uint8_t *data, size_t size, void (*check)(const struct nsp_elf *elf))
{
    AUTO_ELF *elf = NULL;
    nsp_error_destroy(sample_open_bytes(data, size, &elf));
    if (elf)
        check(elf);
    return elf != NULL;
}

void sample_damage(const char *path, const char *prefix, void (*check)(const struct nsp_elf *elf))
{
    enum {
        ROUNDS = 1000,
        CUT_EVERY = 10
    };
    static const uint8_t extremes[] = {0, 1, 0x7f, 0x80, 0xff};
    NSP_AUTO_VECTOR struct nsp_bytes whole = read_whole(path);
    NSP_AUTO_VECTOR struct nsp_ranges targets = list_targets(path, prefix);
    NSP_AUTO_FREE uint8_t *copy = nsp_alloc(whole.count, 1);
    uint64_t seed = 1;
    int opened = 0;
    for (int round = 0; round < ROUNDS && targets.count && whole.count; round++) {
        memcpy(copy, whole.items, whole.count);
        size_t at = 0;
        for (int hit = 0; hit <= round % 8; hit++) {
            struct nsp_range target = targets.items[test_random(&seed) % targets.count];
            at = target.start + test_random(&seed) % (target.end - target.start);
            uint64_t value = test_random(&seed);
            copy[at] = value >> 63 ? (uint8_t)value : extremes[value % sizeof extremes];
        }
        opened += round % CUT_EVERY ? check_bytes(copy, whole.count, check)
                                    : check_bytes(whole.items, at, check);
    }
    assert_true(opened > ROUNDS / 2);
}
