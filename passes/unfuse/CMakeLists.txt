frit_passes(Unfuse)

frit_library(FritUnfuse
  SOURCES Attention.cpp Blocks.cpp BoundHeads.cpp ChunkedDelta.cpp
          Composites.cpp Convolution.cpp ConvolutionForms.cpp FixedSizes.cpp
          Pooling.cpp RandomBits.cpp Recurrences.cpp Resize.cpp Rules.cpp
          Unfuse.cpp UnrollScan.cpp
  LINK FritAnalysis FritBuilder FritFused FritKernel FritRewriting MLIRPass)
