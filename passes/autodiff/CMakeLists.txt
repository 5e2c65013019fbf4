frit_passes(Autodiff)
frit_tablegen(Interfaces.td Interfaces.h.inc -gen-op-interface-decls)
frit_tablegen(Interfaces.td Interfaces.cpp.inc -gen-op-interface-defs)

frit_library(FritAutodiff
  SOURCES Autodiff.cpp AxisRules.cpp Checkpoints.cpp Derivatives.cpp
          MapRules.cpp Saving.cpp ScanRules.cpp ViewRules.cpp
  LINK FritMatching FritRewriting FritUnfuse)
