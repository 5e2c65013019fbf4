frit_passes(Schedule)

frit_library(FritSchedule
  SOURCES Accesses.cpp Accumulator.cpp Contraction.cpp CpuOnline.cpp
          CpuProduct.cpp CpuRows.cpp CpuTiles.cpp EmitAccesses.cpp Emitter.cpp
          Evaluator.cpp FragmentProducts.cpp GpuOnline.cpp GpuProduct.cpp
          GpuRows.cpp GpuTiles.cpp IndexEmitter.cpp KeptKeys.cpp Launches.cpp
          Map.cpp MatrixScan.cpp MatrixUnitOnline.cpp MatrixUnitProduct.cpp
          OnlineRows.cpp Panels.cpp ReadKernel.cpp Reduction.cpp
          RegisterOnline.cpp RegisterProduct.cpp Scan.cpp Scatter.cpp
          Schedule.cpp SetTarget.cpp SplitSums.cpp StagedFactor.cpp
          StagedStreams.cpp StepTotals.cpp Tiles.cpp Totals.cpp Transpose.cpp
          Turns.cpp
          WarpgroupOnline.cpp WarpgroupProduct.cpp Warpgroups.cpp
  LINK FritAnalysis MLIRMathDialect MLIRPass MLIRSCFDialect MLIRTransforms
       MLIRVectorDialect)
