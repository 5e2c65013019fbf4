frit_passes(Rangeify)

frit_library(FritRangeify
  SOURCES ProgramWriter.cpp Rangeify.cpp Report.cpp SharedMemory.cpp
          WriteKernel.cpp
  LINK FritFusion MLIRSCFDialect)
