# The programs that are traced. A project of its own, so that none of nanospan's flags reach them.
cmake_minimum_required(VERSION 3.18)
project(nanospan_workloads LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-O2 -g -Wall -Wextra -Wshadow -Werror)
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

foreach(name calls coarse heap idle_threads interruptions loops probes scale spin values)
    add_executable(${name} micro/${name}.c)
    target_include_directories(${name} PRIVATE workloads ../include)
    target_link_libraries(${name} PRIVATE Threads::Threads)
endforeach()
target_link_libraries(scale PRIVATE ${CMAKE_DL_LIBS})

set(MPI_EXECUTABLE_SUFFIX .openmpi)
find_package(MPI COMPONENTS C QUIET)
if(MPI_C_FOUND)
    add_executable(mpi_calls micro/mpi_calls.c)
    target_link_libraries(mpi_calls PRIVATE MPI::MPI_C)
endif()

add_executable(gomp_calls micro/openmp_calls.c)
target_include_directories(gomp_calls PRIVATE workloads)
target_compile_options(gomp_calls PRIVATE -fopenmp)
target_link_options(gomp_calls PRIVATE -fopenmp)

# built_by(COMPILER NAME SOURCE FLAG...): a program that needs another compiler, if that is there.
function(built_by compiler name source)
    find_program(FOUND_${compiler} ${compiler} PATHS /usr/local/cuda/bin)
    if(FOUND_${compiler})
        set(source ${CMAKE_SOURCE_DIR}/${source})
        add_custom_command(OUTPUT ${name} DEPENDS ${source} COMMAND ${FOUND_${compiler}} -O2 -g
                           -I${CMAKE_SOURCE_DIR}/workloads ${ARGN} ${source} -o ${name})
        add_custom_target(build_${name} ALL DEPENDS ${name})
    endif()
endfunction()
execute_process(COMMAND clang -print-file-name=include/omp.h OUTPUT_VARIABLE omp_header)
if(IS_ABSOLUTE "${omp_header}")
    built_by(clang omp_calls micro/openmp_calls.c -fopenmp)
endif()
built_by(nvcc launches micro/launches.cu)

add_library(pinned SHARED workloads/pinned.c)
target_compile_options(pinned PRIVATE -fno-builtin) # Or calloc becomes a call to itself.
target_link_libraries(pinned PRIVATE Threads::Threads)

# Each real program is built where its library is found: the demo needs only SQLite.
find_library(SQLITE_ARCHIVE libsqlite3.a)
if(SQLITE_ARCHIVE)
    foreach(name sqlite resident)
        add_executable(${name} workloads/${name}.c)
        target_link_libraries(${name} PRIVATE ${SQLITE_ARCHIVE} Threads::Threads m ${CMAKE_DL_LIBS})
    endforeach()
endif()

find_library(ZSTD_ARCHIVE libzstd.a)
if(ZSTD_ARCHIVE)
    add_executable(zstd workloads/zstd.c)
    # It compares addresses, so its blocks repeat exactly only with a pinned heap and not PIE.
    target_link_libraries(zstd PRIVATE ${ZSTD_ARCHIVE} pinned Threads::Threads -no-pie)
endif()

# Lua and LLVM hash addresses, so they repeat exactly only when pinned and not PIE.
find_library(LUA_ARCHIVE liblua5.4.a)
find_path(LUA_HEADERS lua5.4/lua.h)
if(LUA_ARCHIVE AND LUA_HEADERS)
    configure_file(workloads/script.lua script.lua COPYONLY)
    add_executable(lua workloads/lua.c)
    target_compile_definitions(lua PRIVATE SCRIPT="${CMAKE_BINARY_DIR}/script.lua")
    target_link_libraries(lua PRIVATE ${LUA_ARCHIVE} pinned m ${CMAKE_DL_LIBS} -no-pie)
endif()

find_program(LLVM_CONFIG llvm-config)
if(LLVM_CONFIG)
    enable_language(CXX)
    function(llvm_config variable)
        execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE words
                        OUTPUT_STRIP_TRAILING_WHITESPACE)
        separate_arguments(words)
        set(${variable} ${words} PARENT_SCOPE)
    endfunction()
    llvm_config(llvm_headers --includedir)
    llvm_config(llvm_archives --link-static --libfiles irreader passes all-targets mcjit orcjit)
    add_executable(llvm workloads/llvm.c)
    set_target_properties(llvm PROPERTIES LINKER_LANGUAGE CXX)
    target_include_directories(llvm SYSTEM PRIVATE ${llvm_headers})
    # Far more than the driver needs, to make a program of some 80,000 functions. But all of
    # Support would bring in a solver and other libraries.
    set(llvm_whole ${llvm_archives})
    list(FILTER llvm_whole EXCLUDE REGEX "LLVMSupport")
    target_link_libraries(llvm PRIVATE -Wl,--whole-archive ${llvm_whole} -Wl,--no-whole-archive
                                       ${llvm_archives} pinned -lz -lzstd -ltinfo Threads::Threads
                                       ${CMAKE_DL_LIBS} -no-pie)
endif()
