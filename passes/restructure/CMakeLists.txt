frit_passes(Restructure)

frit_library(FritRestructure
  SOURCES
    Cumulative.cpp
    JoinPaddedSums.cpp
    JoinUpdates.cpp
    Piecewise.cpp
    RunningProducts.cpp
    SinkIntoScans.cpp
    SourceStrides.cpp
    SplitReductions.cpp
    SplitScans.cpp
    StorePieces.cpp
  LINK FritAnalysis FritBuilder FritFusion FritRewriting MLIRPass MLIRTransformUtils)
