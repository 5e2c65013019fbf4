frit_passes(Schedule)

frit_library(FritSchedule
  SOURCES Assumptions.cpp Launches.cpp LaunchSequence.cpp ReadKernel.cpp
          Schedule.cpp SetTarget.cpp
          emit/Accesses.cpp emit/Arithmetic.cpp emit/DataIndices.cpp
          emit/EmitAccesses.cpp emit/Emitter.cpp emit/Evaluator.cpp
          emit/IndexEmitter.cpp emit/ResumableLoop.cpp emit/Tunables.cpp
          emit/WhileLoop.cpp
          map/Map.cpp map/Transpose.cpp
          online/BlockMasks.cpp online/ChooseOnline.cpp online/CpuOnline.cpp
          online/GpuOnline.cpp online/HopperOnline.cpp online/HopperTwoWay.cpp
          online/JointCalls.cpp
          online/KeptKeys.cpp online/OnlineRows.cpp online/SplitKeys.cpp
          online/TaskOrder.cpp online/TwoWay.cpp online/TwoWayLaunches.cpp
          product/CpuProduct.cpp product/CpuProductPlan.cpp
          product/GpuProduct.cpp
          product/HopperProduct.cpp product/Product.cpp product/SplitDepth.cpp
          product/ThinProduct.cpp
          rows/CpuRows.cpp rows/FewVectors.cpp rows/GpuRows.cpp
          rows/Reduction.cpp rows/StagedStreams.cpp rows/Totals.cpp
          scan/LargeStates.cpp scan/MatrixScan.cpp scan/PrefixScan.cpp
          scan/ScalarScans.cpp scan/Scan.cpp scan/StepTotals.cpp
          scan/TiledScan.cpp
          scatter/Atomics.cpp scatter/ChooseScatter.cpp scatter/ChunkWalk.cpp
          scatter/FixedPoint.cpp scatter/Histograms.cpp scatter/Scatter.cpp
          scatter/Segments.cpp
          sort/BlockSort.cpp sort/CpuSort.cpp sort/GpuSort.cpp sort/Items.cpp
          sort/Sort.cpp
          stencil/Correlation.cpp stencil/Stencil.cpp
          tiles/Accumulator.cpp tiles/Patch.cpp tiles/Stage.cpp tiles/Tile.cpp
          tiles/cpu/Interleaving.cpp tiles/cpu/Neon.cpp tiles/cpu/Packing.cpp
          tiles/cpu/Unpacking.cpp
          tiles/gpu/FmaMultiplier.cpp tiles/gpu/MmaMultiplier.cpp
          tiles/hopper/EpilogueWarps.cpp tiles/hopper/Im2col.cpp
          tiles/hopper/OrderedSums.cpp tiles/hopper/Tma.cpp
          tiles/hopper/Warpgroups.cpp tiles/hopper/WgmmaMultiplier.cpp
  LINK FritAnalysis MLIRLLVMDialect MLIRMathDialect MLIRPass MLIRSCFDialect
       MLIRTransforms MLIRVectorDialect)
