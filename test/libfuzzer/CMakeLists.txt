# libFuzzer's targets. Every build compiles them, and that with ASan links them.

foreach(name Module Npy Pipeline Safetensors)
  string(TOLOWER fuzz-${name} program)
  add_library(${program}-code OBJECT)
  frit_compiler_target(${program}-code
    SOURCES ${name}Fuzzer.cpp LINK FritToolSupport)
  if(FRIT_SANITIZE STREQUAL address)
    add_executable(${program} EXCLUDE_FROM_ALL)
    target_link_libraries(${program} PRIVATE ${program}-code)
    target_link_options(${program} PRIVATE -fsanitize=fuzzer -static-libsan)
    set_target_properties(${program} PROPERTIES
      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
  endif()
endforeach()
