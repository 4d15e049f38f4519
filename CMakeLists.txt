cmake_minimum_required(VERSION 3.18)
project(nanospan VERSION 0.1.0 LANGUAGES C ASM)

option(NSP_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(NSP_TESTS "Build the tests" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g") # Assertions stay on.
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON) # The layers also make up libnanospan.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE NSP_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Werror)
add_compile_options(-fno-semantic-interposition)
if(NSP_SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
    add_link_options(-fsanitize=address,undefined)
endif()

include(GNUInstallDirs)
find_package(Threads REQUIRED)
foreach(library Zydis elf dw iberty zstd z xxhash inih)
    find_library(LIB_${library} ${library} REQUIRED)
endforeach()
find_path(PFM_HEADERS perfmon/pfmlib.h REQUIRED) # The library is loaded only when it is needed.

# One static library for each folder of src/, linked to what that folder may use.
function(nsp_layer name)
    file(GLOB sources CONFIGURE_DEPENDS src/${name}/*.c)
    list(FILTER sources EXCLUDE REGEX "/main\\.c$")
    add_library(nsp_${name} STATIC ${sources})
    target_include_directories(nsp_${name} PUBLIC src include)
    target_link_libraries(nsp_${name} PUBLIC ${ARGN})
endfunction()

nsp_layer(base Threads::Threads ${LIB_xxhash})
nsp_layer(text nsp_base ${LIB_iberty} m)
nsp_layer(x86 nsp_base ${LIB_Zydis})
nsp_layer(binary nsp_x86 nsp_text ${LIB_dw} ${LIB_elf})
nsp_layer(process nsp_base)
nsp_layer(patch nsp_binary nsp_process)
nsp_layer(trace nsp_base ${LIB_zstd} ${LIB_xxhash})
nsp_layer(events nsp_trace m)
nsp_layer(analysis nsp_events nsp_text)
nsp_layer(record nsp_patch nsp_analysis ${CMAKE_DL_LIBS})
nsp_layer(inspect nsp_record)
nsp_layer(instrument nsp_inspect)
nsp_layer(query nsp_analysis)
nsp_layer(export nsp_query ${LIB_z})
nsp_layer(cli nsp_instrument nsp_export ${LIB_inih})
include(cmake/runtime.cmake)
include(cmake/library.cmake)

add_executable(nanospan src/cli/main.c)
target_link_libraries(nanospan PRIVATE nsp_cli)
set_target_properties(nanospan PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

install(TARGETS nanospan)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR} OPTIONAL)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

if(NSP_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
