frit_library(FritRewriting
  SOURCES CloneStep.cpp Dataflow.cpp Stacker.cpp Tidy.cpp
  LINK FritAnalysis FritBuilder)
