file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/replay\\.c$")
add_library(fuzz_targets STATIC ${sources})
target_link_libraries(fuzz_targets PUBLIC nsp_cli ${LIB_jansson})
set_source_files_properties(trace_target.c PROPERTIES COMPILE_DEFINITIONS
                            FUZZ_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures/v1")

# The files in findings/TARGET become the test fuzz_TARGET.
add_executable(fuzz_replay replay.c)
target_link_libraries(fuzz_replay PRIVATE fuzz_targets)
file(GLOB folders CONFIGURE_DEPENDS findings/*)
foreach(folder ${folders})
    get_filename_component(target ${folder} NAME)
    file(GLOB findings CONFIGURE_DEPENDS ${folder}/*)
    add_test(NAME fuzz_${target} COMMAND fuzz_replay ${target} ${findings})
endforeach()

if(CMAKE_C_FLAGS MATCHES fuzzer-no-link)
    add_executable(fuzzer libfuzzer.c)
    target_link_libraries(fuzzer PRIVATE fuzz_targets)
    target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
