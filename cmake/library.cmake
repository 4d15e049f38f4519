# libnanospan is src/control, and src/query and src/instrument with the layers below them, which the
# commands link too.
set(exports ${CMAKE_CURRENT_LIST_DIR}/libnanospan.map)
# The rest is drawn from the layers.
add_library(libnanospan SHARED src/control/control.c src/instrument/process.c
                               src/instrument/program.c src/instrument/recorder.c
                               src/query/cursor.c src/query/flow/item_cursor.c
                               src/query/samples/sample_cursor.c)
target_link_libraries(libnanospan PRIVATE nsp_instrument nsp_query)
target_include_directories(libnanospan INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_options(libnanospan PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined-version)
set_target_properties(libnanospan PROPERTIES
    OUTPUT_NAME nanospan EXPORT_NAME nanospan VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)

foreach(example retarget self_test slowest stacks)
    add_executable(${example} examples/${example}.c)
    target_link_libraries(${example} PRIVATE libnanospan)
    set_target_properties(${example} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/examples)
endforeach()
