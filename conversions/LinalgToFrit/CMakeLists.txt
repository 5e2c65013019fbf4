frit_passes(LinalgToFrit)
frit_library(FritLinalgToFrit
  SOURCES Domain.cpp LinalgToFrit.cpp Loops.cpp Structured.cpp
  LINK FritBuilder FritFused MLIRControlFlowDialect
       MLIRLinalgDialect MLIRPass MLIRTransformUtils)
