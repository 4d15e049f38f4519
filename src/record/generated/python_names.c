#include "record/generated/python_names.h"

#include "base/map.h"
#include "base/memory.h"
#include "jit/python_table.h"

struct nsp_python_names {
    int fd;
    uint64_t stubs;
    struct nsp_jit_map *map;
    struct nsp_map codes; /* By unit. */
};

struct nsp_python_names *nsp_python_names_create(int fd)
{
    struct nsp_python_names names = {fd, .map = nsp_jit_map_create()};
    if (pread(fd, &names.stubs, sizeof names.stubs, offsetof(struct nsp_python_table, stubs)) < 0)
        names.stubs = 0;
    return nsp_duplicate(&names, sizeof names);
}

void nsp_python_names_destroy(struct nsp_python_names *names)
{
    if (!names)
        return;
    close(names->fd);
    nsp_jit_map_destroy(names->map);
    nsp_map_deinit(&names->codes);
    free(names);
}

static const struct nsp_jit_code *load(struct nsp_python_names *names, uint64_t unit)
{
    struct nsp_python_function function = {0};
    char bytes[sizeof function + 2 * (size_t)NSP_PYTHON_LONGEST_TEXT];
    ssize_t size = pread(names->fd, bytes, sizeof bytes, (off_t)(unit * NSP_PYTHON_UNIT));
    if (size >= (ssize_t)sizeof function)
        memcpy(&function, bytes, sizeof function);
    size_t length = (size_t)function.name_length + function.file_length;
    if (!length || sizeof function + length > (size_t)size)
        return NULL;
    const char *name = bytes + sizeof function, *file = name + function.name_length;
    const struct nsp_jit_code *code = nsp_jit_map_load(
        names->map, 0,
        &(struct nsp_jit_code){
            {nsp_jit_map_intern(names->map, name, function.name_length),
             {function.file_length ? nsp_jit_map_intern(names->map, file, function.file_length)
                                   : NULL,
              .line = function.line}},
            NSP_JIT_PYTHON,
            .address = names->stubs + unit * NSP_PYTHON_STUB_SIZE,
            .size = NSP_PYTHON_STUB_SIZE});
    nsp_map_put(&names->codes, unit, (uintptr_t)code);
    return code;
}

struct nsp_jit_hit nsp_python_names_find(struct nsp_python_names *names, uint64_t address)
{
    uint64_t offset = address - names->stubs, unit = offset / NSP_PYTHON_STUB_SIZE;
    if (unit >= NSP_PYTHON_UNITS || unit * NSP_PYTHON_UNIT < sizeof(struct nsp_python_table))
        return (struct nsp_jit_hit){0};
    const struct nsp_jit_code *code = nsp_map_get_pointer(&names->codes, unit);
    return (struct nsp_jit_hit){code ? code : load(names, unit), offset % NSP_PYTHON_STUB_SIZE};
}
