# For a build by pip: takes the LLVM and the compilers that ./dev would, and
# names all that is missing at once.

if(NOT MLIR_DIR)
  set(found /usr/lib/llvm-22/lib/cmake/mlir)
  if(DEFINED ENV{MLIR_DIR})
    set(found $ENV{MLIR_DIR})
  endif()
  set(MLIR_DIR ${found} CACHE PATH "The folder of MLIRConfig.cmake")
endif()
cmake_path(SET llvm NORMALIZE ${MLIR_DIR}/../../..)
string(COMPARE EQUAL ${llvm} /usr/lib/llvm-22/ is_debians)
if(NOT is_debians AND NOT EXISTS ${MLIR_DIR}/MLIRConfig.cmake)
  message(FATAL_ERROR "MLIR_DIR is ${MLIR_DIR}, which holds no MLIRConfig.cmake. "
    "Set it to lib/cmake/mlir of an LLVM 22, or unset it for Debian's.")
endif()

# Another LLVM than Debian's says by itself which of these it wants.
set(for_debians_llvm libpolly-22-dev llvm-22-tools libxml2-dev)
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/packages.txt lines REGEX "^[^#]")
set(missing "")
set(packages "")
foreach(line IN LISTS lines)
  string(REGEX MATCH "([^ ]+) +(.+)" _ ${line})
  set(package ${CMAKE_MATCH_1})
  set(file ${CMAKE_MATCH_2})
  if(package IN_LIST for_debians_llvm AND NOT is_debians)
    continue()
  endif()
  unset(found)
  if(package MATCHES -22)
    set(file ${llvm}${file})
    if(EXISTS ${file})
      continue()
    endif()
  else()
    find_file(found ${file} NO_CACHE NO_DEFAULT_PATH
              PATHS ${CMAKE_PREFIX_PATH} ENV CMAKE_PREFIX_PATH /usr/local /usr)
    if(found)
      continue()
    endif()
  endif()
  string(APPEND missing "  ${file}\n")
  string(APPEND packages " ${package}")
endforeach()
if(missing)
  message(FATAL_ERROR "To build Frit, this system lacks:\n${missing}"
    "On Debian 12, `./dev deps` in a checkout installs them, as does:\n"
    "  sudo apt-get install${packages}\n"
    "For another LLVM 22, set MLIR_DIR to its lib/cmake/mlir. For libraries "
    "outside /usr and /usr/local, set CMAKE_PREFIX_PATH. A wheel needs none of this.")
endif()

set(CMAKE_C_COMPILER ${llvm}bin/clang CACHE FILEPATH "")
set(CMAKE_CXX_COMPILER ${llvm}bin/clang++ CACHE FILEPATH "")
# CMake's first test of the compilers would look for ld on the path.
set(CMAKE_EXE_LINKER_FLAGS_INIT -fuse-ld=lld)
set(CMAKE_DISABLE_FIND_PACKAGE_GTest ON)
