nsp_adapter(python callers.c frames.c start.c stubs.c table.c versions.c)
# Lazy binding takes kilobytes of a stack that may be small.
target_link_options(adapter_python PRIVATE LINKER:-z,now)
# It is in every Python call.
target_compile_options(adapter_python PRIVATE -fno-plt -ftls-model=initial-exec)
