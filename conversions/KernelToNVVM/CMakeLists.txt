frit_passes(KernelToNVVM)
frit_library(FritKernelToNVVM
  SOURCES Accesses.cpp Approximations.cpp Fragments.cpp KernelToNVVM.cpp
          Roundings.cpp Warpgroups.cpp
  LINK FritConversionCommon FritMath MLIRNVVMDialect)
