frit_passes(Unfuse)

frit_library(FritUnfuse
  SOURCES ChunkedDelta.cpp Rules.cpp Unfuse.cpp UnrollScan.cpp
  LINK FritBuilder FritFused FritKernel MLIRPass)
