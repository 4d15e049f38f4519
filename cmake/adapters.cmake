# Adapters are loaded into users' programs. Each adapters/NAME/CMakeLists.txt looks for its SDK, and
# calls nsp_adapter if it is there.
add_custom_target(adapters)

# nsp_adapter(NAME SOURCE...) makes the target adapter_NAME and lib/nanospan/libnanospan-NAME.so. It
# exports only what its sources mark, and has no sanitizer, whose runtime must be a program's first.
function(nsp_adapter name)
    set(target adapter_${name})
    add_library(${target} SHARED ${ARGN})
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include
                                                 ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
    target_compile_options(${target} PRIVATE -fno-sanitize=all -fvisibility=hidden)
    target_link_options(${target} PRIVATE -fno-sanitize=all)
    set_target_properties(${target} PROPERTIES
        OUTPUT_NAME nanospan-${name} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/nanospan)
    add_dependencies(adapters ${target})
    install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/nanospan)
endfunction()

file(GLOB lists CONFIGURE_DEPENDS adapters/*/CMakeLists.txt)
foreach(list ${lists})
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
endforeach()
