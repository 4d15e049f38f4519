# The code that runs inside the traced program is linked on its own, with no libc and never with a
# sanitizer, and the patcher carries the result as bytes.
add_executable(nsp_runtime src/runtime/hooks.S src/runtime/threads.c src/runtime/lifecycle.c
                           src/runtime/shields.S src/runtime/unwind.c src/runtime/values.c src/runtime/counters.c)
target_include_directories(nsp_runtime PRIVATE src)
target_compile_options(
    nsp_runtime PRIVATE -O2 -fPIE -ffreestanding -fno-sanitize=all -fno-stack-protector -fno-lto
                        -fno-jump-tables -fcf-protection=none -fasynchronous-unwind-tables
                        -mgeneral-regs-only -mfsgsbase)
set(script ${CMAKE_SOURCE_DIR}/src/runtime/runtime.ld)
target_link_options(nsp_runtime PRIVATE -fno-sanitize=all -nostdlib -static -no-pie -T ${script}
                                        LINKER:--build-id=none,--no-eh-frame-hdr,-e,0)
set_target_properties(nsp_runtime PROPERTIES LINK_DEPENDS ${script})

set(runtime_bytes ${CMAKE_BINARY_DIR}/runtime.bin)
add_custom_command(
    OUTPUT ${runtime_bytes}
    COMMAND ${CMAKE_OBJCOPY} -O binary $<TARGET_FILE:nsp_runtime> ${runtime_bytes}
    DEPENDS nsp_runtime)
target_sources(nsp_patch PRIVATE src/patch/runtime_code.S ${runtime_bytes})
set_source_files_properties(
    src/patch/runtime_code.S PROPERTIES OBJECT_DEPENDS ${runtime_bytes}
                                        COMPILE_DEFINITIONS NSP_RUNTIME_BYTES="${runtime_bytes}")
