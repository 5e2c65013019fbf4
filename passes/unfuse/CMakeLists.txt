frit_passes(Unfuse)

frit_library(FritUnfuse
  SOURCES Attention.cpp Blocks.cpp ChunkedDelta.cpp Composites.cpp
          Convolution.cpp Pooling.cpp RandomBits.cpp Recurrences.cpp Resize.cpp
          Rules.cpp Unfuse.cpp UnrollScan.cpp FixedSizes.cpp
  LINK FritAnalysis FritBuilder FritFused FritKernel MLIRPass)
