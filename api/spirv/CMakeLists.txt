frit_library(FritSpirv
  SOURCES Spirv.cpp
  LINK FritKernel MLIRSPIRVDialect MLIRSPIRVSerialization)
