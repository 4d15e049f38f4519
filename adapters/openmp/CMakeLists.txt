set(shared locks.c spans.c ../adapter.c ../texts.c)
nsp_adapter(gomp gomp.c gomp_tasks.c task_bodies.S ${shared})

# Debian keeps the header among clang's own, where others would get in gcc's way.
file(GLOB clang_headers /usr/lib/llvm-*/lib/clang/*/include /usr/lib*/clang/*/include)
find_file(OMPT_HEADER omp-tools.h PATHS ${clang_headers})
if(OMPT_HEADER)
    configure_file(${OMPT_HEADER} ompt/omp-tools.h COPYONLY)
    nsp_adapter(ompt ompt.c ${shared})
    target_include_directories(adapter_ompt SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/ompt)
endif()
