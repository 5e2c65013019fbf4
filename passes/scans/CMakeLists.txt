frit_passes(Scans)

frit_library(FritScans
  SOURCES SinkIntoScans.cpp SplitScans.cpp
  LINK FritAnalysis FritBuilder MLIRPass MLIRTransformUtils)
