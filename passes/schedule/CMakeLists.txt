frit_passes(Schedule)

frit_library(FritSchedule
  SOURCES Accesses.cpp Accumulator.cpp Contraction.cpp CpuProduct.cpp
          EmitAccesses.cpp Emitter.cpp Evaluator.cpp GpuProduct.cpp
          IndexEmitter.cpp Map.cpp MatrixUnitProduct.cpp ReadKernel.cpp
          Reduction.cpp RegisterProduct.cpp Scan.cpp Scatter.cpp Schedule.cpp
          SetTarget.cpp Tiles.cpp Transpose.cpp
  LINK FritAnalysis MLIRMathDialect MLIRPass MLIRSCFDialect MLIRTransforms
       MLIRVectorDialect)
