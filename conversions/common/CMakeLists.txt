frit_library(FritConversionCommon
  SOURCES EntryLowering.cpp
  LINK FritKernel MLIRArithToLLVM MLIRControlFlowToLLVM MLIRMathToLLVM
       MLIRSCFToControlFlow MLIRVectorToLLVM)
