frit_passes(Work)

frit_library(FritWork
  SOURCES CountWork.cpp FusedWork.cpp KernelWork.cpp Least.cpp Meaning.cpp
  LINK FritAnalysis FritUnfuse MLIRPass)
