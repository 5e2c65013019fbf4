frit_passes(Batch)

frit_library(FritBatch
  SOURCES BatchCalls.cpp CallOrder.cpp Reports.cpp Skeleton.cpp
  LINK FritRangeify FritSchedule MLIRPass)
