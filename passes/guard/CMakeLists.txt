frit_passes(Guard)

frit_library(FritGuard
  SOURCES GuardReads.cpp
  LINK FritFused FritRewriting MLIRPass)
