# libfrit.so: the compiler and the runtime, behind their C headers.

add_library(frit SHARED CompilerApi.cpp)
target_link_libraries(frit PRIVATE
  FritOptions FritCompiler FritRuntime)
target_precompile_headers(frit REUSE_FROM FritPrecompiled)
target_include_directories(frit INTERFACE ${PROJECT_SOURCE_DIR})
add_dependencies(frit FritGenerated)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# The thread pool outlives any dlclose, so the library must too.
target_link_options(frit PRIVATE
  LINKER:--version-script=${exports} LINKER:-z,defs LINKER:-z,nodelete)
set_target_properties(frit PROPERTIES LINK_DEPENDS ${exports} DEFINE_SYMBOL "")
