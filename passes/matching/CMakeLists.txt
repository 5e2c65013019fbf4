frit_library(FritMatching
  SOURCES Element.cpp Softmax.cpp
  LINK FritAnalysis)
