frit_passes(KernelToLLVM)
frit_library(FritKernelToLLVM
  SOURCES KernelToLLVM.cpp
  LINK FritConversionCommon FritMath)
