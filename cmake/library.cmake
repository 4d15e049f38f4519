# libnanospan is src/control, and src/query with the layers below it, which the commands link too.
set(exports ${CMAKE_CURRENT_LIST_DIR}/libnanospan.map)
# The rest is drawn from the layers.
add_library(libnanospan SHARED src/control/control.c src/query/cursor.c)
target_link_libraries(libnanospan PRIVATE nsp_query)
target_include_directories(libnanospan INTERFACE include)
target_link_options(libnanospan PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined-version)
set_target_properties(libnanospan PROPERTIES
    OUTPUT_NAME nanospan VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)

foreach(example self_test slowest)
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
