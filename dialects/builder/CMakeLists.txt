frit_library(FritBuilder
  SOURCES Axis.cpp Elementwise.cpp Factor.cpp Scalar.cpp Size.cpp
          Views.cpp
  LINK FritAxis FritPw FritView MLIRArithDialect MLIRMathDialect
       MLIRTensorDialect)
