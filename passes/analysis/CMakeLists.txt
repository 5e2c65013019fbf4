frit_library(FritAnalysis
  SOURCES ArgumentSizes.cpp ElementWalk.cpp Estimate.cpp Formula.cpp
          GroupFormula.cpp HostSizes.cpp MatrixScan.cpp NestBuilder.cpp
          Online.cpp Quantized.cpp ScanFormula.cpp SizeAnalysis.cpp
          WalkLoops.cpp
  LINK FritAxis FritKernel FritPw FritView MLIRFuncDialect MLIRMathDialect
       MLIRSCFDialect MLIRTensorDialect)
