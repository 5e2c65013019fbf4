frit_tablegen(Interfaces.td Interfaces.h.inc -gen-op-interface-decls)
frit_tablegen(Interfaces.td Interfaces.cpp.inc -gen-op-interface-defs)
frit_tablegen(Combiner.td Combiner.h.inc -gen-enum-decls)
frit_tablegen(Combiner.td Combiner.cpp.inc -gen-enum-defs)

frit_library(FritCommon
  SOURCES Combiner.cpp IndexDivision.cpp IndexExpr.cpp Interfaces.cpp
          Scalars.cpp SizeChecks.cpp SizeHints.cpp Syntax.cpp Verify.cpp
  LINK MLIRArithDialect MLIRIR)
