frit_passes(Rangeify)

frit_library(FritRangeify
  SOURCES Aliases.cpp ProgramWriter.cpp Rangeify.cpp Report.cpp
          WriteKernel.cpp
  LINK FritFusion FritWork MLIRSCFDialect)
