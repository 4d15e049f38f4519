#include "samples.h"

#include <elf.h>
#include <fcntl.h>

static int set_up(void **state)
{
    if (scratch_enter(state))
        return -1;
    sample_write("a.c", "int puts(const char *); int main(void) { return puts(\"hello\"); }");
    sample_run("gcc -g -fPIE -pie -Wl,--build-id=0x0123abcd a.c -o pie");
    return 0;
}

static void check_invariants(const struct nsp_elf *elf)
{
    uint64_t end = elf->extent.start;
    for (size_t i = 0; i < elf->segments.count; i++) {
        const struct nsp_segment *segment = &elf->segments.items[i];
        assert_true(segment->address >= end && segment->file_size <= segment->memory_size);
        end = segment->address + segment->memory_size;
        struct nsp_reader last = nsp_elf_reader_at(elf, segment->address + segment->file_size - 1);
        if (segment->file_size)
            assert_int_equal(nsp_read_fixed(&last, 1), segment->data[segment->file_size - 1]);
    }
    assert_int_equal(end, elf->extent.end);
    end = 0;
    for (size_t i = 0; i < elf->code.count; i++) {
        struct nsp_range code = elf->code.items[i];
        assert_true(code.start >= end && code.start < code.end);
        assert_true(nsp_elf_reader_at(elf, code.start).size >= code.end - code.start);
        end = code.end;
    }
    assert_int_equal(strspn(elf->build_id, "0123456789abcdef"), strlen(elf->build_id));
    assert_true(!elf->interpreter || strlen(elf->interpreter));
}

static void pie_is_described(void **state)
{
    (void)state;
    AUTO_ELF *elf = sample_open("pie");
    check_invariants(elf);
    assert_true(elf->position_independent && !elf->text_relocations);
    assert_string_equal(elf->build_id, "0123abcd");
    assert_string_equal(elf->interpreter, "/lib64/ld-linux-x86-64.so.2");
    assert_int_equal(elf->entry, sample_address(elf, "_start"));
    assert_int_equal(nsp_elf_reader_at(elf, elf->extent.end).size, 0);

    struct nsp_range range;
    assert_true(nsp_elf_section(elf, ".eh_frame_hdr", &range));
    assert_int_equal(range.start, elf->eh_frame_header);
    assert_true(nsp_elf_section(elf, ".plt", &range));
    assert_true(nsp_ranges_find(&elf->plt, range.start) &&
                !nsp_ranges_find(&elf->code, range.start));
    assert_true(nsp_elf_section(elf, ".debug_info", &range));
    assert_int_equal(range.start, range.end);
    assert_false(nsp_elf_section(elf, ".absent", &range));
}

static void static_program_is_described(void **state)
{
    (void)state;
    sample_run("gcc -static -no-pie -Wl,--build-id=none a.c -o static");
    AUTO_ELF *elf = sample_open("static");
    check_invariants(elf);
    assert_true(!elf->position_independent && !elf->interpreter);
    assert_string_equal(elf->build_id, "");
}

static void text_relocations_are_noticed(void **state)
{
    (void)state;
    sample_run("gcc -shared -fno-pic -mcmodel=large -Wl,-z,notext a.c -o textrel.so");
    AUTO_ELF *elf = sample_open("textrel.so");
    assert_true(elf->text_relocations);
}

static void segments_stand_in_for_missing_sections(void **state)
{
    (void)state;
    AUTO_ELF *elf = sample_open_without_sections("pie");
    check_invariants(elf);
    assert_non_null(nsp_ranges_find(&elf->code, elf->entry));
    assert_string_equal(elf->build_id, "0123abcd");
}

static void assert_refused_with(size_t offset, uint8_t byte, const char *words)
{
    NSP_AUTO_VECTOR struct nsp_bytes bytes = read_whole("pie");
    bytes.items[offset] = byte;
    struct nsp_elf *elf = NULL;
    assert_error_says(sample_open_bytes(bytes.items, bytes.count, &elf), words);
    assert_null(elf);
}

static void other_files_are_refused_with_the_reason(void **state)
{
    (void)state;
    struct nsp_elf *elf = NULL;
    assert_error_says(sample_open_bytes("", 0, &elf), "sample: not an ELF file");
    assert_error_says(sample_open_bytes("#!/bin/sh\n", 10, &elf), "script");
    assert_error_says(sample_open_bytes(ELFMAG "\2\1", 6, &elf), "cut off");
    assert_refused_with(EI_CLASS, ELFCLASS32, "32-bit");
    assert_refused_with(offsetof(Elf64_Ehdr, e_machine), EM_AARCH64, "another processor");
    assert_refused_with(offsetof(Elf64_Ehdr, e_type), ET_REL, "not an executable");
    assert_refused_with(offsetof(Elf64_Ehdr, e_phnum), 0, "no loadable segment");
    NSP_AUTO_CLOSE int folder = open(".", O_RDONLY);
    assert_error_says(nsp_elf_open(folder, ".", &elf), "not a regular file");
}

static void damage_keeps_the_invariants(void **state)
{
    (void)state;
    sample_damage("pie", NULL, check_invariants);
    sample_damage("pie", ".note", check_invariants);
    sample_damage("pie", ".dynamic", check_invariants);
    sample_damage("pie", ".shstrtab", check_invariants);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pie_is_described),
        cmocka_unit_test(static_program_is_described),
        cmocka_unit_test(text_relocations_are_noticed),
        cmocka_unit_test(segments_stand_in_for_missing_sections),
        cmocka_unit_test(other_files_are_refused_with_the_reason),
        cmocka_unit_test(damage_keeps_the_invariants),
    };
    return cmocka_run_group_tests(tests, set_up, scratch_leave);
}
