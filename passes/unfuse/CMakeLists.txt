frit_passes(Unfuse)

frit_library(FritUnfuse
  SOURCES Formula.cpp Rules.cpp Tensor.cpp Unfuse.cpp UnrollScan.cpp
  LINK FritAxis FritFused FritPw FritView MLIRArithDialect MLIRMathDialect
       MLIRPass MLIRTensorDialect)
