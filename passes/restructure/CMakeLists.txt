frit_passes(Restructure)

frit_library(FritRestructure
  SOURCES
    JoinPaddedSums.cpp
    JoinUpdates.cpp
    Piecewise.cpp
    SinkIntoScans.cpp
    SplitReductions.cpp
    SplitScans.cpp
    StorePieces.cpp
  LINK FritAnalysis FritBuilder FritFusion FritRewriting MLIRPass MLIRTransformUtils)
