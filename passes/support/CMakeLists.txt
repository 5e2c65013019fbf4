frit_library(FritRewriting
  SOURCES Dataflow.cpp Tidy.cpp
  LINK FritAnalysis FritBuilder)
