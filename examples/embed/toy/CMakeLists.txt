# A compiler with a dialect of its own, which Frit lowers.

find_package(Frit 0.1 REQUIRED COMPONENTS MLIR)

find_program(TBLGEN mlir-tblgen REQUIRED HINTS ${LLVM_TOOLS_BINARY_DIR})
set(includes ${FRIT_MLIR_INCLUDE_DIR} ${MLIR_INCLUDE_DIRS})
list(TRANSFORM includes PREPEND -I)
foreach(part dialect-decls dialect-defs op-decls op-defs)
  add_custom_command(OUTPUT ${part}.inc DEPENDS Toy.td VERBATIM
    COMMAND ${TBLGEN} -gen-${part} ${includes}
            ${CMAKE_CURRENT_SOURCE_DIR}/Toy.td -o ${part}.inc)
  list(APPEND generated ${part}.inc)
endforeach()

add_executable(toy-compile Toy.cpp ${generated})
target_include_directories(toy-compile PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(toy-compile PRIVATE Frit::Compiler)
