# The one part of the compiler that has exceptions, and so no precompiled header.
add_library(FritRecovery STATIC Recovery.cpp Subprocess.cpp)
target_include_directories(FritRecovery PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(FritRecovery SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(FritRecovery PUBLIC LLVMSupport)
