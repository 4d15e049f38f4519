find_library(LIB_cmocka cmocka REQUIRED)

# tests/unit/LAYER/test_NAME.c becomes the program and the test LAYER_NAME. Other C files in that
# folder are its shared fixtures.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/*/test_*.c)
foreach(source ${unit_tests})
    string(REGEX MATCH "([^/]+)/test_([^/]+)\\.c$" _ ${source})
    set(layer ${CMAKE_MATCH_1})
    set(name ${layer}_${CMAKE_MATCH_2})
    file(GLOB fixtures CONFIGURE_DEPENDS unit/${layer}/*.c)
    list(FILTER fixtures EXCLUDE REGEX "/test_[^/]+$")
    add_executable(${name} ${source} ${fixtures})
    target_include_directories(${name} PRIVATE unit)
    target_link_libraries(${name} PRIVATE nsp_${layer} ${LIB_cmocka})
    add_test(NAME ${name} COMMAND ${name})
endforeach()
