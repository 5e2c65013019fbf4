frit_library(FritAnalysis
  SOURCES ElementWalk.cpp Formula.cpp GroupFormula.cpp HostSizes.cpp
          MatrixScan.cpp NestBuilder.cpp Online.cpp
          ScanFormula.cpp SizeAnalysis.cpp
  LINK FritAxis FritKernel FritPw FritView MLIRFuncDialect MLIRMathDialect
       MLIRTensorDialect)
