frit_passes(Unfuse)

frit_library(FritUnfuse
  SOURCES ChunkedDelta.cpp Convolution.cpp Pooling.cpp RandomBits.cpp Resize.cpp
          Rules.cpp Unfuse.cpp UnrollScan.cpp Windows.cpp
  LINK FritBuilder FritFused FritKernel MLIRPass)
