frit_dialect(Axis)

frit_library(FritAxis
  SOURCES AxisOps.cpp ScanOp.cpp
  LINK FritCommon MLIRSideEffectInterfaces)
