frit_passes(Memory)

frit_library(FritMemory SOURCES PlanMemory.cpp LINK FritKernel MLIRPass)
