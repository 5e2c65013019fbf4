frit_passes(KernelToSPIRV)
frit_library(FritKernelToSPIRV
  SOURCES Elementwise.cpp KernelToSPIRV.cpp Memory.cpp Scalar.cpp Shader.cpp
          Support.cpp
  LINK FritKernel FritMath MLIRSPIRVDialect)
