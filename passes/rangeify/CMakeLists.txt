frit_passes(Rangeify)

frit_library(FritRangeify
  SOURCES Aliases.cpp HostLoops.cpp ProgramSignature.cpp ProgramWriter.cpp
          Rangeify.cpp Report.cpp WriteKernel.cpp
  LINK FritControl FritFusion FritRewriting FritWork MLIRSCFDialect)
