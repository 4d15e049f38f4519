# What is installed, but for the adapters. No file holds the prefix, so that the tree can be moved.
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH to_bin ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
set_property(SOURCE src/process/installation.c
             PROPERTY COMPILE_DEFINITIONS NSP_LIB_FROM_BIN="${to_lib}" NSP_BIN_FROM_LIB="${to_bin}")

install(TARGETS nanospan)
install(TARGETS libnanospan EXPORT nanospan INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/nanospan TYPE INCLUDE)

file(RELATIVE_PATH to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(cmake/nanospan.pc.in nanospan.pc @ONLY)
install(FILES ${CMAKE_BINARY_DIR}/nanospan.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/nanospan)
install(EXPORT nanospan FILE nanospanConfig.cmake NAMESPACE nanospan:: DESTINATION ${package_folder})
write_basic_package_version_file(nanospanConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_BINARY_DIR}/nanospanConfigVersion.cmake DESTINATION ${package_folder})

set(manual ${CMAKE_BINARY_DIR}/man/man1)
add_custom_command(TARGET nanospan POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E rm -rf ${manual}
                   COMMAND ${CMAKE_COMMAND} -E make_directory ${manual}
                   COMMAND nanospan --write-manual ${manual})
install(DIRECTORY ${manual} TYPE MAN)

install(FILES completions/_nanospan DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES completions/nanospan.bash RENAME nanospan
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

install(FILES CONTRIBUTING.md LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)
