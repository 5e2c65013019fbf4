frit_dialect(Pw)

frit_library(FritPw
  SOURCES Canonicalize.cpp PwOps.cpp
  LINK FritCommon MLIRArithDialect MLIRDialectUtils MLIRInferTypeOpInterface MLIRMathDialect
       MLIRViewLikeInterface)
