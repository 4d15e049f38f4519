# libnanospan is src/query and the layers below it, which the commands link too.
set(exports ${CMAKE_CURRENT_LIST_DIR}/libnanospan.map)
add_library(libnanospan SHARED src/query/cursor.c) # The rest is drawn from the layers.
target_link_libraries(libnanospan PRIVATE nsp_query)
target_include_directories(libnanospan INTERFACE include)
target_link_options(libnanospan PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined-version)
set_target_properties(libnanospan PROPERTIES
    OUTPUT_NAME nanospan VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)

add_executable(slowest examples/slowest.c)
target_link_libraries(slowest PRIVATE libnanospan)
set_target_properties(slowest PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/examples)

file(RELATIVE_PATH to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(cmake/nanospan.pc.in nanospan.pc @ONLY)
install(TARGETS libnanospan)
install(DIRECTORY include/nanospan TYPE INCLUDE)
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ${CMAKE_BINARY_DIR}/nanospan.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
