frit_library(FritPipelines
  SOURCES Pipelines.cpp
  LINK FritAutodiff
       FritFused FritFusion FritKernelToLLVM FritKernelToNVVM FritKernelToSPIRV
       FritMath FritMemory FritRangeify FritScans FritSchedule
       FritUnfuse)
