frit_passes(Raise)

frit_library(FritRaise
  SOURCES Attention.cpp Match.cpp Patterns.cpp RaiseToFused.cpp
  LINK FritFused FritMatching FritRewriting MLIRPass)
