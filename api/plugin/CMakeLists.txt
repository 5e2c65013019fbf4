# FritPlugin.so, for a stock mlir-opt. It must share that program's MLIR, so it
# takes Frit's own archives without the static libraries that they depend on.

if(NOT TARGET MLIR)
  message(STATUS "There is no shared libMLIR, so the plugin is not built")
  return()
endif()

get_directory_property(options LINK_OPTIONS)
list(FILTER options EXCLUDE REGEX "-static-")
set_property(DIRECTORY PROPERTY LINK_OPTIONS ${options})

frit_own_libraries(archives FritPipelines)
list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:\\0>")

add_library(FritPlugin MODULE)
frit_compiler_target(FritPlugin SOURCES Plugin.cpp)
target_link_libraries(FritPlugin PRIVATE
  -Wl,--start-group ${archives} -Wl,--end-group
  $<TARGET_FILE:MLIR> $<TARGET_FILE:LLVM>)
add_dependencies(FritPlugin FritPipelines)
target_link_options(FritPlugin PRIVATE LINKER:-z,defs)
target_compile_definitions(FritPlugin PRIVATE FRIT_VERSION="${PROJECT_VERSION}")
set_target_properties(FritPlugin PROPERTIES
  PREFIX "" DEFINE_SYMBOL "" SKIP_BUILD_RPATH ON)
install(TARGETS FritPlugin DESTINATION lib)
