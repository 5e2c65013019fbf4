# Makes MLIR's static libraries link LLVM's static libraries.
#
# Distributions export each of them with a dependency on the shared libLLVM or
# libMLIR. Frit ships self-contained, and must not share LLVM's global state
# with a host that brings its own.

function(frit_unshare target)
  get_target_property(needs ${target} INTERFACE_LINK_LIBRARIES)
  if(needs)
    list(TRANSFORM needs REPLACE "^LLVM$" LLVMSupport)
    list(REMOVE_ITEM needs MLIR)
    list(FILTER needs EXCLUDE REGEX "libz3")
    list(TRANSFORM needs REPLACE "^ZLIB::ZLIB$" libz.a)
    list(TRANSFORM needs REPLACE "^zstd::libzstd_shared$" libzstd.a)
    set_target_properties(${target} PROPERTIES
      INTERFACE_LINK_LIBRARIES "${needs}")
  endif()
endfunction()

get_directory_property(imported IMPORTED_TARGETS)
foreach(target IN LISTS imported)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL STATIC_LIBRARY AND target MATCHES "^(MLIR|LLVM)")
    frit_unshare(${target})
  endif()
endforeach()
