frit_passes(Schedule)

frit_library(FritSchedule
  SOURCES Accesses.cpp Accumulator.cpp Contraction.cpp ContractionCpu.cpp
          ContractionGpu.cpp EmitAccesses.cpp Emitter.cpp Evaluator.cpp
          IndexEmitter.cpp Map.cpp ReadKernel.cpp Reduction.cpp Scan.cpp
          Scatter.cpp Schedule.cpp
          SetTarget.cpp Tiles.cpp Transpose.cpp
  LINK FritAnalysis MLIRMathDialect MLIRPass MLIRSCFDialect MLIRTransforms
       MLIRVectorDialect)
