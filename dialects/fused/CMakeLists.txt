frit_dialect(Fused)
frit_tablegen(FusedInterfaces.td FusedInterfaces.h.inc -gen-op-interface-decls)
frit_tablegen(FusedInterfaces.td FusedInterfaces.cpp.inc -gen-op-interface-defs)

frit_library(FritFused
  SOURCES Checker.cpp FusedConstraints.cpp FusedOps.cpp SpatialConstraints.cpp
  LINK MLIRIR MLIRInferTypeOpInterface MLIRSideEffectInterfaces
       MLIRViewLikeInterface)
