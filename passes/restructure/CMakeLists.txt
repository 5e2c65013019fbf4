frit_passes(Restructure)

frit_library(FritRestructure
  SOURCES
    SinkIntoScans.cpp
    SplitReductions.cpp
    SplitScans.cpp
  LINK FritAnalysis FritBuilder FritRewriting MLIRPass MLIRTransformUtils)
