frit_passes(Math)
frit_library(FritMath
  SOURCES CheapFunctions.cpp DefineArith.cpp ExactFunctions.cpp ExpandCasts.cpp
          ExpandMath.cpp Exponentials.cpp Format.cpp Logarithms.cpp Pair.cpp
          Passes.cpp Trigonometry.cpp Val.cpp WidenFloats.cpp
  LINK FritKernel MLIRArithDialect MLIRMathDialect MLIRPass MLIRSCFDialect
       MLIRVectorDialect)
