/* Generates `early` and runs it for a third of the time, and then `late` at the same address.
 *
 * It prints its process id once `early` is there.
 *
 * Usage: toy_jit MILLISECONDS WORD...
 *   tsc      Timestamps are the TSC's.
 *   stdio    The dump goes through a FILE, and the process is killed before that is flushed.
 *   hoard    All but its header is written at the end.
 *   cut      It ends amid a record.
 *   move     `late` is loaded elsewhere, and moved.
 *   map      There is a perf map and no dump, and `late` has an address of its own.
 *   wait     It runs `early` until it gets input. */
#include <elf.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

typedef uint64_t generated(uint64_t rounds);

/* It has no frame pointer, and no return address on top of its stack. */
static const uint8_t code[] = {
    0x6a, 0x00,             /* push 0 */
    0x48, 0x6b, 0xc0, 0x07, /* imul rax, rax, 7 */
    0x48, 0xff, 0xcf,       /* dec rdi */
    0x75, 0xf7,             /* jnz to the imul */
    0x59,                   /* pop rcx */
    0xc3,                   /* ret */
};
enum {
    LOOP = 2,
    EPILOGUE = 11,
    PUSHED = 1,
};

static const uint8_t eh_frame[] = {
    20, 0,    0,  0, 0,    0,    0,  0,  1,    'z',  'R',  0,    /* A CIE, */
    1,  0x78, 16, 1, 0x1b, 12,   7,  8,  0x90, 1,    0,    0,    /* with CFA = rsp + 8. */
    20, 0,    0,  0, 28,   0,    0,  0,  0xd0, 0xff, 0xff, 0xff, /* An FDE: 48 bytes back, */
    13, 0,    0,  0, 0,    0x42, 14, 16, 0x4a, 14,   8,    0,    /* + 16 after the push. */
};

static char **words;
static int fd;
static FILE *stream;
static uint8_t held[4096];
static size_t held_size;

static bool given(const char *word)
{
    for (char **at = words; *at; at++)
        if (!strcmp(*at, word))
            return true;
    return false;
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void put(const void *data, size_t size)
{
    memcpy(held + held_size, data, size);
    held_size += size;
}

static void put_pair(uint32_t first, uint32_t second)
{
    put((uint32_t[]){first, second}, 8);
}

static void put_word(uint64_t word)
{
    put(&word, 8);
}

static void put_time(void)
{
    put_word(given("tsc") ? __builtin_ia32_rdtsc() : read_clock(CLOCK_MONOTONIC));
}

static void begin_record(uint32_t id, size_t size)
{
    put_pair(id, (uint32_t)(16 + size));
    put_time();
}

static void flush(void)
{
    if (stream ? !fwrite(held, held_size, 1, stream) : write(fd, held, held_size) < 0)
        abort();
    held_size = 0;
}

static void open_dump(void)
{
    char path[64];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
    if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
        abort();
    put_pair(0x4a695444, 1);
    put_pair(40, EM_X86_64);
    put_pair(0, (uint32_t)getpid());
    put_time();
    put_word(given("tsc"));
    flush();
    stream = given("stdio") ? fdopen(fd, "w") : NULL;
}

static void describe(uintptr_t address, const char *name, uint32_t line)
{
    static const char file[] = "toy.src";
    static const uint32_t offsets[] = {0, LOOP, EPILOGUE};
    begin_record(2, 16 + 3 * (16 + sizeof file));
    put_word(address);
    put_word(3);
    for (uint32_t i = 0; i < 3; i++) {
        put_word(address + offsets[i]);
        put_pair(line + i, 0);
        put(file, sizeof file);
    }
    begin_record(4, 24 + sizeof eh_frame);
    put((uint64_t[]){sizeof eh_frame, 0, 0}, 24);
    put(eh_frame, sizeof eh_frame);
    begin_record(0, 40 + strlen(name) + 1 + sizeof code);
    put_pair((uint32_t)getpid(), (uint32_t)getpid());
    put((uint64_t[]){address, address, sizeof code, line}, 32);
    put(name, strlen(name) + 1);
    put(code, sizeof code);
}

static void list(uintptr_t address, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "a");
    fprintf(map, "%lx %zx %s\n", address, sizeof code, name);
    fclose(map);
}

static generated *compile(uint8_t *place, const char *name, uint32_t line)
{
    uintptr_t address = (uintptr_t)place;
    memcpy(place, code, sizeof code);
    place[PUSHED] = (uint8_t)line;
    if (given("map")) {
        list(address, name);
        return (generated *)place;
    }
    describe(given("move") ? address + 256 : address, name, line);
    if (given("move")) {
        begin_record(1, 48);
        put_pair((uint32_t)getpid(), (uint32_t)getpid());
        put((uint64_t[]){address, address + 256, address, sizeof code, line}, 40);
    }
    if (!given("hoard"))
        flush();
    return (generated *)place;
}

__attribute__((noipa)) static void run(generated *function, uint64_t ns)
{
    for (uint64_t end = read_clock(CLOCK_THREAD_CPUTIME_ID) + ns;
         read_clock(CLOCK_THREAD_CPUTIME_ID) < end;)
        function(200000);
}

int main(int count, char **arguments)
{
    if (count < 2)
        return 2;
    words = arguments + 2;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    uint64_t third = strtoull(arguments[1], NULL, 10) * 1000000 / 3;
    uint8_t *place =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!given("map"))
        open_dump();
    generated *early = compile(place, "early", 10);
    printf("%d\n", getpid());
    fflush(stdout);
    while (given("wait") && !poll(&(struct pollfd){0, POLLIN, 0}, 1, 0))
        run(early, 1000000);
    run(early, third);
    run(compile(given("map") ? place + 64 : place, "late", 20), 2 * third);
    if (given("stdio"))
        raise(SIGKILL);
    if (given("cut"))
        begin_record(0, 100);
    if (!given("map"))
        flush();
    return 0;
}
