find_library(FRIT_LLD_ELF liblldELF.a REQUIRED HINTS ${LLVM_LIBRARY_DIR})
find_library(FRIT_LLD_COMMON liblldCommon.a REQUIRED HINTS ${LLVM_LIBRARY_DIR})

frit_library(FritCodegen
  SOURCES Codegen.cpp Linker.cpp Optimizer.cpp WithoutLTO.cpp Workarounds.cpp
  LINK FritKernel FritRecovery
       MLIRBuiltinToLLVMIRTranslation MLIRLLVMToLLVMIRTranslation
       MLIRNVVMToLLVMIRTranslation MLIRTargetLLVMIRExport
       ${FRIT_LLD_ELF} ${FRIT_LLD_COMMON} LLVMLTO LLVMDTLTO LLVMOption
       LLVMDebugInfoDWARF LLVMPasses
       LLVMAArch64CodeGen LLVMNVPTXCodeGen LLVMX86CodeGen)

# lld starts every back end that LLVM was built with, for the sake of link-time
# optimisation, and resets all command-line options, which other threads and the
# tools are reading. Those calls go to a function that does nothing.
set(skipped _ZN4llvm2cl25ResetAllOptionOccurrencesEv)
foreach(target IN LISTS LLVM_TARGETS_TO_BUILD)
  list(APPEND skipped LLVMInitialize${target}AsmParser)
  if(NOT target MATCHES "^(AArch64|NVPTX|X86)$")
    foreach(part TargetInfo Target TargetMC AsmPrinter)
      list(APPEND skipped LLVMInitialize${target}${part})
    endforeach()
  endif()
endforeach()
list(TRANSFORM skipped REPLACE ".+" "--wrap=\\0 --defsym=__wrap_\\0=skipForLld\n")
# Linker.cpp has what stands in for this one.
string(JOIN "" flags ${skipped}
       "--wrap=_ZN4llvm16FileOutputBuffer6createENS_9StringRefEmj\n")
file(CONFIGURE OUTPUT skipped.rsp CONTENT "${flags}")
target_link_options(FritCodegen INTERFACE
  LINKER:--undefined=skipForLld
  $<BUILD_INTERFACE:-Wl,@${CMAKE_CURRENT_BINARY_DIR}/skipped.rsp>
  $<INSTALL_INTERFACE:-Wl,@$<INSTALL_PREFIX>/lib/frit/skipped.rsp>)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/skipped.rsp DESTINATION lib/frit)
