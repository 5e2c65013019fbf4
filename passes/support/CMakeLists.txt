frit_library(FritRewriting
  SOURCES Tidy.cpp Vocabulary.cpp
  LINK FritAnalysis)
