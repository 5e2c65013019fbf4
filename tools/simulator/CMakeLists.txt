# The simulator depends on nothing of the compiler's, nor on MLIR.
add_library(FritSimulator STATIC
  Accesses.cpp Arithmetic.cpp Barriers.cpp Cluster.cpp Matrices.cpp Moves.cpp
  Ordering.cpp Parser.cpp Simulator.cpp Statement.cpp Tma.cpp Type.cpp Warp.cpp)
target_compile_options(FritSimulator PRIVATE -O2)
target_link_libraries(FritSimulator PRIVATE FritOptions FritRuntime LLVMSupport)
