find_library(LIB_cmocka cmocka REQUIRED)
find_library(LIB_jansson jansson REQUIRED) # The independent reader of our JSON.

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
    target_link_libraries(${name} PRIVATE nsp_${layer} ${LIB_cmocka} ${LIB_jansson})
    add_test(NAME ${name} COMMAND ${name})
endforeach()

# tests/e2e/test_NAME.py becomes the test e2e_NAME, which traces programs with this build's nanospan.
# Debian's pytest belongs to the system's Python, which need not be the first on the PATH.
find_program(NSP_PYTHON python3 HINTS /usr/bin REQUIRED)
file(GLOB e2e_tests CONFIGURE_DEPENDS e2e/test_*.py)
foreach(source ${e2e_tests})
    string(REGEX REPLACE ".*/test_([^/]+)\\.py$" "e2e_\\1" name ${source})
    add_test(NAME ${name}
             COMMAND ${NSP_PYTHON} -B -m pytest -q --nanospan=$<TARGET_FILE:nanospan> ${source})
    set_tests_properties(${name} PROPERTIES LABELS e2e)
endforeach()

add_subdirectory(fuzz)
