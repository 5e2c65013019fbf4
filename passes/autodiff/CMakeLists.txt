frit_passes(Autodiff)
frit_tablegen(Interfaces.td Interfaces.h.inc -gen-op-interface-decls)
frit_tablegen(Interfaces.td Interfaces.cpp.inc -gen-op-interface-defs)

frit_library(FritAutodiff
  SOURCES Activity.cpp AllSteps.cpp Autodiff.cpp AxisRules.cpp BranchRules.cpp
          Checkpoints.cpp Derivatives.cpp JoinSlices.cpp MapRules.cpp Modes.cpp
          SamplingRules.cpp Saving.cpp ScalarRules.cpp ScanRules.cpp
          SoftmaxRule.cpp Subject.cpp ViewRules.cpp
  LINK FritGuard FritMatching FritRewriting FritUnfuse MLIRSCFDialect)
