frit_passes(Scans)

frit_library(FritScans
  SOURCES SinkIntoScans.cpp SplitScans.cpp
  LINK FritAnalysis FritAxis FritPw FritView MLIRPass MLIRTransformUtils)
