# libnanospan is src/control, and src/query and src/instrument with the layers below them, which the
# commands link too.
set(exports ${CMAKE_CURRENT_LIST_DIR}/libnanospan.map)
# The rest is drawn from the layers.
add_library(libnanospan SHARED src/control/control.c src/instrument/process.c
                               src/instrument/program.c src/instrument/recorder.c
                               src/query/cursor.c src/query/item_cursor.c
                               src/query/sample_cursor.c)
target_link_libraries(libnanospan PRIVATE nsp_instrument nsp_query)
# So that it finds its recorder in a tree that has been moved.
file(RELATIVE_PATH to_bin ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
set_source_files_properties(src/instrument/process.c
                            PROPERTIES COMPILE_DEFINITIONS NSP_BIN_FROM_LIB="${to_bin}")
target_include_directories(libnanospan INTERFACE include)
target_link_options(libnanospan PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined-version)
set_target_properties(libnanospan PROPERTIES
    OUTPUT_NAME nanospan VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)

foreach(example retarget self_test slowest stacks)
    add_executable(${example} examples/${example}.c)
    target_link_libraries(${example} PRIVATE libnanospan)
    set_target_properties(${example} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/examples)
endforeach()

file(RELATIVE_PATH to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(cmake/nanospan.pc.in nanospan.pc @ONLY)
install(TARGETS libnanospan)
install(DIRECTORY include/nanospan TYPE INCLUDE)
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ${CMAKE_BINARY_DIR}/nanospan.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
