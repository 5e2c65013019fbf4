# The runtime. It depends on nothing of the compiler's, nor on LLVM.

# UBSan would look for a type before each function that is called by a pointer.
# A generated one has none, and may start a page with nothing mapped before it.
if(FRIT_SANITIZE STREQUAL address)
  add_compile_options(-fno-sanitize=function)
endif()

find_package(Threads REQUIRED)
find_program(FRIT_FLATC flatc REQUIRED)
find_path(FRIT_FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h REQUIRED)
find_path(FRIT_DLPACK_INCLUDE dlpack/dlpack.h REQUIRED)
find_path(FRIT_XXHASH_INCLUDE xxhash.h REQUIRED)
find_path(FRIT_JSON_INCLUDE nlohmann/json.hpp REQUIRED)

set(tables ${CMAKE_CURRENT_BINARY_DIR}/Module.fbs.h)
add_custom_command(OUTPUT ${tables}
  COMMAND ${FRIT_FLATC} --cpp --scoped-enums --gen-object-api
          --filename-suffix .fbs -o ${CMAKE_CURRENT_BINARY_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/Module.fbs
  DEPENDS Module.fbs VERBATIM)
add_custom_target(FritModuleTables DEPENDS ${tables})
add_dependencies(FritGenerated FritModuleTables)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  add_library(FritCpuInfo STATIC cpu/ArmInfo.cpp)
else()
  add_library(FritCpuInfo STATIC cpu/X86Info.cpp)
endif()
target_include_directories(FritCpuInfo PRIVATE ${PROJECT_SOURCE_DIR})

add_library(FritRuntime STATIC
  Arena.cpp
  ChooseTarget.cpp
  Devices.cpp
  Faults.cpp
  Frame.cpp
  HeldBuffers.cpp
  HostProgram.cpp
  Instance.cpp
  Module.cpp
  ModuleFile.cpp
  Overlap.cpp
  RuntimeApi.cpp
  Safetensors.cpp
  Tensors.cpp
  Types.cpp
  Validate.cpp
  Weights.cpp
  WorkspacePool.cpp
  cpu/Cores.cpp
  cpu/CpuDevice.cpp
  cpu/SharedObject.cpp
  cpu/ThreadPool.cpp
  cuda/Assertions.cpp
  cuda/CudaDevice.cpp
  cuda/CudaExecutable.cpp
  cuda/CudaStreams.cpp
  cuda/Driver.cpp
  cuda/Graphs.cpp
  cuda/KernelCache.cpp
  cuda/Ptx.cpp)
add_dependencies(FritRuntime FritModuleTables)
set_target_properties(FritRuntime PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_compile_options(FritRuntime PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
set_source_files_properties(RuntimeApi.cpp PROPERTIES
  COMPILE_DEFINITIONS FRIT_VERSION="${PROJECT_VERSION}")
target_include_directories(FritRuntime
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_include_directories(FritRuntime SYSTEM
  PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}> ${FRIT_DLPACK_INCLUDE}
         ${FRIT_FLATBUFFERS_INCLUDE}
  PRIVATE ${FRIT_JSON_INCLUDE} ${FRIT_XXHASH_INCLUDE})
target_link_libraries(FritRuntime
  PRIVATE FritCpuInfo Threads::Threads ${CMAKE_DL_LIBS})

# Alone, the runtime spends most of its build on these.
if(FRIT_RUNTIME_ONLY)
  set(headers chrono filesystem mutex sstream runtime/Module.fbs.h)
  list(TRANSFORM headers REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>")
  target_precompile_headers(FritRuntime PRIVATE ${headers})
endif()

add_subdirectory(vulkan)
