frit_library(FritAnalysis
  SOURCES ElementWalk.cpp Formula.cpp GroupFormula.cpp HostSizes.cpp
          SizeAnalysis.cpp
  LINK FritAxis FritKernel FritPw MLIRFuncDialect MLIRTensorDialect)
