frit_passes(Restructure)

frit_library(FritRestructure
  SOURCES
    ChooseLayouts.cpp
    Cumulative.cpp
    DistributeScans.cpp
    InvertScatters.cpp
    JoinPaddedSums.cpp
    JoinUpdates.cpp
    PadOperands.cpp
    Piecewise.cpp
    ReductionSplit.cpp
    RunningProducts.cpp
    SelectUpdates.cpp
    ShortenSums.cpp
    SinkIntoScans.cpp
    SourceStrides.cpp
    SplitContractions.cpp
    SplitPhases.cpp
    SplitReductions.cpp
    SplitScans.cpp
    SplitStates.cpp
    StorePieces.cpp
    Traffic.cpp
    WindowedView.cpp
  LINK FritAnalysis FritBuilder FritFusion FritMatching FritRewriting MLIRPass
       MLIRTransformUtils)
