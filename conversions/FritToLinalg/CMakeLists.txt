frit_passes(FritToLinalg)
frit_library(FritToLinalg
  SOURCES FritToLinalg.cpp Rules.cpp
  LINK FritAxis FritPw FritView MLIRControlFlowDialect MLIRLinalgDialect
       MLIRPass)
