# The code that runs inside the traced program is linked on its own, with no libc and never with a
# sanitizer. The layer `carrier` holds the result as bytes, through the assembly file `wrapper`.
function(nsp_runtime name carrier wrapper)
    list(TRANSFORM ARGN PREPEND src/runtime/)
    add_executable(${name} ${ARGN})
    target_include_directories(${name} PRIVATE src)
    target_compile_options(
        ${name} PRIVATE -O2 -fPIE -ffreestanding -fno-sanitize=all -fno-stack-protector -fno-lto
                        -fno-jump-tables -fcf-protection=none -fasynchronous-unwind-tables
                        -mgeneral-regs-only -mfsgsbase)
    set(script ${CMAKE_SOURCE_DIR}/src/runtime/runtime.ld)
    target_link_options(${name} PRIVATE -fno-sanitize=all -nostdlib -static -T ${script}
                                        LINKER:--build-id=none,--no-eh-frame-hdr,-e,0)
    set_target_properties(${name} PROPERTIES LINK_DEPENDS ${script})

    set(bytes ${CMAKE_BINARY_DIR}/${name}.bin)
    add_custom_command(
        OUTPUT ${bytes}
        COMMAND ${CMAKE_OBJCOPY} -O binary $<TARGET_FILE:${name}> ${bytes}
        DEPENDS ${name})
    target_sources(${carrier} PRIVATE ${wrapper} ${bytes})
    set_source_files_properties(
        ${wrapper} PROPERTIES OBJECT_DEPENDS ${bytes} COMPILE_DEFINITIONS NSP_RUNTIME_BYTES="${bytes}")
endfunction()

set(hooks hooks.S threads.c lifecycle.c forks.c faults.c shields.S unwind.c values.c counters.c builtins.c)
nsp_runtime(nsp_runtime nsp_patch src/patch/runtime_code.S ${hooks})
nsp_runtime(nsp_cache_runtime nsp_translate src/translate/cache_runtime.S cache_routines.S cache_log.c
            cache_visits.c cache_syscalls.c cache_signals.c cache_native.c ${hooks})
