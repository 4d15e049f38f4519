# JVMTI is stable, so an agent that is built with one JDK's headers loads into any other.
find_program(JAVAC javac HINTS ENV JAVA_HOME PATH_SUFFIXES bin)
if(JAVAC)
    get_filename_component(javac_path ${JAVAC} REALPATH)
    get_filename_component(jdk_bin ${javac_path} DIRECTORY)
endif()
find_path(JVMTI_HEADERS jvmticmlr.h HINTS ${jdk_bin}/../include /usr/lib/jvm/default-java/include)
if(NOT JVMTI_HEADERS)
    message(STATUS "No JDK was found, so the JVM agent is left out")
    return()
endif()

nsp_adapter(jvm agent.c dump.c inlining.c link.c)
target_include_directories(adapter_jvm SYSTEM PRIVATE ${JVMTI_HEADERS} ${JVMTI_HEADERS}/linux)
target_compile_options(adapter_jvm PRIVATE -Wno-strict-prototypes)
# A recorder may still be writing to it when the JVM would unload it.
target_link_options(adapter_jvm PRIVATE LINKER:-z,nodelete)
