# The page of `nanospan html`, as a library of its own so that no C file waits for npm.
file(GLOB_RECURSE page_sources CONFIGURE_DEPENDS web/src/*)
set(page ${CMAKE_BINARY_DIR}/page.html)
add_custom_command(
    OUTPUT ${page}.stamp
    BYPRODUCTS ${page}
    COMMAND ${CMAKE_SOURCE_DIR}/scripts/build-page ${page} ${page}.stamp
    DEPENDS ${page_sources} web/build.js web/package-lock.json scripts/build-page
    COMMENT "Bundling web/")
add_custom_target(page DEPENDS ${page}.stamp)

add_library(nsp_page STATIC src/cli/html/template.S)
add_dependencies(nsp_page page)
set_source_files_properties(
    src/cli/html/template.S PROPERTIES OBJECT_DEPENDS ${page} COMPILE_DEFINITIONS NSP_PAGE_TEMPLATE="${page}")
target_link_libraries(nsp_cli PRIVATE nsp_page)
