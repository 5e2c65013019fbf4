frit_library(FritBuilder
  SOURCES Elementwise.cpp Tensor.cpp
  LINK FritAxis FritPw FritView MLIRArithDialect MLIRMathDialect
       MLIRTensorDialect)
