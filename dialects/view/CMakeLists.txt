frit_dialect(View)

frit_library(FritView
  SOURCES Fold.cpp IndexMaps.cpp ViewOps.cpp
  LINK FritCommon MLIRDialectUtils MLIRTensorDialect MLIRViewLikeInterface)
