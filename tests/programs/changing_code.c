/* Code that is generated, changed and replaced in every way. Each scenario checks what it returns.
 */
#include "program.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

enum {
    PAGE = 4096,
    SIZE = 8 * PAGE,
    RW = PROT_READ | PROT_WRITE,
    RX = PROT_READ | PROT_EXEC,
    RWX = RW | PROT_EXEC,
    ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS,
    VERSIONS = 5,
};

#define PUT(place, ...)                                                                            \
    memcpy(place, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

/* Far from all else, and the same in each run. */
static uint8_t *const area = (uint8_t *)0x200000000;

static uint8_t *map(uint8_t *place, int protection, int flags, int fd)
{
    REQUIRE(mmap(place, SIZE, protection, flags | MAP_FIXED, fd, 0) == place);
    return place;
}

static void protect(uint8_t *start, size_t size, int protection)
{
    REQUIRE(mprotect(start, size, protection) == 0);
}

TRACED int run(const uint8_t *code)
{
    int result = ((int (*)(void))code)();
    BARRIER();
    return result;
}

/* Each version has its own instructions' lengths, and returns its number. */
static void write_version(uint8_t *code, long version)
{
    memset(code, 0x90, (size_t)version);
    PUT(code + version, 0xb8, (uint8_t)version, 0, 0, 0, 0xc3); /* mov $version, %eax; ret */
}

static void write_and_run(uint8_t *writable, const uint8_t *executable)
{
    REPEAT (VERSIONS) {
        write_version(writable, repeat);
        write_version(writable + 64 * (repeat + 1), repeat + 1);
        REQUIRE(run(executable) == repeat && run(executable + 64 * (repeat + 1)) == repeat + 1);
    }
}

static int memory_file(void)
{
    int fd = memfd_create("code", 0);
    REQUIRE(fd >= 0 && ftruncate(fd, SIZE) == 0);
    return fd;
}

static void in_place(void)
{
    write_and_run(map(area, RWX, ANONYMOUS, -1), area);
}

static void through_second_view(void)
{
    int fd = memory_file();
    write_and_run(map(area + SIZE, RW, MAP_SHARED, fd), map(area, RX, MAP_SHARED, fd));
}

/* A private mapping follows its file until it is written to. */
static void under_private_view(void)
{
    int fd = memory_file();
    write_and_run(map(area + SIZE, RW, MAP_SHARED, fd), map(area, RX, MAP_PRIVATE, fd));
}

/* Where the processor has protection keys, this view cannot be read. */
static void under_unreadable_view(void)
{
    int fd = memory_file();
    write_and_run(map(area + SIZE, RW, MAP_SHARED, fd), map(area, PROT_EXEC, MAP_SHARED, fd));
}

static void by_protection(void)
{
    map(area, RW, ANONYMOUS, -1);
    REPEAT (VERSIONS) {
        protect(area, PAGE, RW);
        write_version(area, repeat);
        protect(area, PAGE, repeat % 2 ? PROT_EXEC : RX);
        REQUIRE(run(area) == repeat);
    }
}

static void by_mapping(void)
{
    REPEAT (VERSIONS) {
        uint8_t *fresh = map(repeat % 2 ? area : area + 2L * SIZE, RW, ANONYMOUS, -1);
        write_version(fresh, repeat);
        protect(fresh, SIZE, RX);
        if (fresh != area)
            REQUIRE(mremap(fresh, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, area) == area);
        REQUIRE(run(area) == repeat);
        if (repeat == 2)
            REQUIRE(munmap(area, SIZE) == 0);
    }
}

BUSY_FUNCTION(progress)

/* The arguments name builds of codec.c. */
static void by_loading(void)
{
    void *place = NULL;
    for (char **path = arguments + 2; *path; path++) {
        void *library = dlopen(*path, RTLD_NOW);
        unsigned (*encode)(unsigned, void (*)(void)) = dlsym(library, "encode");
        Dl_info info;
        REQUIRE(dladdr(encode, &info) && (!place || place == info.dli_fbase));
        place = info.dli_fbase;
        printf("%u\n", encode(3, progress));
        dlclose(library);
    }
}

/* Dropping a private copy brings back the file's bytes. */
static void by_advice(void)
{
    uint8_t first[SIZE];
    write_version(memset(first, 0, sizeof first), 1);
    int fd = open("code", O_RDWR | O_CREAT, 0600);
    REQUIRE(write(fd, first, sizeof first) == sizeof first);
    write_version(map(area, RW, MAP_PRIVATE, fd), 2);
    protect(area, SIZE, RX);
    REQUIRE(run(area) == 2);
    REQUIRE(madvise(area, SIZE, MADV_DONTNEED) == 0);
    REQUIRE(run(area) == 1);
}

static void through_proc(void)
{
    map(area, RX, ANONYMOUS, -1);
    int fd = open("/proc/self/mem", O_RDWR);
    REPEAT (VERSIONS) {
        uint8_t code[16] = {0};
        write_version(code, repeat);
        REQUIRE(pwrite(fd, code, sizeof code, (off_t)area) == sizeof code);
        REQUIRE(run(area) == repeat);
    }
}

static void next_instruction(void)
{
    /* incb 1f+1(%rip); 1: mov $0, %eax; ret */
    PUT(map(area, RWX, ANONYMOUS, -1), 0xfe, 0x05, 1, 0, 0, 0, 0xb8, 0, 0, 0, 0, 0xc3);
    REPEAT (VERSIONS)
        REQUIRE(run(area) == repeat + 1);
}

/* Only the bytes past a boundary change. */
static void change_across(int while_writing, int while_running)
{
    for (uint8_t *edge = map(area, RWX, ANONYMOUS, -1) + PAGE; edge < area + SIZE;
         edge += 3L * PAGE) {
        PUT(edge - 2, 0x90, 0xb8, 0, 0, 0, 0, 0xc3); /* nop; mov $0, %eax; ret */
        PUT(edge - 8, 0xeb, 4);                      /* jmp edge - 2 */
        write_version(edge - 64, 3);
        protect(edge - PAGE, PAGE, RX);
        REPEAT (VERSIONS) {
            protect(edge, PAGE, while_writing);
            REQUIRE(run(edge - 64) == 3);
            *edge = (uint8_t)repeat;
            protect(edge, PAGE, while_running);
            REQUIRE(run(edge - 8) == repeat);
        }
    }
}

static void across_pages_by_protection(void)
{
    change_across(RW, RX);
}

static void across_into_writable_page(void)
{
    change_across(RWX, RWX);
}

static void across_16_kb(void)
{
    uint8_t *edge = map(area, RWX, ANONYMOUS, -1) + 4L * PAGE;
    PUT(edge - 1, 0xb8, 0, 0, 0, 0, 0xc3);
    REPEAT (VERSIONS) {
        *edge = (uint8_t)repeat;
        REQUIRE(run(edge - 1) == repeat);
    }
}

/* As the JVM does to tell one processor from another. */
static void checking_alignment(void)
{
    /* pushf; xorl $0x40000, (%rsp); popf */
    static const uint8_t toggle[] = {0x9c, 0x81, 0x34, 0x24, 0, 0, 4, 0, 0x9d};
    map(area, RWX, ANONYMOUS, -1);
    REPEAT (4) {
        uint8_t *code = area + 65 * repeat;
        memcpy(code, toggle, sizeof toggle);
        PUT(code + sizeof toggle, 0xeb, 0);
        memcpy(code + sizeof toggle + 2, toggle, sizeof toggle);
        write_version(code + 2 * sizeof toggle + 2, repeat);
        REQUIRE(run(code) == repeat);
    }
}

__asm__(".text; .p2align 4; patchable: mov $1, %eax; ret");
int patchable(void);

static void patch_own_text(void)
{
    uint8_t *page = (uint8_t *)((uintptr_t)patchable & -(uintptr_t)PAGE);
    protect(page, PAGE, RWX);
    ((volatile uint8_t *)patchable)[1]++;
    protect(page, PAGE, RX);
}

static void own_text(void)
{
    REPEAT (VERSIONS) {
        REQUIRE(patchable() == repeat + 1);
        patch_own_text();
    }
}

static volatile int turn;

static void *wait_and_call(void *unused)
{
    for (int next = 1; next <= 2 * VERSIONS; next += 2) {
        turn = next;
        while (turn == next)
            __asm__ volatile(".rept 50; pause; .endr"); /* So that its log takes long to fill. */
        REQUIRE(patchable() == 1 + next / 4);
    }
    return unused;
}

/* The other thread makes no return or system call between the change and its call. */
static void under_another_thread(void)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, wait_and_call, NULL));
    for (int next = 1; next <= 2 * VERSIONS; next += 2) {
        while (turn != next)
            sched_yield();
        if (next % 4 == 1 && next > 1)
            patch_own_text();
        turn = next + 1;
    }
    pthread_join(thread, NULL);
}

MAIN(SCENARIO(in_place), SCENARIO(through_second_view), SCENARIO(under_private_view),
     SCENARIO(under_unreadable_view), SCENARIO(by_protection), SCENARIO(by_mapping),
     SCENARIO(by_loading), SCENARIO(by_advice), SCENARIO(through_proc), SCENARIO(next_instruction),
     SCENARIO(across_pages_by_protection), SCENARIO(across_into_writable_page),
     SCENARIO(across_16_kb), SCENARIO(checking_alignment), SCENARIO(own_text),
     SCENARIO(under_another_thread))
