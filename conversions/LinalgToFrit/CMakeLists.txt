frit_passes(LinalgToFrit)
frit_library(FritLinalgToFrit
  SOURCES Domain.cpp LinalgToFrit.cpp Loops.cpp Structured.cpp
  LINK FritAxis FritFused FritPw FritView MLIRControlFlowDialect
       MLIRLinalgDialect MLIRPass MLIRTransformUtils)
