frit_passes(Unfuse)

frit_library(FritUnfuse
  SOURCES ChunkedDelta.cpp Elementwise.cpp Rules.cpp Tensor.cpp Unfuse.cpp
          UnrollScan.cpp
  LINK FritAxis FritFused FritKernel FritPw FritView MLIRArithDialect
       MLIRMathDialect MLIRPass MLIRTensorDialect)
