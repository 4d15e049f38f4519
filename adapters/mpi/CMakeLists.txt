# An adapter for each ABI whose mpi.h is found. Neither links its MPI.
find_path(OPENMPI_HEADERS mpi_portable_platform.h
          HINTS ENV MPI_HOME ENV MPI_ROOT
          PATH_SUFFIXES include openmpi ${CMAKE_LIBRARY_ARCHITECTURE}/openmpi openmpi-x86_64)
find_path(MPICH_HEADERS mpio.h
          HINTS ENV MPI_HOME ENV MPI_ROOT ENV I_MPI_ROOT
          PATH_SUFFIXES include mpich ${CMAKE_LIBRARY_ARCHITECTURE}/mpich mpich-x86_64)

# MPI 4 has a twin with large counts for each call that moves data.
foreach(source collectives messages)
    set(twin ${CMAKE_CURRENT_BINARY_DIR}/large_${source}.c)
    file(CONFIGURE OUTPUT ${twin} CONTENT
         "#include <mpi.h>\n#if MPI_VERSION >= 4\n#define LARGE_COUNTS\n#include \"adapters/mpi/${source}.c\"\n#endif\n")
    list(APPEND twins ${twin})
endforeach()

foreach(abi openmpi mpich)
    string(TOUPPER ${abi}_HEADERS headers)
    if(${headers})
        nsp_adapter(${abi} ../adapter.c collectives.c communicators.c completions.c ../handles.c job.c
                    messages.c requests.c spans.c ${twins})
        target_include_directories(adapter_${abi} SYSTEM PRIVATE ${${headers}})
        target_link_options(adapter_${abi} PRIVATE LINKER:-z,defs)
    endif()
endforeach()
set_source_files_properties(spans.c PROPERTIES COMPILE_OPTIONS "-O1;-foptimize-sibling-calls;-g0")
