# Defaults for a build by pip: the LLVM and the compilers that ./dev would use.

if(NOT MLIR_DIR)
  if(DEFINED ENV{MLIR_DIR})
    set(found $ENV{MLIR_DIR})
  else()
    set(found /usr/lib/llvm-22/lib/cmake/mlir)
  endif()
  if(NOT EXISTS ${found}/MLIRConfig.cmake)
    message(FATAL_ERROR
      "Frit needs MLIR 22, and found none in ${found}. On Debian, `./dev build` "
      "in a checkout installs all that a build needs. Elsewhere, set MLIR_DIR.")
  endif()
  set(MLIR_DIR ${found} CACHE PATH "The folder of MLIRConfig.cmake")
endif()

find_program(CMAKE_C_COMPILER NAMES clang clang-22 NAMES_PER_DIR
             HINTS ${MLIR_DIR}/../../../bin REQUIRED)
find_program(CMAKE_CXX_COMPILER NAMES clang++ clang++-22 NAMES_PER_DIR
             HINTS ${MLIR_DIR}/../../../bin REQUIRED)
set(CMAKE_DISABLE_FIND_PACKAGE_GTest ON)
