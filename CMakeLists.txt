cmake_minimum_required(VERSION 3.25)
project(Frit VERSION 0.3.0 LANGUAGES C CXX)

include(cmake/Frit.cmake)
enable_testing()

set(compiler_folders
    dialects/common dialects/pw dialects/view dialects/axis dialects/fused
    dialects/kernel dialects/control dialects/builder
    passes/analysis passes/unfuse passes/fusion passes/rangeify passes/schedule
    passes/memory passes/math passes/restructure passes/support passes/matching
    passes/batch passes/guard passes/autodiff passes/raise passes/work
    passes/control passes/inline
    conversions/common conversions/KernelToLLVM conversions/KernelToNVVM
    conversions/KernelToSPIRV conversions/LinalgToFrit conversions/FritToLinalg
    conversions/TosaToLinalg
    api/support api/pipelines api/codegen api/spirv api/compiler api/tune
    api/c api/python api/graph api/plugin
    tools/interpreter tools/support tools/frit-opt tools/frit-compile
    tools/simulator tools/frit-run tools/frit-lsp-server)
if(FRIT_RUNTIME_ONLY)
  set(compiler_folders api/c)
endif()
foreach(folder runtime tools/emulator ${compiler_folders} test)
  add_subdirectory(${folder})
endforeach()

include(cmake/Install.cmake)
