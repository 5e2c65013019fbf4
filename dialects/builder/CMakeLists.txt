frit_library(FritBuilder
  SOURCES Axis.cpp Elementwise.cpp Factor.cpp Phases.cpp Scalar.cpp Scan.cpp
          Size.cpp Views.cpp Windows.cpp
  LINK FritAxis FritPw FritView MLIRArithDialect MLIRMathDialect
       MLIRTensorDialect)
